"""What was looked at and pointed at, and from when until when."""

from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field

from deixis.clocks import MILLISECOND_NS
from deixis.fields import Frozen, Role
from deixis_server.capture.recordings import Block
from deixis_server.scenes.targets import Derived, Targets, derived_streams

# Less than any fixation or stroke: a ray that only sweeps over something is not aimed at it.
_LEAST_MS = {"gaze": 80, "arm": 250, "finger": 250}
# A blink, or a slip over an edge, does not end a look.
_BRIDGED_NS = 200 * MILLISECOND_NS
_UNBROKEN_NS = 100 * MILLISECOND_NS


class Span(Frozen):
    """From the first sample on the target to the last."""

    target: str
    label: str
    start_ns: int
    end_ns: int


class TargetStream(Frozen):
    id: str = Field(description="For the routes that download a stream")
    wearer: Role
    by: str = Field(description="gaze, arm or finger")
    side: str
    spans: list[Span]


class TargetReport(Frozen):
    streams: list[TargetStream]
    notes: tuple[str, ...]


class Gathering:
    """Iterate over it to read the window a few seconds at a time, or ask for the report at once."""

    def __init__(self, targets: Targets, labels: Mapping[str, str]) -> None:
        self._targets = targets
        self._labels = labels
        self._runs: dict[Derived, list[tuple[str, int, int]]] = {
            derived: [] for derived in derived_streams(targets.cast)
        }
        self._blocks = targets.read(list(self._runs), only_active=True)

    def __iter__(self) -> Iterator[None]:
        for derived, block in self._blocks:
            _extend(self._runs[derived], block)
            yield

    def report(self) -> TargetReport:
        list(self)
        streams = [
            TargetStream(
                id=derived.id,
                **derived._asdict(),
                spans=[
                    Span(
                        target=name,
                        label=self._labels.get(name, name),
                        start_ns=start_ns,
                        end_ns=end_ns,
                    )
                    for name, start_ns, end_ns in _lasting(runs, derived.by)
                ],
            )
            for derived, runs in self._runs.items()
        ]
        return TargetReport(streams=streams, notes=tuple(self._targets.notes))


def _extend(runs: list[tuple[str, int, int]], block: Block) -> None:
    time_ns = block.per_sample["time_ns"]
    names = np.where(block.per_row["active"] > 0, block.per_sample["target"], "")
    breaks = (names[1:] != names[:-1]) | (np.diff(time_ns) >= _UNBROKEN_NS)
    firsts, lasts = np.flatnonzero(np.r_[True, breaks]), np.flatnonzero(np.r_[breaks, True])
    for first, last in zip(firsts, lasts, strict=True):
        name, start_ns = str(names[first]), int(time_ns[first])
        if runs and runs[-1][0] == name and start_ns - runs[-1][2] < _UNBROKEN_NS:
            start_ns = runs.pop()[1]
        runs.append((name, start_ns, int(time_ns[last])))


def _lasting(runs: list[tuple[str, int, int]], by: str) -> list[tuple[str, int, int]]:
    kept: list[tuple[str, int, int]] = []
    for name, start_ns, end_ns in runs:
        if kept and kept[-1][0] == name and start_ns - kept[-1][2] <= _BRIDGED_NS:
            kept[-1] = (name, kept[-1][1], end_ns)
        elif name and end_ns - start_ns >= _LEAST_MS[by] * MILLISECOND_NS:
            kept.append((name, start_ns, end_ns))
    return kept
