"""Runs a device into a collector, with no hub, and decodes what it gathered."""

import threading
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from deixis import codec
from deixis.clocks import HostClock
from deixis.wire import Tick
from deixis_agents.runtime.collector import Collector


class Gathered:
    def __init__(self, collector):
        self.collector = collector
        self.descriptions = {}
        self.ended = set()
        self.gaps = []
        self.probes = []
        self._samples = defaultdict(list)

    def take(self):
        tick = Tick.from_bytes(self.collector.tick().to_bytes())
        self.descriptions |= tick.header.streams
        self.gaps += tick.header.gaps
        self.probes += tick.header.probes
        for batch, payload in zip(tick.header.batches, tick.payloads, strict=True):
            description = self.descriptions[batch.stream]
            samples = codec.decode(description, payload, batch.encoding, batch.count, batch.rows)
            assert not description.continuous or (np.diff(samples.stamps[:, 0]) == 1).all()
            self._samples[description.name] += [samples] * bool(batch.count)
            if batch.last:
                self.ended.add(description.name)
        return self

    def description(self, name):
        return next(d for d in reversed(self.descriptions.values()) if d.name == f"x/{name}")

    def frames(self, name):
        return [n for part in self.take()._samples[f"x/{name}"] for n in part.frames.tolist()]

    def array(self, name, column="values"):
        return np.concatenate([part.arrays[column] for part in self._samples[f"x/{name}"]])

    def problem(self, words):
        return next((problem for problem in self.collector.problems() if words in problem), None)


@contextmanager
def gathering(device):
    collector = Collector("x", HostClock())
    thread = threading.Thread(target=device, args=(collector,))
    thread.start()
    try:
        yield Gathered(collector)
    finally:
        collector.stopping.set()
        thread.join()
