"""The client's `Session`, which reads one session's streams, words, references and views."""

import io
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from deixis.client import parts
from deixis.client.builds import Builds, Progress, writing
from deixis.client.choosing import (
    Moment,
    Rate,
    check_ending,
    export_ending,
    find_stream,
    find_streams,
    margin_s,
    names_a_file,
    rate_text,
)
from deixis.client.models import Header, Stream, Target, View
from deixis.client.progress import or_shown
from deixis.client.rows import Rows
from deixis.client.series import Series, Window
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.hub_calls import REVISION_HEADER, Connection
from deixis.models import Marker, Reference, Utterance, Word
from deixis.quality import UNKNOWN_TARGET, BadSegment
from deixis.streams import Array

Space = Literal["mocap"] | None
Bones = Literal["global", "parent"] | None

_WORDS_A_PAGE = 10_000
_MOCAP_FRAME = "motive, right-handed, y up"
_REFUSALS = (BadInputError, ConflictError, NotFoundError)


def _by_name(streams: Sequence[Stream]) -> dict[str, Stream]:
    """The streams by name. Where several share a name, each key also has the stream's id."""
    uses = Counter(each.name for each in streams)
    return {s.name if uses[s.name] == 1 else f"{s.name} {s.id}": s for s in streams}


@dataclass(frozen=True)
class _CachedDetails:
    """The reply of GET /sessions/ID.

    For a complete session it is valid until the revision rises.
    """

    details: dict[str, Any]

    @cached_property
    def streams(self) -> list[Stream]:
        derived = [each["description"] | each for each in self.details["derived"]]
        listed, bad = self.details["streams"] + derived, self.details["quality"]
        own = ({"quality": [q for q in bad if q["stream_id"] == s["id"]]} | s for s in listed)
        return [Stream(**each) for each in own]


class Session(Header):
    """One session.

    Its fields are as they were when it was listed. Times are seconds or timecodes.
    """

    _connection: Connection
    _builds: Builds
    _cached: _CachedDetails | None = None

    @classmethod
    def of(cls, reply: dict[str, Any], connection: Connection, builds: Builds) -> Self:
        session = cls(**reply)
        session._connection, session._builds = connection, builds
        session._cached = _CachedDetails(reply) if "streams" in reply else None
        return session

    @property
    def details(self) -> dict[str, Any]:
        """The whole reply of GET /sessions/ID, which is fetched again at each use."""
        return self._fetch_details().details

    @property
    def streams(self) -> Rows[Stream]:
        """The recorded streams, followed by those that the hub can derive."""
        return Rows(Stream, self._current().streams)

    @property
    def quality(self) -> Rows[BadSegment]:
        """Where a stream is missing, frozen, uncalibrated or loosely timed, and why."""
        return Rows(BadSegment, (BadSegment(**each) for each in self._current().details["quality"]))

    @property
    def markers(self) -> Rows[Marker]:
        return Rows(Marker, (Marker(**each) for each in self._current().details["markers"]))

    def stream(self, name: str | Stream) -> Stream:
        """The stream with that id or name.

        If only one stream fits, a kind and wearer such as `skeleton/main`, a kind, or the end of a
        name will do.
        """
        return name if isinstance(name, Stream) else find_stream(self.streams, name, self.name)

    def read(
        self,
        stream: str | Stream,
        start: Moment = None,
        end: Moment = None,
        *,
        rate: Rate = None,
        space: Space = None,
        bones: Bones = None,
        timecode: bool = False,
    ) -> Series:
        """The samples with start <= t < end, as received unless `rate`, `space` or `bones` is
        given.

        If Motive's bone space or up axis changed during the take, a name reads all of its streams
        and converts them to one form, which the series' description states.
        """
        asked = _selection(start, end, rate, space, bones, timecode)
        if isinstance(stream, Stream):
            return self._read(stream, asked, self._cached_if_complete() or self._fetch_details())
        if kept := self._cached_if_complete():
            # The reply's revision shows whether the cached name still holds, which saves a request.
            with suppress(*_REFUSALS):
                series = self._read_named(stream, asked, kept)
                if self._cached is kept:
                    return series
        return self._read_named(stream, asked, self._current())

    def _read_named(self, name: str, asked: dict[str, Any], cached: _CachedDetails) -> Series:
        found = find_streams(cached.streams, name, self.name, parts.are_one_series)
        if len({each.description.coordinate_frame for each in found}) > 1:
            asked = asked | {"space": "mocap"}
        if len({each.description.bone_space for each in found}) > 1:
            asked = asked | {"bones": asked["bones"] or "global"}
        first, *more = (self._read(each, asked, cached) for each in found)
        return parts.merged([first, *more]) if more else first

    def _read(self, chosen: Stream, asked: dict[str, Any], cached: _CachedDetails) -> Series:
        changes = {"rate_hz": asked["rate"]} if asked["rate"] else {}
        if asked["space"] and chosen.samples is None:
            changes["coordinate_frame"] = _MOCAP_FRAME

        def fetch(**window: int | None) -> Series:
            return Series.from_npz(self._npz(chosen, asked | window), chosen, changes)

        series = None
        is_whole = all(asked[each] is None for each in ("start", "end", "rate"))
        cuts = parts.cuts_s(chosen, (self.duration_ns or 0) / SECOND_NS)
        if is_whole and cuts and self.state == "complete":
            series = parts.joined(lambda a, b: fetch(start=a, end=b), cuts, chosen.samples or 0)
        # Data that came late, or a refit, may have moved a sample from one part to another.
        if series is None or self._cached is not cached:
            series = fetch()
        # The read itself may have found damage.
        now = find_stream((self._cached or self._fetch_details()).streams, chosen.id, self.name)
        return replace(series, gaps=now.gaps, quality=now.quality)

    def read_all(self, start: Moment = None, end: Moment = None) -> dict[str, Series]:
        """Every recorded stream as it was received, by name, in one request."""
        content = self._connection.fetch(
            f"/sessions/{self.id}/streams.npz", {"start": start, "end": end}
        )
        arrays: defaultdict[str, dict[str, Array]] = defaultdict(dict)
        with np.load(io.BytesIO(content)) as file:
            for key in file:
                stream_id, _, name = key.partition("/")
                arrays[stream_id][name] = file[key]
        return {
            key: Series.from_arrays(arrays[stream.id], stream, {})
            for key, stream in _by_name(self.streams).items()
            if stream.id in arrays
        }

    def words(
        self, start: Moment = None, end: Moment = None, speaker: str | None = None
    ) -> Rows[Word]:
        """The words that overlap the window, in spoken order.

        Warns if transcription is unfinished.
        """
        asked = {"start": start, "end": end, "speaker": speaker, "limit": _WORDS_A_PAGE}
        found = Rows(Word)
        while True:
            page = self._get("/words", asked | {"offset": len(found)})
            found.extend(Word(**each) for each in page["words"])
            if len(found) >= page["total"] or not page["words"]:
                break
        if speaker and not found and speaker not in (known := self._speakers()):
            warnings.warn(f"{speaker!r} is none of the speakers {sorted(known)}.", stacklevel=2)
        if page["state"] != "done":
            warnings.warn(f"{self.name} is not fully transcribed yet.", stacklevel=2)
        elif untimed := page["untimed"]:
            message = f"{untimed} utterances of {self.name} have no timed words yet."
            warnings.warn(message, stacklevel=2)
        return found

    def _speakers(self) -> set[str]:
        return {name for u in self.utterances() for name in (u.speaker, u.participant) if name}

    def utterances(self) -> Rows[Utterance]:
        return Rows(Utterance, (Utterance(**each) for each in self._get("/transcript")["segments"]))

    def references(self, *, verified: bool = False) -> Rows[Reference]:
        """The references in spoken order. They include proposals unless `verified` is set."""
        found, reply = Rows(Reference), self._get("/references")
        if reply["state"] != "done" and (reply["state"] or not reply["utterances"]):
            warnings.warn(f"The references of {self.name} are not up to date yet.", stacklevel=2)
        for utterance in reply["utterances"]:
            around = utterance | {
                "utterance_id": utterance["id"],
                "topic": utterance["topic"]["text"],
            }
            found.extend(
                Reference(**around | each)
                for each in utterance["references"]
                if not verified or (each["state"] == "verified" and not utterance["outdated"])
            )
        return found

    def targets(self, start: Moment = None, end: Moment = None) -> Rows[Target]:
        """What each participant looked at and pointed at. Warns if data for this was missing."""
        report = self._get("/targets", {"start": start, "end": end})
        for note in report["notes"]:
            warnings.warn(note, stacklevel=2)
        found = (
            Target(**of | span, start=span["start_ns"] / SECOND_NS, end=span["end_ns"] / SECOND_NS)
            for of in report["streams"]
            for span in of["spans"]
            + [{"target": UNKNOWN_TARGET, "label": gap["detail"]} | gap for gap in of["unknown"]]
        )
        return Rows(Target, sorted(found, key=lambda each: each.start))

    def view(
        self,
        at: Moment | Reference,
        *,
        camera: Literal["main", "interlocutor", "third"] | None = None,
        size: tuple[int, int] | None = None,
        fov_deg: float | None = None,
    ) -> View:
        """The main participant's view at an instant, or the speaker's view of a reference.

        `size` is (width, height).
        """
        asked = {"camera": camera, "size": size and "{}x{}".format(*size), "fov": fov_deg}
        path = f"/sessions/{self.id}"
        if isinstance(at, Reference):
            path += f"/references/{quote(at.id, safe='')}"
        else:
            asked["at"] = at
        return View.from_zip(self._connection.fetch(f"{path}/view.zip", asked))

    def mask(self, reference: Reference, **options: Any) -> NDArray[np.bool_]:
        """True where the reference's view shows one of its referents.

        Takes the options of `view`.
        """
        return self.view(reference, **options).mask(*(each.name for each in reference.referents))

    def window(
        self,
        reference: Reference | str,
        before_s: float = 1,
        after_s: float = 1,
        *,
        rate: Rate = 60,
        space: Space = None,
        bones: Bones = None,
        streams: Iterable[str | Stream] | None = None,
    ) -> Window:
        """All streams around a phrase, on one grid.

        An unreadable stream is skipped, or raises an error if `streams` names it.
        """
        reference = self.reference(reference) if isinstance(reference, str) else reference
        start = round(reference.start - margin_s("before_s", before_s), 6)
        end = round(reference.end + margin_s("after_s", after_s), 6)
        named = [streams] if isinstance(streams, str) else streams
        chosen = self.streams if named is None else [self.stream(each) for each in named]
        rate = rate_text(rate or 0)
        on_grid: dict[str, Series] = {}
        audio: dict[str, Series] = {}
        events: dict[str, Series] = {}
        skipped: dict[str, str] = {}
        for key, stream in _by_name(chosen).items():
            into, own_rate = events, None
            if stream.kind == "audio":
                into, own_rate = audio, stream.description.rate_hz
            elif stream.description.continuous or stream.samples is None:
                into, own_rate = on_grid, rate
            try:
                into[key] = self.read(stream, start, end, rate=own_rate, space=space, bones=bones)
            except _REFUSALS as error:
                if named is not None:
                    raise
                skipped[key] = str(error)
        if skipped and not on_grid:
            raise BadInputError(next(iter(skipped.values())))
        time_ns = next((each.time_ns for each in on_grid.values()), np.zeros(0, np.int64))
        return Window(reference, time_ns, on_grid, audio, events, self.words(start, end), skipped)

    def reference(self, reference_id: str) -> Reference:
        for each in self.references():
            if each.id == reference_id:
                return each
        raise NotFoundError(f"{self.name} has no reference {reference_id!r}. See its references.")

    def export(
        self,
        format: str = "zip",  # noqa: A002
        path: str | os.PathLike[str] = ".",
        progress: Progress | None = None,
    ) -> Path:
        """Saves the whole session as `path`, or into that folder.

        An interrupted call is resumed.
        """
        if names_a_file(path := Path(path)):
            check_ending(path, export_ending(format))
        else:
            with writing(path):
                path.mkdir(exist_ok=True)
        with or_shown(progress, f"{self.name}, take {self.take}") as report:
            return self._builds.export(self.id, format, path, report)

    def save(
        self,
        stream: str | Stream,
        path: str | os.PathLike[str],
        start: Moment = None,
        end: Moment = None,
        *,
        rate: Rate = None,
        space: Space = None,
        bones: Bones = None,
        timecode: bool = False,
        progress: Progress | None = None,
    ) -> Path:
        """Like `read`, but writes straight to a file that ends in .npz, .parquet or .wav."""
        chosen, suffix = self.stream(stream), Path(path).suffix.lower()
        if suffix not in (".npz", ".parquet", ".wav"):
            raise BadInputError(f"A stream is saved as .npz, .parquet or .wav, not as {path}.")
        if suffix == ".wav" and chosen.kind != "audio":
            raise BadInputError(f"{chosen.name} is not audio. Save it as .npz or .parquet.")
        if suffix == ".wav" and rate is None and (start, end) != (None, None):
            rate = chosen.description.rate_hz
        asked = _selection(start, end, rate, space, bones, timecode)
        route = f"/sessions/{self.id}/streams/{chosen.id}{suffix}"
        with or_shown(progress, chosen.name) as report:
            return self._builds.save(route, asked, Path(path), report)

    def delete(self, progress: Progress | None = None) -> list[str]:
        """Erases the session and all that was made from it. This needs an admin's token, and has no
        undo.

        Returns the names of the releases that held the session, whose copies you must recall.
        """
        done = self._connection.request("DELETE", f"/sessions/{self.id}")
        with or_shown(progress, f"Deleting {self.name}, take {self.take}") as report:
            self._builds.wait(done["build_id"], report)
        return list(done["releases"])

    def _fetch_details(self) -> _CachedDetails:
        cached = self._cached = _CachedDetails(self._get(""))
        return cached

    def _cached_if_complete(self) -> _CachedDetails | None:
        cached = self._cached
        return cached if cached and cached.details["state"] == "complete" else None

    def _current(self) -> _CachedDetails:
        kept = self._cached_if_complete()
        return (
            kept
            if kept and kept.details["revision"] == self._get("/revision")
            else self._fetch_details()
        )

    def _npz(self, stream: Stream, asked: dict[str, Any]) -> bytes:
        """Fetches the samples, and drops the cached details if the revision has changed."""
        route = f"/sessions/{self.id}/streams/{stream.id}.npz"
        with self._connection.open("GET", route, asked) as reply:
            cached = self._cached
            if cached and str(cached.details["revision"]) != reply.headers.get(REVISION_HEADER):
                self._cached = None
            return reply.read()

    def _get(self, path: str, params: dict[str, Any] | None = None) -> Any:
        return self._connection.request("GET", f"/sessions/{self.id}{path}", params)


def _selection(
    start: Moment, end: Moment, rate: Rate, space: Space, bones: Bones, timecode: bool
) -> dict[str, Any]:
    asked = {"start": start, "end": end, "space": space, "bones": bones}
    return asked | {"rate": rate_text(rate), "timecode": timecode or None}
