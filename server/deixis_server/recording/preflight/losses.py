"""Detects streams that still arrive, but lose many samples or have slowed down."""

from collections import defaultdict, deque
from itertools import pairwise

from deixis.clocks import SECOND_NS
from deixis_server.recording.live.monitor import Recent, StreamWatch
from deixis_server.storage.findings import Finding

_JUDGED_NS = 3 * SECOND_NS // 2
_USUAL_NS = 60 * SECOND_NS
_LOST_SHARE = 0.1
# One hole is only a gap. This many holes mean that the connection is failing.
_HOLES = 3
# The limit is below a half, because an overloaded headset halves its rate, which is not a recording
# fault.
_SLOW_SHARE = 0.4


class Losses:
    def __init__(self) -> None:
        self._rates_hz: dict[str, deque[tuple[int, float]]] = defaultdict(deque)

    def findings(self, watches: list[StreamWatch], now_ns: int) -> list[Finding]:
        """Return at most one finding for each agent, because its streams share one connection."""
        faults = {}
        for watch in watches:
            description = watch.stream.description
            batches = watch.last(_JUDGED_NS)
            if description.timing in ("frames", "uneven") and 1 < len(batches) < len(watch.recent):
                slowed = description.timing == "uneven" and self._slowed(watch, batches, now_ns)
                if fault := _lossy(batches) or slowed:
                    faults[watch.stream.agent] = f"{description.name} {fault}."
        advice = "Check its network or cable, and the load on both machines."
        return [
            Finding(code="losing", subject=agent, message=f"{fault} {advice}")
            for agent, fault in faults.items()
        ]

    def _slowed(self, watch: StreamWatch, batches: list[Recent], now_ns: int) -> str | None:
        rates_hz = self._rates_hz[watch.stream.id]
        rates_hz.append((now_ns, _rate_hz(list(watch.recent))))
        while now_ns - rates_hz[0][0] > _USUAL_NS:
            rates_hz.popleft()
        usual_hz, rate_hz = max(rate for _, rate in rates_hz), _rate_hz(batches)
        slow = rate_hz < _SLOW_SHARE * usual_hz
        return f"has slowed from {usual_hz:.0f} to {rate_hz:.0f} Hz" if slow else None


def _rate_hz(batches: list[Recent]) -> float:
    span_ns = batches[-1].info.last_host_ns - batches[0].info.last_host_ns
    return sum(each.info.sample_count for each in batches[1:]) * SECOND_NS / max(span_ns, 1)


def _lossy(batches: list[Recent]) -> str | None:
    skips = (b.info.first_frame - a.info.last_frame - 1 for a, b in pairwise(batches))
    holes = [skipped for skipped in skips if skipped > 0]
    share = sum(holes) / (sum(holes) + sum(each.info.sample_count for each in batches))
    failing = len(holes) >= _HOLES and share > _LOST_SHARE
    return f"is losing {100 * share:.0f}% of its samples" if failing else None
