"""Deleting a take: its neighbours stay whole, and its disk comes back."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest
from playwright.sync_api import expect

import deixis
from deixis.clocks import SECOND_NS
from deixis.errors import NotFoundError
from deixis.streams import StreamDescription
from deixis_agents.simulators.motive import SimulatedMotive
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage import schema, vacuum
from deixis_server.storage.database import Database
from tests.support import erasing
from tests.support.bench import Bench, Playback
from tests.support.commands import deixis_in_process
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, running, stream_of, until
from tests.support.shared_data import real
from tests.tiers import sqlite_first

RATE_HZ = 16_000
SOUND = "card/microphones"


class Teller:
    """Each second it tells a state and an event, which hold that second's number."""

    def emit(self, agent, since_ns, until_ns):
        for timing in ("state", "events"):
            kind = {"name": timing, "kind": "text", "timing": timing, "ragged": True}
            stream = agent.collector.open(StreamDescription(**kind, dtype="uint8"))
            if until_ns % SECOND_NS == SECOND_NS // 2:
                told = np.frombuffer(b"%d" % (until_ns // SECOND_NS), np.uint8)
                host_ns = agent.machine.counter_at(since_ns)
                stream.add(told, frame=until_ns // SECOND_NS, host_ns=host_ns)


def back_to_back(database, middle_s=16, channels=1):
    """Three takes with no pause, from second 1 on. The noise is never zero, and does not pack."""
    bench = Bench(database)
    noise = np.random.default_rng(1).integers(1, 2**15, ((middle_s + 12) * RATE_HZ, channels))
    bench.add_agent()
    bench.add_agent("card", Playback(noise.astype(np.int16), RATE_HZ, (None,) * channels))
    bench.add_agent("teller", Teller())
    bench.run(1)
    ids = []
    for pseudonym, length_s in (("P1", 3), ("P2", middle_s), ("P3", 3)):
        ids.append(bench.start(participants=[{"pseudonym": pseudonym, "role": "main"}]))
        bench.run(length_s, steps_per_commit=10)
        bench.stop(ids[-1])
    bench.run(3, steps_per_commit=10)
    return bench, ids


def everything(bench, session_id, folder):
    """Its zip, from a layout that is made anew."""
    with bench.database.write() as tx:
        tx.execute(schema.layouts.delete())
    content = b"".join(archive(Session(Recordings(bench.database).open(session_id)), folder))
    with zipfile.ZipFile(io.BytesIO(content)) as opened:
        # The others tell how far back a state was first stored.
        listed = set(opened.namelist()) - {"restore/session.json.gz", "manifest.json"}
        return {name: opened.read(name) for name in listed}


def outside_s(recording, name):
    """When the stored samples lie that are outside the session, and still say something."""
    (stream,) = [s for s in recording.timeline.streams if s.description.name == name]
    found = []
    for block in recording.read_around(stream, -(2**60), 2**60):
        time_ns, values = block.per_sample["time_ns"], block.per_row["values"]
        counts = block.per_sample.get("counts")
        telling = values.reshape(len(time_ns), -1).any(axis=1) if counts is None else counts > 0
        outside = (time_ns < 0) | (time_ns >= recording.timeline.duration_ns)
        found += (time_ns[telling & outside] / SECOND_NS).tolist()
    return found


@pytest.mark.parametrize("is_withdrawal", [False, True])
def test_neighbours_stay_whole_and_keep_nothing_of_its_sound(database, tmp_path, is_withdrawal):
    bench, (first, middle, last) = back_to_back(database)
    kept = {each: everything(bench, each, tmp_path) for each in (first, last)}
    resampled = bench.select(last, SOUND, rate_hz=Fraction(48_000))["values"]
    assert max(outside_s(bench.open(first), SOUND)) > 4
    if is_withdrawal:
        erasing.withdraw(database, "P2", tmp_path)
    else:
        erasing.delete(database, middle, tmp_path)

    assert {each: everything(bench, each, tmp_path) for each in kept} == kept
    np.testing.assert_array_equal(
        bench.select(last, SOUND, rate_hz=Fraction(48_000))["values"], resampled
    )
    before, after = bench.open(first), bench.open(last)
    assert 3 < max(outside_s(before, SOUND)) < 3.06
    assert -0.06 < min(outside_s(after, SOUND)) < 0
    assert [at for at in outside_s(before, "teller/events") if at > 0] == []
    assert [at for at in outside_s(after, "teller/events") if at < 0] == []
    assert (max(outside_s(before, "a/counter")) < 3.3) == is_withdrawal
    with pytest.raises(NotFoundError):
        bench.open(middle)


def test_a_damaged_batch_in_a_neighbours_margin_loses_its_sound_too(sqlite, tmp_path):
    bench, (first, middle, _) = back_to_back(sqlite, middle_s=3)
    sound, own = bench.values(first, SOUND), schema.batches.c
    of_sound = own.stream_id == bench.stream(first, SOUND).id
    with sqlite.write() as tx:
        for at_s, damage in ((5, {}), (5.5, {"header_crc": 0})):
            holds = (at_s * RATE_HZ - own.last_frame).between(1 - own.sample_count, 0)
            planted = schema.batches.update().where(of_sound, holds)
            assert tx.execute(planted.values(payload=b"Dulcinea", **damage)).rowcount == 1
    erasing.delete(sqlite, middle, tmp_path)
    assert erasing.traces(["Dulcinea"], sqlite) == []
    assert bench.values(first, SOUND) == sound


def test_states_go_unless_another_take_opens_with_them(sqlite, tmp_path):
    bench, (_, middle, last) = back_to_back(sqlite, middle_s=20)
    stream_id, told = bench.stream(last, "teller/state").id, bench.values(last, "teller/state")
    erasing.delete(sqlite, middle, tmp_path)
    query = schema.batches.select().filter_by(stream_id=stream_id, sample_count=1)
    with sqlite.read() as tx:
        assert {row.last_frame for row in tx.execute(query)}.isdisjoint(range(7, 17))
    assert bench.values(last, "teller/state") == told


def test_a_zip_holds_nothing_from_outside_its_take_and_a_deleted_take_comes_back(sqlite, tmp_path):
    bench, (_, middle, _) = back_to_back(sqlite, middle_s=3)
    recordings, path = Recordings(sqlite), tmp_path / "take.zip"
    path.write_bytes(b"".join(archive(Session(recordings.open(middle)), tmp_path)))
    read = {name: bench.values(middle, name) for name in (SOUND, "a/counter", "teller/state")}
    erasing.delete(sqlite, middle, tmp_path)
    restore(sqlite, path, erasing.quietly)
    back = recordings.open(middle)  # Which still remembers the layout of the deleted one.
    assert {name: bench.values(middle, name) for name in read} == read
    assert back.timeline == bench.open(middle).timeline
    assert [outside_s(back, name) for name in (SOUND, "a/counter", "teller/events")] == [[]] * 3
    assert len(outside_s(back, "teller/state")) == 1


@sqlite_first
def test_it_is_deleted_while_another_records_and_the_disk_comes_back(database, start_hub):
    bench, (first, middle, _) = back_to_back(database, middle_s=40, channels=16)
    database.empty_log(60)
    kept, before = bench.values(first, SOUND), erasing.size_bytes(database)
    hub = start_hub(database.url)
    with running(SimulatedMotive(stage := NoiseStage())) as motive:
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        # Its batches lie in the margin of the take that follows at once.
        slip = hub.record("slip")
        until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > 0.5)
        hub.http.post(f"/sessions/{slip}/stop").raise_for_status()
        live = hub.record("live")
        assert "being recorded" in hub.http.delete(f"/sessions/{live}").json()["detail"]
        replies = [hub.http.delete(f"/sessions/{each}") for each in (middle, slip)]
        for method in ("GET", "DELETE"):
            assert hub.http.request(method, f"/sessions/{middle}").status_code == 404
        for reply in replies:
            done = deixis.Client(hub.url, TOKEN).wait(reply.raise_for_status().json()["build_id"])
            assert done.result["vacuumed"] is False
        if not database.is_postgres:
            assert erasing.size_bytes(database) < 0.6 * before
        session = hub.finish(live)
    skeleton = stream_of(session, "skeleton")
    got = hub.arrays(session, skeleton)
    frames = got["frame"].tolist()
    assert (skeleton["gaps"], frames) == ([], list(range(frames[0], frames[-1] + 1)))
    assert got["values"].tobytes() == stage.poses(frames).tobytes()
    assert max(got["time_ns"][0], session["duration_ns"] - got["time_ns"][-1]) < SECOND_NS / 100
    until(lambda: erasing.size_bytes(database) < 0.6 * before)
    assert bench.values(first, SOUND) == kept


def test_the_file_of_the_last_release_shrinks_unless_a_take_begins(tmp_path):
    with zipfile.ZipFile(real("stored/6c95194.zip")) as stored:
        stored.extractall(tmp_path)
    data = tmp_path / "data"
    with closing(Database(f"sqlite:///{data}/deixis.sqlite")) as database:
        with database.read() as tx:
            session_id = tx.scalar(schema.sessions.select())
        before = erasing.size_bytes(database)
        (press := data / "press-of-record.json").touch()
        assert erasing.delete(database, session_id, data)["vacuumed"] is False
        press.unlink()
        answers = iter([False] * len(vacuum._WORD_TABLES))
        assert not vacuum.vacuum(database, data, lambda: next(answers, True))
        assert vacuum.vacuum(database, data, lambda: False)
        assert erasing.size_bytes(database) < before / 4
    with closing(sqlite3.connect(data / "deixis.sqlite")) as file:
        assert file.execute("PRAGMA auto_vacuum").fetchone() == (2,)
        assert file.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_the_page_the_command_and_the_client_delete_after_confirmation(sqlite, start_hub, page):
    _, ids = back_to_back(sqlite, middle_s=1)
    hub = start_hub(sqlite.url)

    def left():
        return [each["take"] for each in hub.get("/sessions")["sessions"]]

    def run(*words):
        return deixis_in_process("delete", "take", *words, "--hub", hub.url)

    assert "has the takes 1, 2, 3" in run("--confirm", "take").stderr
    assert "Nothing was erased" in run("--take", 1, "--confirm", "yes").stderr
    assert left() == [3, 2, 1]
    page.goto(f"{hub.url}/?token={TOKEN}")
    page.locator("#sessions tr", has_text="take 2").get_by_role("button", name="Delete…").click()
    expect(page.locator("#deletion li").first).to_have_text("Its samples, of P2")
    expect(page.get_by_role("button", name="Delete for good")).to_be_disabled()
    page.get_by_label("Type its name").fill("take")
    page.keyboard.press("Enter")
    expect(page.locator("#sessions tr")).to_have_count(2)
    expect(page.locator("#deletion")).to_be_hidden()

    done = json.loads(run("--take", 1, "--confirm", "take", "--json").stdout)
    assert ([each["id"] for each in done["sessions"]], left()) == (ids[:1], [3])
    assert deixis.Client(hub.url, TOKEN).session("take").delete() == []
    assert left() == []
