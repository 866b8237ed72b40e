"""The capture rules of docs/design-rules.md. Rules 4 and 8 are also in test_spool."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from deixis import wire
from deixis.errors import ConflictError, UnavailableError
from deixis.rig import Rig
from deixis_server.storage import schema
from deixis_server.storage.database import Database
from tests.support.bench import STEP_NS, Bench, Counter


def stored_frames(bench):
    query = sa.select(schema.batches.c.last_frame, schema.batches.c.sample_count)
    with bench.database.read() as tx:
        return sorted(
            n for last, count in tx.execute(query) for n in range(last + 1 - count, last + 1)
        )


def test_1_resending_stores_nothing_twice(bench):
    agent = bench.add_agent()
    bench.run(3)
    session = bench.start()
    for _ in range(3):
        bench.committing = False
        bench.run(1)
        agent.disconnect()  # The hub stores the ticks, and its acks are lost.
        bench.committing = True
        bench.writer.cycle()
        assert len(agent.backlog) >= 10
    bench.finish(session)
    assert bench.values(session) == list(range(300, 600))
    assert len(stored_frames(bench)) == len(set(stored_frames(bench)))


def test_1_a_restarted_agent_counts_from_zero_again_and_loses_only_its_downtime(bench):
    agent = bench.add_agent()
    session = bench.start()
    bench.run(2)
    agent.kill()
    bench.run(1)
    agent.restart()
    bench.run(2)
    bench.finish(session)
    assert bench.values(session) == [*range(200), *range(300, 500)]
    assert bench.gaps(session) == [(2, 3, "agent_restart")]


def test_2_no_ack_and_no_answer_comes_before_the_commit(bench, monkeypatch):
    agent = bench.add_agent()
    bench.run(3)
    bench.committing = False
    answer, acks = bench.submit_start(), len(agent.acks)
    bench.run(1)

    def refuse():
        raise UnavailableError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(bench.database, "write", refuse)
        with pytest.raises(UnavailableError):
            bench.writer.cycle()
    assert (answer.done(), len(agent.acks)) == (False, acks)
    bench.committing = True
    bench.run(1)
    assert not agent.backlog
    bench.finish(answer.result(0).id)
    assert bench.values(answer.result(0).id) == list(range(300, 500))


def test_2_nothing_is_dropped_while_a_start_waits_for_its_commit(bench):
    bench.add_agent()
    bench.run(5)
    bench.committing = False
    answer = bench.submit_start()
    bench.run(60)
    assert "Nothing is being stored" in bench.health.status().alarms[0]
    bench.committing = True
    bench.run(1)
    bench.finish(answer.result(0).id)
    assert bench.values(answer.result(0).id) == list(range(500, 6600))


def test_2_a_restarted_hub_knows_its_sessions_before_it_drops(bench):
    agent = bench.add_agent()
    bench.run(3)
    agent.cut_off()
    bench.run(10)
    session = bench.start()
    bench.run(2)
    bench.stop(session)
    bench.kill_hub()
    bench.run(100)
    bench.start_hub()
    agent.reachable = True
    bench.run(1)
    assert bench.open(session).session.state == "complete"
    assert bench.values(session) == list(range(1300, 1500))


def test_2_acks_never_pass_a_tick_that_is_still_held(bench):
    agent = bench.add_agent()
    bench.run(5)
    assert [ack.sequence for ack in agent.acks] == list(range(len(agent.acks)))
    assert [tick.header.sequence for tick, _ in agent.backlog] == list(range(len(agent.acks), 50))


def test_2_a_refused_batch_is_acknowledged_once_its_gap_is_stored(bench):
    agent = bench.add_agent()
    bench.run(3)
    session = bench.start()
    agent.cut_off()
    bench.run(1)
    tick = agent.backlog[-5][0]
    agent.backlog[-5][0] = replace(tick, payloads=(bytes(len(tick.payloads[0])),))
    agent.reachable = True
    bench.run(1)
    assert not agent.backlog
    assert "refused a batch of a/counter" in bench.health.status().alarms[0]
    bench.finish(session)
    assert bench.gaps(session) == [(0.5, 0.6, "refused")]
    assert bench.values(session) == [*range(300, 350), *range(360, 500)]


def test_3_only_what_is_old_and_outside_every_margin_is_dropped(bench):
    agent = bench.add_agent()
    bench.run(10)
    assert stored_frames(bench) == []
    assert 20 <= len(agent.backlog) <= 21
    session = bench.start()
    bench.run(1)
    bench.stop(session)
    bench.run(10)
    stored = stored_frames(bench)
    assert set(range(800, 1300)) <= set(stored) <= set(range(780, 1320))


def test_3_device_times_have_no_say_in_dropping(bench):
    agent = bench.add_agent()
    agent.machine.wall_error_ns = -86_400 * 10**9
    agent.device.renumber = -(10**7)
    bench.run(3)
    session = bench.start()
    bench.run(1)
    bench.finish(session)
    assert bench.values(session) == list(range(300, 400))


def test_3_a_start_while_the_agent_is_cut_off_loses_nothing(bench):
    agent = bench.add_agent(ppm=200)
    bench.run(40)
    agent.cut_off()
    bench.run(20)
    session = bench.start()
    bench.run(3)
    bench.stop(session)
    bench.run(120)
    assert bench.summary(session).awaiting == ["a"]
    agent.reachable = True
    bench.run(0.1)
    assert (bench.values(session), bench.gaps(session)) == (list(range(6000, 6300)), [])


def test_3_an_epoch_without_probes_is_stored_placed_by_wall_time_and_flagged(bench):
    agent = bench.add_agent()
    agent.machine.wall_error_ns = 3600 * 10**9
    agent.cut_off()
    bench.run(10)
    session = bench.start()
    bench.run(1)
    bench.stop(session)
    bench.run(10)
    agent.restart()
    agent.reachable = True
    bench.run(1)
    assert stored_frames(bench) == list(range(2100))
    assert bench.values(session) == list(range(1000, 1100))
    placement = bench.summary(session).streams[0].placement
    assert (placement.method, placement.error_ns) == ("wall_time", None)


def test_4_a_database_keeps_its_id_and_another_has_its_own(database, database_url, tmp_path):
    with (
        closing(Database(database_url)) as same,
        closing(Database(f"sqlite:///{tmp_path}/b")) as other,
    ):
        assert same.id == database.id != other.id


def test_5_one_session_records_at_a_time_and_draining_blocks_nothing(bench):
    bench.add_agent()
    bench.run(3)
    first = bench.start()
    with pytest.raises(ConflictError, match="being recorded"):
        bench.start()
    bench.run(1)
    assert bench.stop(first).state == "draining"
    second = bench.start()
    bench.run(1)
    assert bench.finish(second).session.take == 2
    # They meet inside one batch, and each has its own side of it.
    assert (bench.values(first), bench.values(second)) == (
        list(range(300, 400)),
        list(range(400, 500)),
    )
    assert len(stored_frames(bench)) == len(set(stored_frames(bench)))


def test_5_a_window_includes_its_start_and_excludes_its_end(bench):
    bench.add_agent()
    bench.run(3)
    session = bench.start()
    bench.run(8)
    bench.finish(session)
    times_ns = bench.read(session)["time_ns"].tolist()
    for first, end in ((0, 1), (159, 161), (10, 799), (320, 320)):
        window = bench.read(session, "a/counter", times_ns[first], times_ns[end])
        assert list(window.get("values", [])) == list(range(300 + first, 300 + end))


def test_5_a_hub_serves_one_rig_and_one_agent_of_a_name(database):
    bench = Bench(database, Rig(agents={"a": {"streams": [{"name": "counter"}, {"name": "gaze"}]}}))
    bench.add_agent()
    bench.run(1)
    status = bench.health.status()
    assert [(s.name, s.state) for s in status.streams] == [
        ("a/counter", "live"),
        ("a/gaze", "missing"),
    ]
    assert status.alarms == ["a: No samples from gaze. Check the device."]
    for name, cause in (("b", "no agent b, only a"), ("a", "already connected")):
        with pytest.raises(ConflictError, match=cause):
            bench.receiver.admit(
                wire.Hello(protocol=1, agent=name, run="f" * 8).model_dump_json(), print
            )


def test_6_a_silent_stream_sends_empty_batches_so_its_session_completes_with_a_gap(bench):
    agent = bench.add_agent()
    agent.collector.open_json("keys", "keys")
    bench.run(3)
    session = bench.start()
    bench.run(1)
    agent.device.silent = True
    bench.run(2)
    states = {stream.name: stream.state for stream in bench.health.status().streams}
    assert states == {"a/counter": "silent", "a/keys": "live"}
    assert bench.finish(session).session.state == "complete"
    assert bench.gaps(session) == [(1, 3, "device_silent")]
    assert bench.gaps(session, "a/keys") == []


def test_6_agents_are_awaited_only_if_seen_in_the_minute_before_start(bench):
    long_gone, just_gone, left = (bench.add_agent(name) for name in ("long", "just", "left"))
    bench.run(1)
    long_gone.kill()
    bench.run(61, steps_per_commit=10)
    just_gone.kill()
    left.step(bench.true_ns, bench.true_ns, closing=True)
    left.kill()
    bench.run(10)
    session = bench.start()
    bench.run(1)
    bench.finish(session)
    summary = bench.summary(session)
    assert (summary.state, summary.awaiting) == ("draining", ["just"])
    assert [stream.name for stream in summary.streams] == ["just/counter"]


def test_6_a_session_closed_without_an_agent_is_filled_when_its_data_comes(bench):
    agent = bench.add_agent()
    bench.run(3)
    session = bench.start()
    bench.run(1)
    agent.cut_off()
    bench.run(2)
    assert bench.finish(session).session.state == "draining"
    assert bench.close(session).state == "complete"
    assert (bench.gaps(session), bench.summary(session).revision) == ([(1, 3, "agent_lost")], 0)
    agent.reachable = True
    bench.run(1)
    assert (bench.gaps(session), bench.summary(session).revision) == ([], 1)
    assert bench.values(session) == list(range(300, 600))


def test_7_each_session_opens_with_the_state_sent_long_before(bench):
    room = bench.add_agent().collector.open_json("room", "room", state=True)
    for name in ("hall", "kitchen"):
        room.add_json(name)
        bench.run(10)
    bench.kill_hub()
    bench.start_hub()
    bench.run(5)
    first = bench.start()
    bench.run(1)
    room.add_json("study")
    bench.run(1)
    bench.finish(first)
    bench.run(10)
    second = bench.start()
    bench.run(1)
    bench.finish(second)
    got = bench.read(first, "a/room")
    assert got["values"].tobytes() == b'"kitchen""study"'
    assert got["time_ns"].tolist() == pytest.approx([0, 1.005e9], abs=1e6)
    assert json.loads(bench.read(second, "a/room")["values"].tobytes()) == "study"
    assert bench.values(second) == list(range(3950, 4050))


def test_a_changed_description_begins_a_new_stream(bench):
    agent = bench.add_agent()
    bench.run(3)
    session = bench.start()
    bench.run(1)
    agent.device.description = Counter().description.model_copy(update={"units": "mm"})
    bench.run(2)
    bench.finish(session)
    found = {
        s.description.units: (s.samples, s.gaps[0].cause) for s in bench.summary(session).streams
    }
    assert found == {"": (100, "ended"), "mm": (200, "not_started")}


def test_a_stream_is_live_only_while_its_samples_arrive_and_are_committed(bench):
    agent = bench.add_agent()

    def state():
        (stream,) = bench.health.status().streams
        assert stream.live == (stream.state == "live")
        return stream.state

    agent.device.silent = True
    bench.run(0.5)
    assert state() == "silent"
    agent.device.silent = False
    bench.start()
    bench.run(2)
    assert (state(), bench.health.status().streams[0].rate_hz) == ("live", pytest.approx(100))
    bench.committing = False
    bench.run(2)
    assert state() == "not_stored"
    bench.committing = True
    agent.device.lost = {bench.true_ns // Counter.PERIOD_NS + 3}
    bench.run(STEP_NS / 1e9)
    assert (state(), bench.health.status().streams[0].gaps) == ("live", 1)
    agent.cut_off()
    assert state() == "offline"


def test_a_session_cut_by_a_power_failure_reads_like_any_other(bench):
    bench.add_agent()
    bench.run(3)
    session = bench.start()
    bench.run(4)
    bench.kill_hub()
    assert bench.values(session) == list(range(300, 700))


def test_a_loss_that_an_agent_reports_is_a_gap_of_its_event_stream(bench):
    agent = bench.add_agent()
    agent.collector.open_json("keys", "keys")
    bench.run(3)
    session = bench.start()
    bench.run(1)
    agent.collector.report_gap(
        "driver_failed", "", agent.machine.counter_at(bench.true_ns - 5 * STEP_NS)
    )
    bench.run(1)
    bench.finish(session)
    assert (bench.gaps(session, "a/keys"), bench.gaps(session)) == ([(0.5, 1, "driver_failed")], [])


def test_a_restart_does_not_take_the_cause_of_a_gap_just_before_it(bench):
    agent = bench.add_agent()
    bench.run(3)
    session = bench.start()
    agent.device.lost = set(range(390, 395))
    bench.run(1)
    since_ns = agent.machine.counter_at(bench.true_ns - STEP_NS)
    agent.collector.report_gap("overflow", "", since_ns)
    bench.run(0.2)
    agent.kill()
    bench.run(1)
    agent.restart()
    bench.run(3)
    bench.finish(session)
    assert [cause for *_, cause in bench.gaps(session)] == ["overflow", "agent_restart"]


def test_6_an_agent_that_greets_before_start_and_first_sends_after_it_is_awaited(bench):
    agent = bench.add_agent()
    hello = wire.Hello(protocol=1, agent="a", run=agent.collector.run)
    agent.link = bench.receiver.admit(hello.model_dump_json(), print)
    session = bench.start()
    bench.run(1)
    assert bench.stop(session).awaiting == {"a"}


def test_an_agent_whose_socket_stays_open_but_silent_is_offline_and_its_device_not_blamed(bench):
    agent = bench.add_agent()
    bench.run(3)
    agent.reachable = False
    bench.run(1.6)
    status = bench.health.status()
    assert [(f.code, f.subject) for f in status.findings] == [("agent_offline", "a")]
    assert [stream.state for stream in status.streams] == ["offline"]
    bench.run(2)
    bench.receiver.receive(agent.link, wire.Ping().model_dump_json())
    assert "still sending what it kept" in bench.health.status().alarms[0]
    agent.reachable = True
    bench.run(0.1)
    assert bench.health.status().alarms == []
