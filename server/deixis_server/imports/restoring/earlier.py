"""Makes, of a zip from before they held one, the record by which a session is restored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from deixis.clock_fit import ClockMap, Ints
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.scene import ARRANGEMENT_KIND, ROOM_KIND, Arrangement
from deixis.timecode import Label, TimecodeRate
from deixis_server.capture.layout import Layout, PlacedStaging, StreamLayout
from deixis_server.capture.pieces import Piece, Uneven
from deixis_server.capture.timecode_axis import TimecodeRange, TimecodeSpan
from deixis_server.capture.timecodes import Timecodes
from deixis_server.exports.scene import RoomRecord
from deixis_server.exports.transfer import Details, Holding, Transfer
from deixis_server.imports.restoring import knots, tables
from deixis_server.imports.restoring.bundle import Bundle
from deixis_server.imports.restoring.earlier_talk import Heard, talk_rows, wall_ns
from deixis_server.imports.series import extend_spans
from deixis_server.scenes.staging import HUB_FILE, Choice, is_moves
from deixis_server.session.summary import SessionSummary, StreamSummary
from deixis_server.session.sync_report import SyncReport
from deixis_server.storage.rooms import CHOICE_KIND

_ROOMS = "scene/rooms.json"
Stamps = Mapping[str, Ints]


def earlier_transfer(bundle: Bundle) -> Transfer:
    if "sync.json" not in bundle.files:
        raise BadInputError(
            f"{bundle.path.name} is too old to restore: it has no sync.json. Upgrade its hub, and "
            "export it again."
        )
    summary = SessionSummary.model_validate(bundle.manifest["session"])
    sync = SyncReport.model_validate_json(bundle.read("sync.json"))
    breaks_ns = {each.id: each.clock_breaks_ns for each in sync.streams}
    listed = bundle.read(_ROOMS) if _ROOMS in bundle.files else b"[]"
    rooms = TypeAdapter(list[RoomRecord]).validate_json(listed)
    # Whatever was in force at Start is dated Start. Only its stamps say in which order it came.
    told_ns: dict[str, int] = defaultdict(lambda: -(2**62))
    for stream in (each for each in summary.streams if each.description.timing == "state"):
        if _opens(stream, stamps := _stamps(bundle, stream)):
            told_ns[stream.agent] = max(told_ns[stream.agent], int(stamps["host_ns"][0]))
    streams, holdings = [], {}
    heard: dict[str, list[Heard]] = {}
    labelling: list[tuple[StreamSummary, Stamps]] = []
    for stream in summary.streams:
        stamps, placed = _stamps(bundle, stream), stream.placement
        if stream.description.kind == "audio":
            heard[stream.id] = list(_heard(stream, stamps))
            found = [(h.piece, h.piece.spans[0][1] - h.piece.spans[0][0]) for h in heard[stream.id]]
        else:
            found = list(_pieces(stream, stamps, told_ns[stream.agent]))
        if stream.description.timecode_rate:
            labelling.append((stream, stamps))
        holdings[stream.id] = [Holding(listed=count) for _, count in found]
        streams.append(
            StreamLayout(
                **dict(stream),
                pieces=tuple(piece for piece, _ in found),
                clock_breaks_ns=breaks_ns[stream.id],
                measured=placed and (placed.measured_rate_hz, placed.drift_ppm),
            )
        )
    spans = tuple(_span(each, labelling) for each in summary.timecode)
    anchors = [each.anchor for each in sync.timecode_sources] + [each.source for each in spans]
    timecodes = Timecodes(
        anchor=next(iter(anchors), None), spans=spans, comparisons=sync.timecode_sources
    )
    staged = tuple(_staged(rooms, streams, summary.duration_ns))
    layout = Layout(**dict(summary) | {"streams": streams}, timecodes=timecodes, staged=staged)
    return Transfer(
        session=Details(**dict(summary), start_wall_ns=wall_ns(summary.started_at)),
        layout=layout,
        holdings=holdings,
        aliases={each.room.name: each.aliases for each in rooms},
        rows=talk_rows(bundle, layout, heard, summary.revision),
    )


def _stamps(bundle: Bundle, stream: StreamSummary) -> Stamps:
    with bundle.unpacked(stream.id, ".parquet") as file:
        return tables.read_stamps(file)


def _opens(stream: StreamSummary, stamps: Stamps) -> bool:
    return stream.description.timing == "state" and stamps["time_ns"][:1].tolist() == [0]


def _piece(stream: StreamSummary, run: int, **own: Any) -> Piece:
    """The zip has one placement for a stream, which is that of its weakest piece."""
    placement = dict(stream.placement or {"method": "wall_time", "error_ns": None})
    return Piece(**placement | own, run=f"{run:06}", epoch="", bookmarks=(), last_sequence=0)


def _pieces(stream: StreamSummary, stamps: Stamps, told_ns: int) -> Iterator[tuple[Piece, int]]:
    """Each with the count of its samples."""
    description, opens = stream.description, _opens(stream, stamps)
    if opens or (stream.placement and not stream.samples):
        host_ns = int(stamps["host_ns"][0]) if opens else told_ns
        placed, spans = ClockMap.shift(-told_ns - 1, host_ns), [(host_ns, host_ns + 1)]
        yield _piece(stream, 0, map=placed, by="host_ns", spans=spans), int(opens)
    rate_hz = (
        stream.placement and stream.placement.measured_rate_hz
    ) or description.nominal_rate_hz
    period_ns, run = SECOND_NS / (rate_hz or 1), 0
    for rows, by in knots.split(description, stamps, stream.gaps, int(opens)):
        position, time_ns, frames = (stamps[name][rows] for name in (by, "time_ns", "frame"))
        run += bool(rows.start and frames[0] <= stamps["frame"][rows.start - 1])
        spans, uneven = [(int(position[0]), int(position[-1]) + 1)], None
        if description.regular:
            extend_spans(spans := [], frames)
        elif description.continuous:
            uneven = Uneven(period_ns=period_ns, frames=[(frames[0], frames[-1] + 1)], counted=())
        resumed = np.searchsorted(position, [first for first, _ in spans]).tolist()
        placed = knots.map_through(position, time_ns, period_ns if by == "frame" else 1, resumed)
        yield _piece(stream, run, map=placed, by=by, spans=spans, uneven=uneven), len(frames)


def _heard(stream: StreamSummary, index: Stamps) -> Iterator[Heard]:
    """The index has a row every tenth of a second, and one for the last frame before a break."""
    time_ns, frames, to_wav = index["time_ns"], index["frame"], index["wav_sample"] - index["frame"]
    resumed = np.isin(time_ns[1:], [gap.end_ns for gap in stream.gaps])
    breaks = np.flatnonzero((np.diff(to_wav) != 0) | resumed) + 1
    period_ns, run = SECOND_NS / (stream.description.nominal_rate_hz or 1), 0
    for first, end in pairwise([0, *breaks.tolist(), len(frames)] if len(frames) else []):
        run += bool(first and frames[first] <= frames[first - 1])
        placed = knots.map_through(frames[first:end], time_ns[first:end], period_ns)
        spans = [(frames[first], frames[end - 1] + 1)]
        yield Heard(_piece(stream, run, map=placed, spans=spans), int(to_wav[first]))


def _span(shown: TimecodeRange, sources: Sequence[tuple[StreamSummary, Stamps]]) -> TimecodeSpan:
    """By its source's samples, whose frame numbers count from midnight."""
    rate = TimecodeRate(Fraction(shown.rate), shown.drop_frame)
    counts, time_ns = np.array([rate.count(Label.parse(shown.first))]), np.array([shown.start_ns])
    error_ns = None
    for stream, stamps in sources:
        within = (shown.start_ns <= stamps["time_ns"]) & (stamps["time_ns"] < shown.end_ns)
        if stream.name == shown.source and stream.placement and within.sum() >= len(counts):
            counts, time_ns = stamps["frame"][within], stamps["time_ns"][within]
            error_ns = stream.placement.error_ns
    placed = knots.map_through(counts, time_ns, rate.period_ns)
    return TimecodeSpan(**dict(shown), fps=shown.rate, map=placed, error_ns=error_ns)


def _staged(
    rooms: Sequence[RoomRecord], streams: Sequence[StreamLayout], duration_ns: int
) -> Iterator[PlacedStaging]:
    """What the hub must have told, for those rooms to have been in force."""
    drawing = {stream.agent for stream in streams if is_moves(stream.description)}
    for record in rooms:
        choice = Choice(source=record.source, over=tuple(sorted(drawing - {record.source})))
        told = [(record.start_ns, CHOICE_KIND, choice.model_dump_json())]
        if record.source == HUB_FILE:
            told.append((record.start_ns, ROOM_KIND, record.room.model_dump_json()))
            told += [
                (
                    each.time_ns,
                    ARRANGEMENT_KIND,
                    Arrangement(changes=each.changes).model_dump_json(),
                )
                for each in record.arrangements
            ]
            if record.end_ns < duration_ns:
                told.append((record.end_ns, ROOM_KIND, ""))
        yield from (PlacedStaging(time_ns=ns, kind=kind, content=text) for ns, kind, text in told)
