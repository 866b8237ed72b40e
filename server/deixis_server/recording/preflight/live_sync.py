"""Puts the last few seconds of samples on the hub's clock, by the same rules as a timeline."""

from itertools import groupby

import numpy as np

from deixis.calibration import Track
from deixis.clock_fit import fit_probes
from deixis.clocks import SECOND_NS
from deixis.rig import Rig
from deixis_server.recording.live.monitor import Monitor, StreamWatch
from deixis_server.session.samples import pose_tracks
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.session.sync.latency import remove_latency
from deixis_server.session.sync.sample_times import place
from deixis_server.session.sync.session_clock import HostTime

_PROBES_EXPIRE_NS = 5 * SECOND_NS


class LiveSync:
    """Computes live streams' times. It caches its results, so make a new one for each check."""

    def __init__(self, rig: Rig, monitor: Monitor) -> None:
        self._rig = rig
        self._monitor = monitor
        self._placed: dict[str, Placed] = {}
        self._clock_errors_ns: dict[str, int] = {}

    def placed(self, watch: StreamWatch) -> Placed:
        """Return a stream's clock segments. It has none while its agent's clock is unknown."""
        if watch.stream.id not in self._placed:
            self._placed[watch.stream.id] = self._place(watch)
        return self._placed[watch.stream.id]

    def clock_error_ns(self, watch: StreamWatch) -> int:
        """Return the error that all its latest times may share, from the probes' round trips."""
        return self._clock_errors_ns[watch.stream.id] if self.placed(watch).clock_segments else 0

    def track(self, watch: StreamWatch, span_ns: int) -> Track:
        """Return a head's poses of the last `span_ns`."""
        description, segments = watch.stream.description, self.placed(watch).clock_segments
        times, batches = [], []
        for batch in watch.last(span_ns):
            if segment := next(
                (p for p in segments if batch.info.sequence <= p.last_sequence), None
            ):
                column = ("frame", "host_ns", "device_ns").index(segment.by)
                times.append(segment.map(batch.samples.stamps[:, column]))
                batches.append(batch.samples.arrays)
        if not batches:
            return Track(np.zeros(0, np.int64), np.zeros((0, 7)))
        arrays = {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}
        return pose_tracks.track(description, np.concatenate(times), arrays)

    def _place(self, watch: StreamWatch) -> Placed:
        stream, agent = watch.stream, self._monitor.agents[watch.stream.agent]
        placed = Placed(stream, [each.info for each in watch.recent], [])
        latest = agent.probe
        if not (placed.batches and latest and latest.epoch == placed.batches[0].epoch):
            return placed
        pair = (latest.epoch, latest.reference_epoch)
        fit = fit_probes([p for p in agent.probes if (p.epoch, p.reference_epoch) == pair])
        own = [probe for probe in agent.device_probes if probe.reference_epoch == latest.epoch]
        if own and placed.batches[-1].until_host_ns - own[-1].reference_ns > _PROBES_EXPIRE_NS:
            own = []  # The probes are too old. A session that began now would not use them either.
        device_fits = {
            epoch: fit_probes(list(same)) for epoch, same in groupby(own, lambda p: p.epoch)
        }
        host = HostTime(fit.map, fit.probed_error_ns)
        placed.clock_segments = place(stream.description, placed.batches, host, device_fits)
        stamped = placed.clock_segments and placed.clock_segments[-1].method == "device_clock"
        epoch = next((b.device_epoch for b in reversed(placed.batches) if b.device_epoch), "")
        fits = [fit, device_fits[epoch]] if stamped and epoch in device_fits else [fit]
        self._clock_errors_ns[stream.id] = sum(each.probed_error_ns for each in fits)
        # A headset's latency is not removed, because the calibration measures it.
        if not pose_tracks.is_headset(stream.description):
            remove_latency(placed, self._rig)
        return placed
