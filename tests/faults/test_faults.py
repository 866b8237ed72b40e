"""Short faults in a real lab. `ops/chaos` mixes the same ones at full length."""

import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import pytest

from tests.faults import chaos, faults, laptop
from tests.faults.audit import audit
from tests.support.processes import until
from tests.tiers import long

pytestmark = pytest.mark.timeout(400)
# Faults in which the database matters are always tried on one, and with --long on both.
first_on_sqlite = pytest.mark.parametrize("store", ["sqlite", long("postgres")])
first_on_postgres = pytest.mark.parametrize("store", ["postgres", long("sqlite")])


def gaps_after(lab, *each_fault, hold_s=0):
    """One take through all of these faults."""
    lab.record()
    for fault in each_fault:
        with fault:
            time.sleep(hold_s)
    lab.stop()
    return dict(+audit(lab).gaps)


def test_the_hub_and_then_postgres_killed_lose_nothing_though_commits_were_set_lazy(open_lab):
    lab = open_lab("postgres")
    lab.postgres.run("ALTER SYSTEM SET synchronous_commit = off")
    lab.postgres.run("ALTER SYSTEM SET wal_writer_delay = '10s'")
    lab.postgres.run("SELECT pg_reload_conf()")
    each = faults.kill_hub(lab), faults.kill_database(lab), faults.start_hub_twice(lab)
    assert gaps_after(lab, *each, hold_s=1) == {}
    codes = {each["code"] for each in lab.get(f"/sessions/{lab.takes[0].id}")["findings"]}
    assert codes & {"hub_outage", "agent_offline", "no_samples"} == {"hub_outage"}


@first_on_sqlite
def test_a_hub_or_a_worker_killed_during_start_and_stop_leaves_a_whole_take(open_lab, store):
    lab = open_lab(store)
    for kill in (faults.kill_hub, faults.kill_worker):
        for button in ("record", "stop"):
            faults.press_during(lab, button, kill(lab), 0.5, lead_s=0.03)
    assert not +audit(lab).gaps


@pytest.mark.long
def test_start_and_stop_hold_though_the_database_is_dead_and_the_hub_then_dies_too(open_lab):
    lab = open_lab("postgres")
    for press, is_recording in ((lab.press_record, True), (lab.press_stop, False)):
        with faults.kill_database(lab):
            pressed = press()
            lab.await_heard(pressed)
            time.sleep(3)  # Beyond the margin, so that a lost Start would lose samples.
            lab.hub.kill()
            lab.postgres.start()
            lab.start_hub()
        assert bool(until(lab.rig)["recording"]) == is_recording  # With no second press.
        lab.see_it_record() if is_recording else lab.see_it_stop()
    assert not +audit(lab).gaps


def test_agents_killed_during_start_and_stop_lack_only_their_downtime(open_lab):
    lab = open_lab("sqlite")
    faults.press_during(lab, "record", faults.kill_agent(lab, "natnet"), 1, lead_s=0)
    time.sleep(0.5)
    faults.press_during(lab, "stop", faults.kill_agent(lab, "audio"), 0)
    assert sum(audit(lab).gaps.values()) == 2


@first_on_postgres
def test_a_stalled_or_broken_writer_turns_every_tile_red_and_two_operators_start_one_take(
    open_lab, store
):
    lab = open_lab(store)
    faults.record_twice_at_once(lab)
    for fault in (faults.stall_commits, faults.break_writer):
        with fault(lab):
            pass
    stall = faults.freeze_database if lab.postgres else faults.stall_commits
    faults.press_during(lab, "stop", stall(lab), 2)
    assert not +audit(lab).gaps


def test_a_network_cut_across_start_loses_nothing_and_a_full_spool_says_what_it_shed(open_lab):
    lab = open_lab("postgres")
    faults.press_during(lab, "record", faults.cut_network(lab, "audio"), 3)
    with faults.fill_spool(lab):
        pass
    faults.press_during(lab, "stop", faults.hold_readers(lab), 0)
    assert +audit(lab).gaps == {"spool_full": 1, "agent_restart": 2}


@first_on_sqlite
def test_full_disks_raise_alarms_and_lose_nothing(open_lab, store):
    lab = open_lab(store, small_disks=True)
    each = [faults.fill_hub_disk(lab)] + [faults.fill_agent_disk(lab)] * (store == "sqlite")
    assert gaps_after(lab, *each, hold_s=1) == {}


@pytest.mark.long
def test_record_pressed_on_a_full_disk_holds_though_the_hub_then_dies(open_lab):
    lab = open_lab("sqlite", small_disks=True)
    lab.hub.disk.fill()
    lab.await_alarm("not_stored", meanwhile=lab.hub.disk.keep_full)
    lab.await_heard(lab.press_record())
    time.sleep(3)
    lab.hub.kill()
    lab.hub.disk.make_room()
    lab.start_hub()
    assert until(lab.rig)["recording"]
    lab.see_it_record()
    lab.await_well()
    lab.stop()
    assert not +audit(lab).gaps


def test_a_torn_spool_costs_only_its_damaged_records(open_lab):
    lab = open_lab("sqlite")
    assert gaps_after(lab, faults.tear_spool(lab)) == {"undelivered": 1, "agent_restart": 1}


def test_sleeping_pcs_leave_times_true_and_a_gap_only_for_an_agent(open_lab):
    lab = open_lab("sqlite", forks=False)
    each = faults.sleep_agent(lab, "natnet"), faults.sleep_agent(lab, "audio")
    assert gaps_after(lab, *each, faults.sleep_hub(lab)) == {"clock_break": 2}


@pytest.mark.long
def test_an_agent_or_a_hub_started_twice_doubles_no_sample(open_lab):
    lab = open_lab("sqlite")
    each = faults.start_agent_twice(lab), faults.start_hub_twice(lab)
    assert gaps_after(lab, *each, hold_s=1) == {}


def test_a_seed_gives_one_mix_which_has_every_fault_and_never_presses_a_button_twice():
    steps = chaos.mix(list(chaos.KINDS), 7, 100)
    assert steps == chaos.mix(list(chaos.KINDS), 7, 100) != chaos.mix(list(chaos.KINDS), 8, 100)
    assert {step.name for step in steps[: len(chaos.KINDS)]} == set(chaos.KINDS)
    for before, step in pairwise(steps):
        assert step.button in (None, "record" if before.button == "stop" else "stop")


def test_a_short_mix_passes_and_the_audit_finds_a_batch_that_is_taken_away(open_lab):
    lab = open_lab("sqlite")
    step = chaos.Step("kill_hub", None, 1, "stop", backdrop="cut_network")
    assert chaos.run(lab, [step]).samples > laptop.RATE_HZ
    with closing(sqlite3.connect(lab.hub.folder / "deixis.sqlite")) as database, database:
        database.execute("DELETE FROM batches WHERE sequence % 10 = 0")
    with pytest.raises(AssertionError, match="in take 1"):
        audit(lab)
