"""Merges per-sample targets into spans: what was looked or pointed at, from when until when."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import Field

from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS
from deixis.fields import Frozen, Role
from deixis.models import Gap
from deixis.quality import UNKNOWN_TARGET
from deixis_server.scenes.targets.streams import Targets, TargetSource, derived_streams
from deixis_server.session.samples.recording import Block

# A ray that only sweeps over an object stays on it for less than this. Any fixation or pointing
# stroke is longer.
_LEAST_MS = {"gaze": 80, "arm": 250, "finger": 250}
# Interruptions up to this long, such as a blink or a slip over an edge, do not end a span.
_BRIDGED_NS = 200 * MILLISECOND_NS
_UNBROKEN_NS = 100 * MILLISECOND_NS
_LONGEST_BLINK_NS = 400 * MILLISECOND_NS
_UNTRACKED = {"cause": "not_tracked", "detail": "The eyes, head or arm were not tracked."}


class TargetSpan(Frozen):
    """A span on one target, from its first sample to its last."""

    target: str
    label: str
    start_ns: int
    end_ns: int


class TargetStream(Frozen):
    id: str = Field(description="For the routes that download a stream")
    wearer: Role
    by: str = Field(description="gaze, arm or finger")
    side: str
    spans: list[TargetSpan]
    unknown: list[Gap] = Field(default=[], description="The stretches that have no ray")

    def labelled(self) -> list[tuple[int, int, str]]:
        """Return start, end and text of all spans, and of the stretches with an unknown target.

        In a file format, an empty stretch would wrongly mean that there was no target.
        """
        unknown = [(g.start_ns, g.end_ns, f"{UNKNOWN_TARGET} {g.detail}") for g in self.unknown]
        return [(each.start_ns, each.end_ns, each.target) for each in self.spans] + unknown


class TargetReport(Frozen):
    streams: list[TargetStream]
    notes: tuple[str, ...]


class TargetReportBuilder:
    """Builds a `TargetReport`. Iterate over it to work in steps, or call `report` at once."""

    def __init__(self, targets: Targets, labels: Mapping[str, str]) -> None:
        self._targets = targets
        self._labels = labels
        self._runs: dict[TargetSource, list[tuple[str, int, int]]] = {
            derived: [] for derived in derived_streams(targets.cast)
        }
        self._blocks = targets.read(list(self._runs), only_active=True)
        self._holes: dict[TargetSource, list[tuple[int, int]]] = {each: [] for each in self._runs}
        self._known_until_ns = dict.fromkeys(self._runs, targets.start_ns)

    def __iter__(self) -> Iterator[float]:
        """Read the window a few seconds at a time, and yield the share that is done."""
        start_ns, end_ns = self._targets.start_ns, self._targets.end_ns
        for derived, block in self._blocks:
            time_ns = block.per_sample["time_ns"]
            _extend(self._runs[derived], block)
            self._note_known(derived, time_ns[np.isfinite(block.per_row["ray"]).all(axis=1)])
            yield (int(time_ns[0]) - start_ns) / (end_ns - start_ns)

    def _note_known(self, derived: TargetSource, time_ns: Ints) -> None:
        known_ns = np.r_[self._known_until_ns[derived], time_ns]
        for row in np.flatnonzero(np.diff(known_ns) > _BRIDGED_NS):
            self._holes[derived].append((int(known_ns[row]) + 1, int(known_ns[row + 1])))
        self._known_until_ns[derived] = int(known_ns[-1])

    def _unknown(self, derived: TargetSource) -> list[Gap]:
        self._note_known(derived, np.array([self._targets.end_ns]))
        causes = sorted(self._targets.causes[derived], key=lambda each: each.start_ns)
        return [part for hole in self._holes[derived] for part in _explained(*hole, causes)]

    def report(self) -> TargetReport:
        list(self)
        streams = [
            TargetStream(
                id=derived.id,
                **derived._asdict(),
                spans=[
                    TargetSpan(
                        target=name,
                        label=self._labels.get(name, name),
                        start_ns=start_ns,
                        end_ns=end_ns,
                    )
                    for name, start_ns, end_ns in _lasting(runs, derived.by)
                ],
                unknown=self._unknown(derived),
            )
            for derived, runs in self._runs.items()
        ]
        return TargetReport(streams=streams, notes=tuple(self._targets.notes))


def _explained(start_ns: int, end_ns: int, causes: Sequence[Gap]) -> list[Gap]:
    """Split a stretch without rays by cause. A short stretch without a cause is a blink."""
    parts: list[Gap] = []
    for each in causes:
        if max(start_ns, each.start_ns) < min(end_ns, each.end_ns):
            if each.start_ns - start_ns > _LONGEST_BLINK_NS:
                parts.append(Gap(start_ns=start_ns, end_ns=each.start_ns, **_UNTRACKED))
                start_ns = each.start_ns
            elif parts and parts[-1].detail == each.detail:
                start_ns = parts.pop().start_ns
            until_ns = each.end_ns if end_ns - each.end_ns > _LONGEST_BLINK_NS else end_ns
            parts.append(each.model_copy(update={"start_ns": start_ns, "end_ns": until_ns}))
            start_ns = until_ns
    rest = Gap(start_ns=start_ns, end_ns=end_ns, **_UNTRACKED)
    return parts + [rest] * (end_ns - start_ns >= _LONGEST_BLINK_NS)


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
