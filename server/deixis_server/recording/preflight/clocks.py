"""Warns of clocks that would make a session's times inexact or wrong."""

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.recording.live.health import RigStatus
from deixis_server.recording.live.monitor import AgentWatch, Monitor, StreamWatch
from deixis_server.recording.preflight.live_sync import LiveSync
from deixis_server.storage.findings import Finding

_WORST_ERROR_NS = 5 * MILLISECOND_NS
_LONGEST_DELIVERY_NS = 100 * MILLISECOND_NS


def findings(
    status: RigStatus, monitor: Monitor, watches: list[StreamWatch], sync: LiveSync
) -> list[Finding]:
    # One stream of each device is checked, because its streams share a clock.
    stamped = {
        watch.stream.agent: watch
        for watch in watches
        if watch.recent and watch.recent[-1].info.device_epoch
        if not watch.stream.description.timecode_rate
    }
    found = []
    for name in sorted({stream.agent for stream in status.streams if stream.last_sample_s}):
        if (agent := monitor.agents.get(name)) and agent.connected:
            watch = stamped.get(name)
            if fault := _of_agent(agent) or (watch and _of_device(watch, agent, sync)):
                message = f"{name}: {fault}"
                found.append(
                    Finding(code="clock", subject=name, severity="warning", message=message)
                )
    return found


def _of_agent(agent: AgentWatch) -> str | None:
    if not agent.probes:
        return "It reports no clock probes, so its samples are dated by wall clocks."
    error_ns = min(probe.round_trip_ns for probe in list(agent.probes)[-3:]) / 2
    if error_ns > _WORST_ERROR_NS:
        return f"Its clock is known only to {error_ns / 1e6:.0f} ms. Connect its PC by cable."
    return None


def _of_device(watch: StreamWatch, agent: AgentWatch, sync: LiveSync) -> str | None:
    segments, batches = sync.placed(watch).clock_segments, [each.info for each in watch.recent]
    if (
        not (segments and agent.probe)
        or batches[-1].last_host_ns - batches[0].last_host_ns < SECOND_NS
    ):
        return None
    if all(segment.method == "arrival" for segment in segments):
        return (
            "The device stamps its samples, but does not answer clock probes on the same clock. "
            "They are dated by arrival, which includes its latency."
        )
    segment = segments[-1]
    own = [batch for batch in batches if batch.sequence >= segment.bookmarks[0][1]]
    stamps_ns = segment.map(
        [b.last_frame if segment.by == "frame" else b.last_device_ns for b in own]
    )
    arrivals_ns = [batch.last_host_ns + agent.probe.offset_ns for batch in own]
    delivery_ns = (arrivals_ns - stamps_ns).min() - segment.latency_ns
    if segment.method == "device_clock" and delivery_ns > _LONGEST_DELIVERY_NS:
        return (
            f"By their stamps, its samples all take {delivery_ns / 1e6:.0f} ms or more to arrive. "
            "If they do not, the device stamps them on another clock than it answers probes on."
        )
    return None
