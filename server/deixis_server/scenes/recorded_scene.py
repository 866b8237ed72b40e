"""A recorded session's scene: the entry point for its graphs, views and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from deixis.errors import NotFoundError
from deixis.quality import BadSegment
from deixis.wire import UNEVEN_PAUSE_NS
from deixis_server.scenes.graph import SceneGraph, label_of
from deixis_server.scenes.history import History, RoomSpan
from deixis_server.scenes.instant import SceneInstant
from deixis_server.scenes.rooms.library import Library
from deixis_server.scenes.targets import spans
from deixis_server.scenes.targets.participants import ParticipantStreams
from deixis_server.scenes.targets.rays import Motion
from deixis_server.scenes.targets.streams import Targets, TargetSource, derived_streams
from deixis_server.session.resampling import grid
from deixis_server.session.resampling.coordinate_frames import MOCAP_FRAME
from deixis_server.session.resampling.selection import Selected, Selection, with_timecode
from deixis_server.session.resampling.window import Moment, instant_ns, window_ns
from deixis_server.session.samples.recording import Block, Recording


class RecordedScene:
    def __init__(self, recording: Recording, library: Library) -> None:
        self.recording = recording
        self.library = library.for_session(recording.session.id)
        self.history = History(recording)
        self._cast = ParticipantStreams(recording)
        self.rooms = [act.room for act in self.history.acts(0, recording.timeline.duration_ns + 1)]
        self.has_room = bool(self.rooms)

    def instant(self, at: Moment) -> SceneInstant:
        return SceneInstant(self.history, self._cast, instant_ns(self.recording.timeline, at))

    def graph(self, at: Moment) -> SceneGraph:
        instant = self.instant(at)
        return instant.graph(self.library.settings(instant.description.name).aliases)

    def motion(self, act: RoomSpan) -> Motion:
        return Motion(self.history, self._cast, self.library.store, act)

    def gaps(self, start_ns: int, end_ns: int) -> list[str]:
        """Describe the gaps in the gaze, headset and skeleton streams."""
        return self._cast.gaps(start_ns, end_ns)

    def derived(self) -> list[TargetSource]:
        return derived_streams(self._cast) if self.has_room else []

    def gathering(
        self, start: Moment = None, end: Moment = None, quality: Sequence[BadSegment] = ()
    ) -> spans.TargetReportBuilder:
        targets = replace(self._targets(start, end), quality=quality)
        rooms = [act.room for act in self.history.acts(targets.start_ns, targets.end_ns)]
        aliases = {name: self.library.settings(name).aliases for name in {r.name for r in rooms}}
        labels = {o.name: label_of(o, aliases[room.name]) for room in rooms for o in room.objects}
        return spans.TargetReportBuilder(targets, labels)

    def select(self, stream_id: str, selection: Selection) -> Selected:
        """Select from a target stream. A bad selection raises here, before any block is read."""
        targets = self._targets(selection.start, selection.end)
        derived = next((each for each in self.derived() if each.id == stream_id), None)
        if derived is None:
            raise NotFoundError(
                f"Nothing was recorded that {stream_id} could be derived from. "
                f"GET /api/v1/sessions/{self.recording.session.id} lists those that can."
            )
        description, empty, rate_hz = derived.description, targets.empty(), selection.rate_hz
        window = (targets.start_ns, targets.end_ns)
        if rate_hz is not None:
            grid.check_limits(description, rate_hz)
            since_ns, until_ns = max(window[0] - UNEVEN_PAUSE_NS, 0), window[1] + UNEVEN_PAUSE_NS
            until_ns = min(until_ns, self.recording.timeline.duration_ns)
            targets = replace(targets, start_ns=since_ns, end_ns=until_ns)
            empty = targets.empty()
        if selection.space:
            targets.in_mocap = True
            description = description.model_copy(update={"coordinate_frame": MOCAP_FRAME})
        targets.check(derived)
        blocks: Iterator[Block] = (block for _, block in targets.read([derived]))
        if rate_hz is not None:
            blocks = grid.nearest_on_grid(empty, blocks, rate_hz, *window)
            empty = grid.nearest(empty, np.zeros(0, np.int64))
        selected = Selected(description, empty, blocks)
        return with_timecode(selected, self.recording.timeline) if selection.timecode else selected

    def _targets(self, start: Moment, end: Moment) -> Targets:
        if not self.has_room:
            raise self.history.no_room()
        window = window_ns(self.recording.timeline, start, end)
        return Targets(self.history, self._cast, self.library.store, *window)
