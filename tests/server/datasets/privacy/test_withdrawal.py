"""Withdrawing a participant from a real hub."""

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from deixis import codec
from deixis.errors import NotFoundError
from deixis_server.datasets.privacy import erasure
from deixis_server.storage import schema, transcripts
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.bench import Bench, Counter
from tests.support.commands import deixis_in_process
from tests.support.processes import TOKEN, deixis, until
from tests.tiers import sqlite_first

SAID = "my name is Zebulon"
LEAVER = "P/1 <b>"


def people(*pseudonyms):
    roles = ("main", "interlocutor")
    return [{"pseudonym": p, "role": role} for p, role in zip(pseudonyms, roles, strict=False)]


def three_takes(database):
    """The second, of 10 s, is the leaver's. It begins a second after the first has ended."""
    bench = Bench(database)
    bench.add_agent()
    bench.run(1)
    ids = []
    for who, length_s, pause_s in ((["P2"], 3, 1), (["P2", LEAVER], 10, 8), (["P3"], 3, 3)):
        if LEAVER in who:
            own = Counter()
            own.description = own.description.model_copy(update={"name": "Zebulon"})
            guest = bench.add_agent("guest", own)
        ids.append(bench.start(participants=people(*who)))
        bench.run(length_s)
        bench.stop(ids[-1])
        bench.run(pause_s)
        if LEAVER in who:
            guest.step(bench.true_ns, bench.true_ns, closing=True)
            guest.kill()
            bench.run(1)
    with database.write() as tx:
        said = Revision(0, 1, "speech", "main", SAID, "model", "m")
        transcripts.add_utterance(
            tx, StoredUtterance("c", AudioSource(ids[1], "s", "r", 0), "r", (said,))
        )
    return bench, ids


def stored_values(database, stream):
    with database.read() as tx:
        rows = tx.execute(schema.batches.select().filter_by(stream_id=stream.id)).all()
    stored = ((r.payload, r.encoding, r.sample_count, r.row_count) for r in rows if r.sample_count)
    decoded = (codec.decode(stream.description, *each) for each in stored)
    return {value for each in decoded for value in each.arrays["values"].tolist()}


@sqlite_first
def test_their_sessions_go_whole_and_the_neighbours_stay_whole(database, start_hub):
    bench, (before, theirs, after) = three_takes(database)
    kept = {each: bench.read(each) for each in (before, after)}
    lost, stream = bench.values(theirs), bench.stream(theirs, "a/counter")
    hub = start_hub(database.url)
    data, run = hub.folder / "data", lambda *words: deixis("participants", *words, "--hub", hub.url)
    assert run("consent", LEAVER, "P2", "p01 b", "--new", "--no-audio").returncode == 0
    export = hub.http.post(f"/sessions/{theirs}/exports", json={"format": "zip"}).json()["id"]
    with database.write() as tx:
        for name, sessions in (("with them", [theirs]), ("without", [after])):
            row = {"name": name, "build_id": name, "session_ids": sessions, "participants": []}
            tx.execute(schema.releases.insert().values(**row, content={}, erased=False))
    for cached in ("replies/ab/c.json", "cache/clips/a.wav", "builds/with them/r.zip"):
        (data / cached).parent.mkdir(parents=True)
        (data / cached).write_text(SAID)

    refused = run("withdraw", LEAVER, "--confirm", "P2")
    assert refused.returncode
    assert "Nothing was erased" in refused.stderr
    path = "/participants/P%2F1%20%3Cb%3E/withdraw"
    assert hub.http.post(path, json={"sessions": []}).status_code == 422
    assert hub.get("/sessions")["total"] == 3

    done = run("withdraw", LEAVER, "--confirm", LEAVER)
    assert done.returncode == 0, done.stderr
    assert "take 2, with P2" in done.stdout
    assert [line.split(" stays")[0] for line in done.stdout.splitlines() if " stays" in line] == [
        "p01 b"
    ]
    assert done.stdout.endswith("Recall all copies of these releases: with them.\n")
    assert [p["pseudonym"] for p in hub.get("/participants")] == ["P2", "P3", "p01 b"]
    for gone in (f"/sessions/{theirs}", f"/builds/{export}"):
        assert hub.http.get(gone).status_code == 404
    # Also where the first take's margin reached a second into theirs.
    assert stored_values(database, stream).isdisjoint(lost)
    with database.read() as tx:
        erased = [row.name for row in tx.execute(schema.releases.select()) if row.erased]
    assert erased == ["with them"]
    # A layout that is made anew has fewer batches before Start to fit its clocks to.
    for moved_ns in (0, 1000):
        for session_id, arrays in kept.items():
            for name, values in bench.read(session_id).items():
                within = moved_ns * (name == "time_ns")
                np.testing.assert_allclose(values, arrays[name], rtol=0, atol=within)
            assert bench.gaps(session_id) == []
        with database.write() as tx:
            tx.execute(schema.layouts.delete())
    files = [each for each in data.rglob("*") if each.is_file()]
    files += [] if database.is_postgres else database.folder().glob("deixis.sqlite*")
    assert [each for each in files if SAID.encode() in each.read_bytes()] == []

    # The hub records on.
    assert hub.http.post(f"/sessions/{hub.record()}/stop").is_success


def test_the_people_page_records_consent_and_withdraws_but_never_while_recording(
    sqlite, start_hub, page
):
    _, (_, theirs, _) = three_takes(sqlite)
    hub = start_hub(sqlite.url)
    page.goto(f"{hub.url}/people?token={TOKEN}")
    page.get_by_label("Consent of P2").select_option("Release, without audio")
    page.get_by_label("Note on P2").fill("Form 3")
    page.keyboard.press("Tab")
    wanted = {"release": True, "audio": False, "note": "Form 3"}
    until(lambda: hub.get("/participants")[1]["consent"] == wanted)

    def withdraw():
        page.locator("tr", has_text=LEAVER).get_by_role("button").click()
        expect(page.locator("dialog li")).to_have_text(["take, take 2, with P2", "Their consent"])
        expect(page.get_by_role("button", name="Erase for good")).to_be_disabled()
        page.get_by_label("Type the pseudonym").fill(LEAVER)
        page.keyboard.press("Enter")

    running = hub.record("running")
    withdraw()
    expect(page.locator("#news")).to_contain_text("running is being recorded")
    assert hub.get(f"/sessions/{theirs}")["streams"]
    hub.http.post(f"/sessions/{running}/stop")
    withdraw()
    expect(page.locator("#news")).to_have_text(f"{LEAVER} is erased on the hub.")
    expect(page.locator("#people td:first-child")).to_have_text(["P2", "P3"])


def test_a_guest_without_a_role_is_found_by_what_they_said_and_a_role_is_nobody(sqlite):
    """Else their refusal would be deleted, and their speech stay to be released."""
    _, (first, *_) = three_takes(sqlite)
    with sqlite.write() as tx:
        said = Revision(0, 1, "speech", "guest", "hello", "model", "m")
        transcripts.add_utterance(
            tx, StoredUtterance("g", AudioSource(first, "s", "r", 0), "r", (said,))
        )
    assert [each.id for each in erasure.preview(sqlite, "guest").sessions] == [first]
    with pytest.raises(NotFoundError, match="Nobody is called 'main'"):
        erasure.preview(sqlite, "main")


def test_only_saying_so_lifts_a_refusal_and_a_slip_records_nothing(sqlite, start_hub):
    three_takes(sqlite)
    hub = start_hub(sqlite.url)

    def consent(*words):
        done = deixis_in_process("participants", "consent", *words, "--hub", hub.url)
        return (done.stdout or done.stderr).strip()

    assert consent("P2", "--no-release", "--no-audio") == "P2: not to be released"
    assert consent("P2", "--note", "phoned") == "P2: not to be released"
    assert consent("P2", "--release").endswith("without audio (was: not to be released)")
    assert "Did you mean 'P2'?" in consent("P3", "p02", "--no-release")
    given = {p["pseudonym"]: p["consent"] for p in hub.get("/participants") if p["consent"]}
    assert given == {"P2": {"release": True, "audio": False, "note": "phoned"}}


@pytest.mark.long
def test_an_import_without_participants_is_pointed_out_until_it_has_them(
    sqlite, start_hub, tmp_path
):
    three_takes(sqlite)
    hub = start_hub(sqlite.url)
    soundfile.write(copy := tmp_path / "copy.wav", np.zeros(16_000), 16_000)
    assert "no withdrawal finds it" in deixis_in_process("import", copy, "--hub", hub.url).stderr
    assert hub.get("/participants/P3/withdrawal")["unnamed"] == ["copy, take 1"]
    assert deixis_in_process("import", copy, "--main", "P3", "--hub", hub.url).returncode == 0
    shown = hub.get("/participants/P3/withdrawal")
    assert (sorted(s["name"] for s in shown["sessions"]), shown["unnamed"]) == (
        ["copy", "take"],
        [],
    )
