"""Detects outages of the hub during a recording, so that they are not blamed on the agents."""

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.health import RigStatus
from deixis_server.recording.live.monitor import Monitor
from deixis_server.storage.findings import HUB_OUTAGE, Finding

# After a longer pause between two checks, agents can seem silent.
_PAUSE_NS = 1200 * MILLISECOND_NS
_NOTABLE_PAUSE_NS = 3 * SECOND_NS
# An agent may wait 5 s on a dead connection before it reconnects.
_RECONNECTS_WITHIN_NS = 7 * SECOND_NS
# Every agent sends a batch each second.
_CAUGHT_UP_NS = 2 * SECOND_NS
# The checks need this much of new samples to find timecode, heads and rooms again.
_SETTLES_NS = 2 * SECOND_NS
_OF_ONE_AGENT = ("agent_offline", "no_samples")
_OF_ANY_AGENT = ("no_agents", "no_timecode", "calibration_unchecked", "no_room", "no_geometry")


class Outages:
    def __init__(self, writer: Writer, monitor: Monitor) -> None:
        self._writer = writer
        self._monitor = monitor
        self._before_start = Instant("", writer.ingest.latest_hub_ns)
        self._last_check: Instant | None = None
        self._fault = ""
        self._back_ns = 0
        self._excused_until_ns: dict[str, int] = {}
        self.since_ns = 0

    def check(self, status: RigStatus, now: Instant) -> None:
        """Check for an outage. Call it regularly, since a pause between calls counts as one."""
        session = self._writer.ingest.recording
        last, self._last_check = self._last_check, now if session else None
        if not session:
            self._excused_until_ns = {}
            return
        last = last or (now if session.start.epoch == now.epoch else self._before_start)
        paused_ns, behind = now.ns - last.ns, self._behind(status, now.ns - _PAUSE_NS)
        if last.epoch != now.epoch or paused_ns > (_PAUSE_NS if behind else _NOTABLE_PAUSE_NS):
            self._back_ns, everyone = now.ns, [each.name for each in status.agents]
            self._begin("was stopped, frozen or asleep", last.ns, everyone, now.ns)
        elif any(each.code == "not_stored" for each in status.findings):
            # An agent stops sending when too much of its data is unacknowledged.
            held_up = [a.name for a in status.agents if a.connected and a.name in behind]
            self._begin("could not store samples", self._writer.cycled_hub_ns, held_up, now.ns)
        behind = self._behind(status, now.ns - _CAUGHT_UP_NS)
        for name, until_ns in list(self._excused_until_ns.items()):
            watch = self._monitor.agents.get(name)
            heard_ns = max(self._back_ns, watch.heard_hub_ns if watch else 0)
            if name in behind and now.ns - heard_ns < _RECONNECTS_WITHIN_NS - _SETTLES_NS:
                self._excused_until_ns[name] = now.ns + _SETTLES_NS
            elif until_ns <= now.ns:
                del self._excused_until_ns[name]

    def explain(self, findings: list[Finding], now: Instant) -> list[Finding]:
        """Replace the findings that an outage has caused with one finding about the hub."""
        if not (excused := self._excused_until_ns):
            return findings
        # The writer was paused with the rest of the hub, so the database is not at fault.
        waking = now.ns - self._back_ns < _SETTLES_NS and not self._writer.failure
        own = [
            each
            for each in findings
            if each.code not in _OF_ANY_AGENT + ("not_stored",) * waking
            and not (each.code in _OF_ONE_AGENT and each.subject in excused)
        ]
        message = (
            f"The hub {self._fault}. Agents keep their samples meanwhile, and send them by "
            "themselves. Leave everything running. If this alarm stays, check the network."
        )
        return [Finding(code=HUB_OUTAGE, message=message), *own]

    def _begin(self, fault: str, since_ns: int, agents: list[str], now_ns: int) -> None:
        if not self._excused_until_ns:
            self._fault, self.since_ns = fault, since_ns
        self._excused_until_ns |= dict.fromkeys(agents, now_ns + _SETTLES_NS)

    def _behind(self, status: RigStatus, since_ns: int) -> set[str]:
        """Return the agents that have open streams, but sent no batch from after `since_ns`."""
        watches = [self._monitor.streams[stream.id] for stream in status.streams if stream.id]
        current = {w.stream.agent for w in watches if w.batch_hub_ns > since_ns}
        return {watch.stream.agent for watch in watches} - current
