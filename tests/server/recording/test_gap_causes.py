"""How a session reports its gaps, its missing streams, and an outage of the hub."""

import pytest

from deixis.clocks import SECOND_NS
from deixis.rig import Rig
from deixis.streams import StreamDescription
from deixis.wire import Ping
from deixis_server.annotation.progress import list_sessions
from deixis_server.formats.all_streams import contents
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings
from tests.support.bench import Bench, Counter
from tests.support.lab import Card, Generator, Mocap, begin


class Busy(Counter):
    """Beside its counter it has streams that are mostly idle, as Motive's agent has."""

    def emit(self, agent, since_ns, until_ns):
        super().emit(agent, since_ns, until_ns)
        for timing in ("events", "state", "uneven"):
            about = StreamDescription(name=timing, kind="counter", timing=timing, dtype="int64")
            stream = agent.collector.open(about)
            if since_ns == 0:
                stream.add(1, frame=0, host_ns=agent.machine.counter_at(since_ns))


def last_gaps(session):
    return {s.description.name: s.gaps[-1] for s in session.timeline.streams}


@pytest.mark.parametrize("closed", [False, True])
def test_an_agent_that_was_killed_and_is_back_after_stop_will_fill_nothing(sqlite, closed):
    bench, recordings = Bench(sqlite), Recordings(sqlite)
    agent = bench.add_agent(device=Busy())
    session, _ = begin(bench, after_s=3)
    bench.run(2.5)
    agent.kill()
    bench.run(4)
    bench.stop(session)
    bench.run(10)
    if closed:
        bench.close(session)
        before = Session(recordings.open(session))
        assert {gap.cause for gap in last_gaps(before).values()} == {"agent_lost"}
    agent.restart()
    bench.run(3)

    after = Session(recordings.open(session))
    assert (after.details.state, len(last_gaps(after))) == ("complete", 4)
    for name, gap in last_gaps(after).items():
        assert (gap.cause, gap.end_ns) == ("agent_restart", after.timeline.duration_ns), name
        assert gap.start_ns / SECOND_NS == pytest.approx(2.5, abs=1), name
        assert "nothing will fill this" in gap.detail
    assert not closed or after.version != before.version


def test_a_device_that_fell_silent_before_its_agent_was_killed_has_both_causes(sqlite):
    bench = Bench(sqlite)
    agent = bench.add_agent()
    session, _ = begin(bench, after_s=3)
    bench.run(1)
    agent.device.silent = True
    bench.run(4)
    agent.kill()
    bench.run(3)
    bench.stop(session)
    bench.run(3)
    agent.restart()
    bench.run(3)
    killed = pytest.approx(4.5, abs=0.5)  # An idle agent is heard once a second.
    assert bench.gaps(session) == [(1, killed, "device_silent"), (killed, 8, "agent_restart")]


def test_a_take_says_which_required_streams_it_lacks(sqlite):
    streams = [{"name": "counter"}, {"name": "gaze"}, {"name": "face", "required": False}]
    agents = {"a": {"streams": streams}, "b": {"streams": streams[:1]}}
    bench = Bench(sqlite, Rig(agents=agents))
    bench.add_agent("a")
    bench.add_agent("b").device.silent = True
    session_id, _ = begin(bench, after_s=3)
    bench.run(2)
    session = Session(bench.finish(session_id))

    (listed,) = list_sessions(bench.sessions(), 10, 0).sessions
    assert listed.missing == session.summary().missing == ("a/gaze", "b/counter")
    assert [(q.stream, q.kind, q.cause, q.end_ns - q.start_ns) for q in session.quality] == [
        ("a/gaze", "missing", "not_recorded", 2 * SECOND_NS),
        ("b/counter", "missing", "device_silent", 2 * SECOND_NS),
    ]
    told = contents(session, lambda *_: None).events["gaps"]
    assert told[0].values[:2] == ("not_recorded", "a/gaze")


def restart(bench):
    bench.kill_hub()
    bench.run(20)
    bench.start_hub()


def freeze(bench):
    bench.watching = bench.committing = False
    for agent in bench.agents:
        agent.reachable = False
    bench.run(20)
    bench.watching = bench.committing = True


def sleep(bench):
    freeze(bench)
    bench.hub_machine.slept_ns += 20 * SECOND_NS


def watched_take(database):
    streams = {"mocap": "frame_info", "card": "microphones"}
    rig = Rig(agents={agent: {"streams": [{"name": name}]} for agent, name in streams.items()})
    bench, generator = Bench(database, rig), Generator()
    bench.add_agent("mocap", Mocap(generator, posed=False))
    bench.add_agent("card", Card(generator, latency_ms=10))
    bench.run(4)
    bench.watching = True
    session, _ = begin(bench, after_s=2)
    bench.run(6)
    return bench, session


@pytest.mark.parametrize("outage", [restart, freeze, sleep])
def test_an_outage_of_the_hub_is_blamed_on_no_device(sqlite, outage):
    bench, session = watched_take(sqlite)
    outage(bench)
    for agent in bench.agents:
        agent.cut_off()
    for agent in bench.agents:
        bench.run(2)
        agent.reachable = True
    bench.run(5)
    assert bench.findings() == {}
    timeline = bench.finish(session).timeline
    assert not any(stream.gaps for stream in timeline.streams)
    assert [each.code for each in timeline.findings] == ["hub_outage"]
    (finding,) = timeline.findings
    assert 1 <= finding.start_ns / SECOND_NS <= 6.1 < 30 < finding.end_ns / SECOND_NS < 33


def test_agents_that_wait_for_a_stalled_database_are_not_blamed(sqlite):
    bench, session = watched_take(sqlite)
    bench.committing = False
    bench.run(3)
    # With a full window of unacknowledged ticks, they only ping.
    for agent in bench.agents:
        agent.reachable = False
    for _ in range(20):
        bench.run(0.5)
        for agent in bench.agents:
            bench.receiver.receive(agent.link, Ping().model_dump_json())
    bench.committing = True
    bench.run(0.5)
    for agent in bench.agents:
        agent.reachable = True
    bench.run(4)
    found = bench.finish(session).timeline.findings
    assert {each.code for each in found} == {"not_stored", "hub_outage"}


def test_what_truly_fails_during_an_outage_of_the_hub_is_still_named(sqlite):
    bench, _ = watched_take(sqlite)
    mocap, card = bench.agents
    mocap.kill()
    card.device.silent = True
    restart(bench)
    bench.run(7.5)
    codes = set(bench.findings())
    assert {("agent_offline", "mocap"), ("no_samples", "card"), ("no_timecode", "")} <= codes
    assert ("hub_outage", "") not in codes
