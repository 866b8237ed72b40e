"""Builds a release, in a worker process."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.fields import file_name
from deixis_server.datasets.releases import (
    likely_names,
    records,
    selection,
    snapshots,
    splits,
    starter,
    warnings,
)
from deixis_server.datasets.releases import writer as releases_writer
from deixis_server.datasets.releases.anonymous_names import AnonymousNames, room_key
from deixis_server.datasets.releases.catalogue import ReleaseOrder, ReleaseReport
from deixis_server.datasets.releases.contents import ReleaseContents
from deixis_server.datasets.releases.fitness import Fitness
from deixis_server.datasets.releases.masking import range_ns
from deixis_server.datasets.releases.pictures import PictureMaker
from deixis_server.datasets.releases.recalls import ReleasedSpeech
from deixis_server.datasets.releases.rooms import setting
from deixis_server.datasets.releases.snapshots import LabelSnapshot
from deixis_server.datasets.releases.streams import Streams, interval, of_consenting
from deixis_server.datasets.releases.utterances import ChosenSpeech
from deixis_server.datasets.releases.views import ReferenceViews, shot_of
from deixis_server.jobs.work import Outcome, Work
from deixis_server.session.model import Sessions
from deixis_server.session.ranges import merged
from deixis_server.storage import releases

_ATTEMPTS = 3
# Shares of the progress at which samples are checked, labels read, and pictures and streams made.
_CHECKED, _READ, _DRAWN = 0.05, 0.1, 0.85


def build(work: Work) -> Outcome:
    """A correction that comes meanwhile is for the next release. What forbids something is not."""
    order, folder = ReleaseOrder(**work.request), work.folder / "release"
    archive = work.folder / f"{file_name(order.request.name)}.zip"
    opener = Sessions(work.database, work.settings.data_folder())
    damaged = _find_damage(work, opener, order.session_ids)
    for _ in range(_ATTEMPTS):
        taken, opened = [], map(opener.open, order.session_ids)
        tagged = {name for each in opened for name in likely_names.masking(each).tagged_names}
        for done, session_id in enumerate(order.session_ids):
            share = done / len(order.session_ids)
            work.progress(_CHECKED + (_READ - _CHECKED) * share, "Reading labels")
            taken.append(snapshots.take(opener, session_id, tagged, damaged.get(session_id)))
        with work.database.write() as tx:
            people = selection.pseudonyms(each.session.details for each in taken)
            releases.update(tx, work.id, participants=people)
        for stale in (each for each in work.folder.iterdir() if each.is_dir()):
            shutil.rmtree(stale)
        content = _ReleaseWriter(work, order, taken, folder).write()
        releases_writer.seal(
            folder, archive, lambda share: work.progress(0.93 + 0.07 * share, "Packing")
        )
        shutil.rmtree(folder)
        if all(snapshots.still_holds(opener, each) for each in taken):
            with work.database.write() as tx:
                releases.update(tx, work.id, content=content)
            return Outcome(archive)
    raise ConflictError(
        "Consent, personal tags or sessions kept changing while it was built. Ask again later."
    )


def _find_damage(work: Work, opener: Sessions, session_ids: Sequence[str]) -> dict[str, int]:
    """The sessions that had new damage, each with the revision in which that is a gap."""
    damaged = {}
    for done, session_id in enumerate(session_ids):
        work.progress(_CHECKED * done / len(session_ids), "Checking samples")
        known = opener.open(session_id)
        with work.database.read() as tx:
            selection.refuse_unready(tx, [known.details])
        if (checked := opener.open_checked(session_id)).timeline.damage != known.timeline.damage:
            damaged[session_id] = checked.details.revision
    return damaged


class _ReleaseWriter:
    def __init__(
        self, work: Work, order: ReleaseOrder, taken: Sequence[LabelSnapshot], folder: Path
    ) -> None:
        self._work, self._order, self._taken, self._folder = work, order, taken, folder
        self._request, self._notes = order.request, list[str]()
        self._names = AnonymousNames(order.request.keep_room_names)
        self._splits, note = splits.split(
            list(map(self._split_keys, taken)),
            [each.session.timeline.duration_ns for each in taken],
            order.request.split_by,
            order.request.seed,
        )
        self._study = ReleaseContents(order.request, note)
        self._talk: dict[str, dict[str, Any]] = {}

    def write(self) -> dict[str, Any]:
        """Gives what the hub keeps about it."""
        study, count = self._study, len(self._taken)
        study.left_out["sound checks and bad takes"] = self._order.marked
        for number, (snapshot, split) in enumerate(zip(self._taken, self._splits, strict=True)):

            def progress(share: float, what: str, number: int = number) -> None:
                done = _READ + (_DRAWN - _READ) * (number + share) / count
                self._work.progress(done, f"{what} of session {number + 1} of {count}")

            self._add(snapshot, split, progress)
        self._work.progress(_DRAWN, "Writing tables")
        releases_writer.write(study, self._folder)
        if self._request.starter_pack:
            self._work.progress(0.9, "Making the starter pack")
            starter.add(study, self._folder)
        report = ReleaseReport(
            counts=study.counts(),
            left_out=study.omissions(),
            notes=list(warnings.notes(study, self._taken, self._notes)),
            key=self._names.key(),
            audio_session_ids=[
                snapshot.session.id
                for snapshot, recording in zip(self._taken, study.recordings, strict=True)
                if recording.audio == "included"
            ],
        )
        return report.model_dump() | {"talk": self._talk}

    def _split_keys(self, snapshot: LabelSnapshot) -> list[str]:
        if self._request.split_by == "room":
            return [room_key(each).casefold() for each in snapshot.rooms]
        return [each.casefold() for each in selection.pseudonyms([snapshot.session.details])]

    def _add(
        self, snapshot: LabelSnapshot, split: records.Split, progress: Callable[[float, str], None]
    ) -> None:
        study, names, request = self._study, self._names, self._request
        session, recording_id = snapshot.session, names.numbered("recording", snapshot.session.id)
        consenting = of_consenting(session, snapshot.consenting)
        others = len(session.timeline.streams) - len(consenting.timeline.streams)
        study.left_out["streams of bodies of nobody who has consented"] += others
        fitness = Fitness(session, consenting, request.unfit, lambda s: progress(s / 10, "Quality"))
        streams = Streams(fitness, snapshot, names, self._folder, f"recordings/{recording_id}")
        recording = self._recording(snapshot, split, streams)
        talk = ChosenSpeech(snapshot, recording, names, request.unverified)
        maker = PictureMaker(self._work, self._order, fitness, snapshot.labels)
        maker.share(session, list(filter(None, map(shot_of, talk.mentions))), snapshot.consenting)
        # Other workers render meanwhile.
        before = 0.6 if request.streams else 0.1
        written = (
            streams.write(lambda s: progress(0.1 + s / 2, "Streams")) if request.streams else []
        )
        views = ReferenceViews(streams, snapshot.labels, names, maker, self._folder)
        for done, mention in enumerate(talk.mentions):
            progress(before + (1 - before) * done / len(talk.mentions), "Views")
            study.annotations.append(views.annotation(mention))
        study.recordings.append(recording)
        study.utterances += talk.utterances
        study.settings[recording_id] = setting(fitness.scene, snapshot.labels, names, written)
        study.left_out += talk.left_out + streams.left_out
        cut = (each for each in recording.quality if each.kind != "missing" and not each.included)
        study.left_out.update(f"{each.kind.replace('_', ' ')} stretches of streams" for each in cut)
        self._notes += warnings.on_quality(session.details, fitness)
        # Lips can be read.
        is_whole = any(each.description.kind in ("audio", "face") for each in written)
        self._talk[session.id] = ReleasedSpeech(
            held_ns=[(0, session.timeline.duration_ns)]
            if is_whole
            else merged(map(range_ns, talk.utterances)),
            masked_ns=snapshot.silenced_ns,
            tag_ids=[each.id for each in session.personal_ranges],
        ).model_dump()

    def _recording(
        self, snapshot: LabelSnapshot, split: records.Split, streams: Streams
    ) -> records.ReleaseRecording:
        session, timeline, names = snapshot.session.details, snapshot.session.timeline, self._names
        allowed = "included" if snapshot.has_audio_consent else "withheld"
        has_audio = any(map(streams.is_audible, timeline.streams))
        return records.ReleaseRecording(
            recording_id=names.numbered("recording", session.id),
            split=split,
            rooms=list(dict.fromkeys(map(names.room, snapshot.rooms))),
            scenario=names.scenario(session.scenario),
            participants=[
                records.ReleasePerson(
                    participant=names.numbered("person", p.pseudonym), role=p.role
                )
                for p in session.participants
            ],
            duration=round(timeline.duration_ns / SECOND_NS, 6),
            audio=allowed if self._request.streams and has_audio else "not included",
            personal=[interval(*each) for each in snapshot.silenced_ns],
            quality=streams.quality(streams.fitness.quality),
        )
