"""`Session`, from which routes, exports, releases, review and jobs read."""

import json
from collections import deque
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path

from deixis.errors import ConflictError
from deixis.models import References, TimedReference, Transcript
from deixis.quality import BadSegment
from deixis_server.jobs.work import Progress
from deixis_server.scenes.object_names import ObjectNames, object_names
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.library import Library
from deixis_server.scenes.targets.spans import TargetReport
from deixis_server.session import people, personal_ranges, quality
from deixis_server.session.cache import Cache, digest
from deixis_server.session.personal_ranges import PersonalRange
from deixis_server.session.references import find_reference, references
from deixis_server.session.resampling.window import Moment
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording, Recordings, TimelineSource
from deixis_server.session.samples.wearers import Wearer, wearers
from deixis_server.session.summary import SessionSummary, summarise
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.session.transcript import transcript
from deixis_server.storage import digests, sessions
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import StoredSession


class Session:
    """One session on its timeline. Each part is read at its first use, and is then kept.

    So open it again for each request or job. To be sure that several parts are consistent, read
    `version` before them, and compare it with that of the session opened again.
    """

    def __init__(
        self,
        recording: Recording,
        scene_of: Callable[[Recording], RecordedScene] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.recording = recording
        self.details, self.timeline = recording.session, recording.timeline
        self.id, self.participants = self.details.id, self.details.participants
        self._scene_of = scene_of
        self._cache = cache if self.details.state == "complete" else None

    @cached_property
    def recording_version(self) -> str:
        """Changes with its details, samples, wearers and scene, but not with its labels."""
        rooms = self.scene.rooms if self.details.state == "complete" else []
        names = {self.details.room, *(each.name for each in rooms)}
        geometry = {each.geometry for room in rooms for each in room.objects if each.geometry}
        with self.recording.database.read() as tx:
            scene = digests.of_rooms(tx, self.id, names, geometry)
        details = vars(self.details) | {"awaiting": sorted(self.details.awaiting)}
        growing = self.timeline if self.details.state != "complete" else None
        return digest(details, growing, scene)

    @cached_property
    def version(self) -> str:
        """Changes with anything that a reader could see. A worker changes only its last part."""
        with self.recording.database.read() as tx:
            given = sorted(people.consents_in(tx, self.details).values())
            by_people = digest(digests.of_edits(tx, self.id), given)
            return f"{self.recording_version}-{by_people}-{digests.of_labels(tx, self.id)}"

    @cached_property
    def wearers(self) -> dict[str, Wearer]:
        """By the stream's id."""
        return wearers(self.recording)

    @cached_property
    def consents(self) -> dict[str, Consent]:
        """By pseudonym, or by the name of a speaker who has no role."""
        with self.recording.database.read() as tx:
            return people.consents_in(tx, self.details)

    @cached_property
    def quality(self) -> list[BadSegment]:
        return quality.bad_segments(self.recording, self._repeated_poses)

    @cached_property
    def transcript(self) -> Transcript:
        return transcript(self.recording)

    @cached_property
    def references(self) -> References:
        return references(self.recording)

    def reference(self, reference_id: str) -> tuple[str, TimedReference]:
        """The reference's speaker, and the reference."""
        return find_reference(self.recording, reference_id)

    @property
    def unfinished(self) -> list[str]:
        """A sentence for each kind of label that a worker has yet to finish."""
        if not audio.speakers(self.recording):
            return []
        said, found = self.transcript, self.references
        untimed = any(each.is_untimed for each in said.segments)
        outdated = any(each.outdated for each in found.utterances)
        due = {
            "Not all speech had been transcribed and timed.": said.state != "done" or untimed,
            "The references were not up to date.": found.state != "done" or outdated,
        }
        return [sentence for sentence, is_due in due.items() if is_due]

    @cached_property
    def personal_ranges(self) -> list[PersonalRange]:
        return personal_ranges.listed(self.recording)

    @cached_property
    def cleared_names(self) -> list[PersonalRange]:
        """Likely names that somebody said are not personal."""
        return personal_ranges.listed(self.recording, cleared=True)

    @cached_property
    def scene(self) -> RecordedScene:
        if self._scene_of:
            return self._scene_of(self.recording)
        return RecordedScene(self.recording, Library(self.recording.database))

    @cached_property
    def object_names(self) -> ObjectNames:
        return object_names(self.scene)

    def summary(self) -> SessionSummary:
        return summarise(self.recording, self.quality, self.version)

    def targets(
        self, start: Moment = None, end: Moment = None, progress: Progress | None = None
    ) -> TargetReport:
        """What each participant looked at and pointed at, and when that is unknown."""

        def cast() -> bytes:
            gathering = self.scene.gathering(start, end, self.quality)
            for share in gathering:
                if progress:
                    progress(share, "Following gaze and pointing")
            return gathering.report().model_dump_json().encode()

        if (start, end) != (None, None):
            return TargetReport.model_validate_json(cast())
        whole = self.derived("targets.json", self.recording_version, cast)
        return TargetReport.model_validate_json(whole)

    def derived(self, name: str, made_from: object, make: Callable[[], bytes]) -> bytes:
        """The result of `make`, from the cache if it was made from the same inputs before."""
        return self._cache.content(self.id, name, made_from, make) if self._cache else make()

    def _repeated_poses(self, stream: StreamTimeline) -> list[tuple[int, int]]:
        def scan() -> bytes:
            return json.dumps(quality.repeated_poses(self.recording, stream)).encode()

        made_from = (stream.clock_segments, stream.gaps, self.timeline.duration_ns)
        found = json.loads(self.derived(f"frozen-{stream.id}.json", made_from, scan))
        return [(start_ns, end_ns) for start_ns, end_ns in found]


class Sessions:
    """Opens sessions by id. Share one within a process, because it caches timelines and meshes."""

    def __init__(
        self, database: Database, data_folder: Path, elsewhere: TimelineSource | None = None
    ) -> None:
        self.database = database
        self.recordings = Recordings(database, elsewhere)
        self.library = Library(database)
        self.cache = Cache(database, data_folder)
        self._scenes: deque[RecordedScene] = deque(maxlen=2)

    def newest_first(self) -> list[StoredSession]:
        """The details of all sessions, without their timelines."""
        with self.database.read() as tx:
            return sessions.newest_first(tx)

    def open(self, session_id: str) -> Session:
        return Session(self.recordings.open(session_id), self._scene_of, self.cache)

    def open_checked(self, session_id: str, stream_id: str | None = None) -> Session:
        """Reads all samples first, or one stream's, so that the gaps include any damage."""
        return Session(
            self.recordings.open_checked(session_id, stream_id), self._scene_of, self.cache
        )

    def open_complete(self, session_id: str, purpose: str) -> Session:
        """Refuses an incomplete session before its timeline is computed, which would take long."""
        with self.database.read() as tx:
            details = sessions.get(tx, session_id)
        if details.state != "complete":
            raise ConflictError(
                f"{details.name} is still {details.state}. {purpose} it once it is complete."
            )
        return self.open(session_id)

    def tagged_since(self, session_id: str, known_ids: Collection[str]) -> list[tuple[int, int]]:
        """The nanosecond spans of the personal ranges not in `known_ids`.

        Only those need a timeline.
        """
        new = [t for t in personal_ranges.tags(self.database, session_id) if t.id not in known_ids]
        return [personal_ranges.tag_range_ns(self.recordings.open(session_id), t) for t in new]

    def _scene_of(self, recording: Recording) -> RecordedScene:
        """A complete session's scene is read once, and again only if the session changes."""
        for each in tuple(self._scenes):
            if each.recording.session == recording.session:
                return each
        scene = RecordedScene(recording, self.library)
        if recording.session.state == "complete":
            self._scenes.append(scene)
        return scene
