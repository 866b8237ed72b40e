"""A researcher's client and commands, against a hub process that holds a simulated take."""

import csv
import hashlib
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from typer.testing import CliRunner

from deixis import Client, DeixisError
from deixis.client import parts
from deixis.client.choosing import find_stream
from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis_server.cli.main import app
from deixis_server.storage import transcripts
from deixis_server.storage.database import Database
from tests.support import demo_take
from tests.support.processes import (
    DEIXIS,
    TOKEN,
    deixis,
    environment,
    free_port,
    until,
)
from tests.support.relay import Relay

ROOT = Path(__file__).parents[2]
ODD = '=1+1 [bold]<b>50%_"é\x1b'
FORMULAS = '=HYPERLINK("x") @sum -ish +1 naïve,'


@pytest.fixture(scope="module")
def lab(tmp_path_factory, start_shared_hub):
    """Three short takes, then one of 10 s in which Motive is silent from 6 to 6.5 s."""
    folder = tmp_path_factory.mktemp("client")
    url = f"sqlite:///{folder}/deixis.sqlite"
    with closing(Database(url)) as database:
        bench = demo_take.demo_bench(database, 20)
        for name in (ODD, "Pilot", "Pilot"):
            short = bench.start(name, room="Kitchen")
            bench.run(0.3)
            bench.stop(short)
        people = [{"pseudonym": "P01", "role": "main"}]
        tour = bench.start("Tour", participants=people)
        for seconds, silent in ((6, False), (0.5, True), (3.5, False)):
            bench.agents[0].device.silent = silent
            bench.run(seconds, steps_per_commit=5)
        demo_take.transcribe(bench.finish(tour))
        with database.write() as tx:
            source = transcripts.of_session(tx, tour)[0].source
            edges = [round((13 + n / 10) * demo_take.RATE_HZ) for n in range(6)]
            demo_take.say(tx, source, "main", FORMULAS, edges)
            edges = [round((11 + n / 3) * demo_take.RATE_HZ) for n in range(5)]
            demo_take.say(tx, source, "main", "See the wooden floor", edges, ("floor",))
        hub = start_shared_hub(folder, url)
        client = Client(hub.url, TOKEN)
        yield SimpleNamespace(
            bench=bench, hub=hub, client=client, folder=folder, tour=client.session(tour)
        )


@pytest.fixture
def relay(lab):
    with closing(Relay(lab.hub.url)) as started:
        yield started


@pytest.fixture
def command(lab, tmp_path, monkeypatch):
    """Runs in this process, in an empty folder. Errors are raised as they are."""
    monkeypatch.chdir(tmp_path)
    settings = {"DEIXIS_HUB": lab.hub.url, "DEIXIS_TOKEN": TOKEN}
    return lambda *words: CliRunner().invoke(app, words, env=settings, catch_exceptions=False)


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_readme_goes_from_a_token_to_a_plot_in_five_lines(lab, tmp_path):
    section = (ROOT / "README.md").read_text().partition("## For researchers")[2]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    assert len([line for line in code.splitlines() if line]) == 5

    drawn = "import json; print(json.dumps([each.get_xydata().tolist() for each in axes.lines]))"
    done = subprocess.run(
        [sys.executable, "-c", code + drawn],
        env=environment(DEIXIS_HUB=lab.hub.url, MPLBACKEND="agg"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    head, right, left = np.array(json.loads(done.stdout))
    assert head[:, 0] == pytest.approx(np.arange(600) / 60)
    assert 1.4 < np.nanmin(head[:, 1]) < 1.8
    assert np.nanmax(left[:, 1]) < np.nanmin(head[:, 1])
    assert np.isnan(right[(right[:, 0] > 6.02) & (right[:, 0] < 6.48), 1]).all()
    with Image.open(tmp_path / "session.png") as picture:
        assert picture.size == (640, 480)


def test_the_manuals_example_runs(lab, tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.DOTALL)[1]
    monkeypatch.setenv("DEIXIS_HUB", f"{lab.hub.url}/?token={TOKEN}")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["gaze"].shape[0] == len(names["window"].time_ns) > 120
    assert names["mask"].shape == names["view"].depth_m.shape
    assert len(read_csv(tmp_path / "words.csv")) == len(lab.tour.words())


def test_agents_load_no_client_and_commands_no_pandas():
    code = """import sys, deixis
print(*{"numpy", "httpx", "pydantic"} & {*sys.modules})
import deixis_agents.runtime.agent
print(*{"deixis.client"} & {*sys.modules})
import deixis.client, deixis_server.cli.main
print(*{"pandas", "matplotlib", "foxglove"} & {*sys.modules})"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []


def test_sessions_are_listed_page_after_page_and_found_by_name(lab, monkeypatch):
    monkeypatch.setattr("deixis.client.hub._PAGE", 3)
    client = lab.client
    listed = [(each.name, each.take) for each in client.sessions()]
    assert listed == [("Tour", 1), ("Pilot", 2), ("Pilot", 1), (ODD, 1)]
    assert [len(client.sessions(limit=limit)) for limit in (1, 3, 4, 9)] == [1, 3, 4, 4]
    assert list(client.sessions(room="kit*", name="p*").to_frame()["take"]) == [2, 1]
    assert [each.id for each in client.sessions(participant="P01")] == [lab.tour.id]
    assert len(client.sessions(since=date(2026, 9, 1), before="2026-10-01")) == 4
    assert client.sessions(since="2026-10-01").to_frame().columns[:3].tolist() == [
        "id",
        "name",
        "take",
    ]
    assert (client.session("Pilot", 1).take, client.session(ODD).room) == (1, "Kitchen")
    assert list(client.sessions()[1:3].to_frame()["take"]) == [2, 1]


def test_the_sign_in_link_will_do_for_hub_and_token(lab):
    client = Client(f"{lab.hub.url}/?token={TOKEN}")
    assert client.sessions(limit=1)[0].id == lab.tour.id
    assert TOKEN not in repr(client)
    assert len(Client(f"{lab.hub.url}/api/v1/", TOKEN).sessions()) == 4


def test_a_stream_is_found_by_who_wore_it_whatever_motive_called_it(lab):
    worn = lab.tour.stream("mocap/skeleton/main").model_copy(update={"name": "m/skeleton/Actor1"})
    misnamed = lab.tour.stream("skeleton/interlocutor").model_copy(
        update={"name": "m/skeleton/main"}
    )
    assert find_stream([misnamed, worn], "skeleton/main", "") is worn
    assert find_stream([misnamed, worn], "m/skeleton/main", "") is misnamed


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda c, s: c.session("Pilot"), BadInputError, "has the takes 1, 2. Say which"),
        (lambda c, s: c.session("Pilot", 3), NotFoundError, "no take 3, only 1, 2"),
        (lambda c, s: c.session("pilot"), NotFoundError, "'pilot'.*'Pilot'"),
        (lambda c, s: c.session("../rig?"), NotFoundError, "'Tour', 'Pilot'"),
        (lambda c, s: c.sessions(since="31/3/26"), BadInputError, "such as 2026-03-31"),
        (lambda c, s: s.read("hands"), NotFoundError, "mocap/skeleton/main, .*derived/main-gaze"),
        (lambda c, s: s.read("skeleton"), BadInputError, "Choose one: mocap/skeleton/interlocutor"),
        (lambda c, s: s.read("lamp", 2, 1), BadInputError, "Swap them"),
        (lambda c, s: s.read("lamp", rate=0), BadInputError, "rate must be"),
        (lambda c, s: s.read("lamp", rate=float("nan")), BadInputError, "rate must be"),
        (lambda c, s: s.read("lamp", "11:00:00:00"), BadInputError, "timecode runs from 10:00"),
        (lambda c, s: s.window("none"), NotFoundError, "no reference 'none'"),
        (lambda c, s: s.window(s.references()[0], rate=1e4), BadInputError, "2000 Hz"),
        (lambda c, s: s.window(s.references()[0], -1), BadInputError, "before_s must"),
        (lambda c, s: s.export("bvh", "a.bvh"), BadInputError, "makes a .zip file"),
        (lambda c, s: Client(c.hub, "wrong é").sessions(), BadInputError, "refused the token"),
        (
            lambda c, s: Client(f"127.0.0.1:{free_port()}", "x").sessions(),
            UnavailableError,
            "No hub",
        ),
    ],
)
def test_a_mistake_is_named_with_what_to_do(lab, mistake, kind, words):
    with pytest.raises(kind, match=words) as raised:
        mistake(lab.client, lab.tour)
    assert "\n" not in str(raised.value)


def test_every_stream_is_read_as_it_is_stored_and_makes_a_frame(lab):
    for stream in lab.tour.streams:
        series = lab.tour.read(stream.name, 1, 2)
        frame = series.to_frame()
        assert frame.columns.is_unique
        assert frame.index.name == "time_s"
        if stream.samples is not None:
            for name, stored in lab.bench.read(lab.tour.id, stream.name, 10**9, 2 * 10**9).items():
                np.testing.assert_array_equal(series[name], stored, strict=True)
        assert lab.tour.read(stream.id, 50, 60).to_frame().columns.equals(frame.columns)


@pytest.mark.parametrize("window", [(), (1, 2), (50, 60)])
def test_all_streams_come_in_one_request_as_each_does_alone(lab, window):
    together = lab.tour.read_all(*window)
    assert together.keys() == {s.name for s in lab.tour.streams if s.samples is not None}
    for name, series in together.items():
        assert series.to_frame().equals(lab.tour.read(name, *window).to_frame())
    with pytest.raises(BadInputError, match="takes no 'rate', only start, end"):
        lab.client.request("GET", f"/sessions/{lab.tour.id}/streams.npz", params={"rate": 60})


@pytest.mark.parametrize("choices", [{}, {"space": "mocap", "bones": "global", "timecode": True}])
def test_a_stream_read_in_parts_is_the_same_as_in_one(lab, monkeypatch, choices):
    names = ["skeleton/main", "labelled_markers"] + ["audio"] * (not choices)
    at_once = {name: lab.tour.read(name, **choices) for name in names}
    monkeypatch.setattr(parts, "_PART_BYTES", 1)
    assert parts.cuts_s(lab.tour.stream("audio"), 10) == list(range(1, 10))
    for name, whole in at_once.items():
        np.testing.assert_equal(lab.tour.read(name, **choices).arrays, whole.arrays)

    body = lab.tour.stream("skeleton/main")
    read = partial(lab.tour.read, body)
    assert len(parts.joined(read, [1, 6, 7], body.samples)) == body.samples
    for outdated in (body.samples - 1, body.samples + 1):
        assert len(lab.tour.read(body.model_copy(update={"samples": outdated}))) == body.samples


def test_tables_of_speech_have_only_their_flat_columns(lab):
    tables = lab.tour.words(), lab.tour.utterances(), lab.tour.references()
    assert [" ".join(table.to_frame().columns) for table in tables] == [
        "word start end speaker participant estimated corrected utterance_id index",
        "id text start end speaker participant kind corrected author_kind author",
        "id phrase start end midpoint speaker category referents multiple state author_kind "
        "author estimated outdated utterance_id text span topic",
    ]
    assert all(len(set(table)) == len(table) > 0 for table in tables)


def test_a_frame_names_its_columns_and_states_its_units(lab):
    body = lab.tour.read("skeleton/main", 5, 7, rate=30000 / 1001, space="mocap", bones="global")
    frame = body.to_frame()
    np.testing.assert_array_equal(frame["Head.y"], body.values[:, 4, 1])
    assert frame.index.to_numpy() == pytest.approx(np.arange(150, 210) * 1001 / 30000, abs=1e-9)
    assert (frame.attrs["units"]["Head.y"], frame.attrs["units"]["Head.qw"]) == ("m", "1")
    assert frame.attrs["coordinate_frame"] == "motive, right-handed, y up"
    assert (frame.attrs["bone_space"], body.description.rate_hz) == ("global", "30000/1001")
    assert not frame.loc[6.05:6.45, "present"].any()
    assert len(body.gaps) == 1
    assert lab.tour.stream("audio").placement.measured_rate_hz == pytest.approx(
        demo_take.RATE_HZ * (1 + 50e-6), rel=2e-5
    )

    assert lab.tour.read("audio", 0, 1).to_frame().columns[:2].tolist() == ["main", "interlocutor"]
    markers = lab.tour.read("labelled_markers", 0, 1)
    assert markers.to_frame().groupby("frame").size().tolist() == markers["counts"].tolist()
    assert json.loads(lab.tour.read("room").to_frame()["json"].iloc[0])["objects"]
    with pytest.warns(UserWarning, match="headset of main was not calibrated"):
        looked_at = {each.target for each in lab.tour.targets(0, 5) if each.by == "gaze"}
    assert looked_at
    assert looked_at <= set(lab.tour.read("main-gaze", 0, 5).to_frame()["target"])


def test_a_stream_is_read_by_timecode(lab):
    series = lab.tour.read("lamp", "10:00:05:00", "10:00:06:00", timecode=True)
    assert series["timecode_label"][[0, -1]].tolist() == ["10:00:05:00", "10:00:05:29"]
    assert len(series) == 120


def test_words_are_paged_windowed_and_the_transcripts_own(lab, monkeypatch):
    monkeypatch.setattr("deixis.client.session._WORDS_A_PAGE", 4)
    segments = lab.hub.get(f"/sessions/{lab.tour.id}/transcript")["segments"]
    spoken = [(w["start"], w["end"], w["word"], s["speaker"]) for s in segments for w in s["words"]]
    words = lab.tour.words()
    assert len(words) > 12
    assert [(w.start, w.end, w.word, w.speaker) for w in words] == sorted(spoken)
    assert lab.tour.words(words[3].start + 0.01, words[5].start + 0.01) == words[3:6]
    assert lab.tour.words(speaker="P01") == [w for w in words if w.speaker == "main"]
    assert [each.text for each in lab.tour.utterances()] == [s["text"] for s in segments]
    with pytest.warns(UserWarning, match="Pilot is not fully transcribed"):
        assert lab.client.session("Pilot", 1).words() == []


def test_long_lists_are_whole_unless_a_page_is_asked_for(lab):
    for route, key in (("transcript", "segments"), ("references", "utterances")):
        path = f"/sessions/{lab.tour.id}/{route}"
        whole, page = lab.hub.get(path)[key], lab.hub.http.get(f"{path}?limit=1&offset=1")
        assert len(whole) > 2
        assert (page.json()[key], page.headers["Deixis-Total"]) == (whole[1:2], str(len(whole)))
    assert lab.hub.get("/sessions?_=1700000000")["total"] == lab.hub.get("/sessions")["total"]
    for wrong in ("sessions?name=%00", f"sessions/{lab.tour.id}/words?from=1"):
        assert lab.hub.http.get(f"/{wrong}").status_code == 422


def test_a_reference_has_its_view_and_its_mask(lab):
    reference = lab.tour.references()[0]
    assert reference.text[slice(*reference.span)] == reference.phrase
    assert (reference.state, lab.tour.references(verified=True)) == ("proposed", [])
    view = lab.tour.view(reference, size=(160, 120))
    assert (view.rgb.shape, view.depth_m.shape) == ((120, 160, 3), (120, 160))
    assert view.facts["time_s"] == pytest.approx(reference.midpoint)
    same = lab.tour.view(reference.midpoint, camera=reference.speaker, size=(160, 120))
    np.testing.assert_array_equal(same.instances, view.instances)
    path = f"/sessions/{lab.tour.id}/references/{reference.id}/mask.png?size=160x120"
    served = np.array(Image.open(io.BytesIO(lab.hub.http.get(path).content))) > 0
    assert served.any()
    np.testing.assert_array_equal(lab.tour.mask(reference, size=(160, 120)), served)


def test_the_window_of_a_reference_has_every_stream_on_one_grid(lab):
    reference = lab.tour.references()[-1]
    window = lab.tour.window(reference.id, 0.5, 0.25, rate=50)
    first, end = np.ceil(np.array([reference.start - 0.5, reference.end + 0.25]) * 50)
    assert window.time_ns.tolist() == [n * 20_000_000 for n in range(int(first), int(end))]
    assert all(np.array_equal(each.time_ns, window.time_ns) for each in window.streams.values())
    assert window.skipped == {}
    names = [*window.streams, *window.audio, *window.events]
    assert sorted(names) == sorted(each.name for each in lab.tour.streams)
    assert set(window.time_ns[1:]) <= set(window.audio["audio/microphones"].time_ns)
    assert reference.phrase in " ".join(w.word for w in window.words if w.speaker == "main")
    frame = window.to_frame()
    assert len(frame) == len(window.time_ns)
    assert frame["unity/gaze", "left.dz"].notna().all()


def test_a_window_says_which_streams_have_no_place_in_mocap(lab):
    reference = lab.tour.references()[0]
    window = lab.tour.window(reference, 0, 0, space="mocap")
    assert "not calibrated" in window.skipped["unity/head"]
    assert "mocap/skeleton/main" in window.streams
    with pytest.raises(ConflictError, match="not calibrated"):
        lab.tour.window(reference, space="mocap", streams=["lamp", "head"])


@pytest.fixture(scope="module")
def build(lab):
    asked = lab.client.request("POST", f"/sessions/{lab.tour.id}/exports", {"format": "xdf"})
    return lab.client.wait(asked["id"])


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.long
@pytest.mark.parametrize("then", ["cut", "no_range"])
def test_a_download_that_is_cut_goes_on_where_it_was(build, relay, tmp_path, then):
    relay.faults, shares = ["cut", then], []
    path = Client(relay.url, TOKEN).download(build.id, tmp_path, lambda at, _: shares.append(at))
    assert relay.ranges[:2] == [None, f"bytes={build.size // 2}-"]
    assert (list(tmp_path.iterdir()), sha256(path)) == ([tmp_path / "Tour-take1.xdf"], build.sha256)
    assert shares[1:] == sorted(shares[1:])
    assert shares[-1] == 1
    assert len(shares) > 3


def test_a_damaged_download_never_takes_the_place_of_a_good_file(build, relay, tmp_path):
    (path := tmp_path / "a[1].xdf").write_text("earlier")
    relay.faults, client = ["flip"], Client(relay.url, TOKEN)
    with pytest.raises(DeixisError, match="wrong SHA-256"):
        client.download(build.id, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")

    (tmp_path / f"a[1].xdf.{build.sha256[:12]}.part").write_bytes(bytes(1000))
    (tmp_path / f"a[1].xdf.{'0' * 12}.part").write_bytes(b"of another file")
    assert sha256(client.download(build.id, path)) == build.sha256
    assert (relay.ranges[1:], list(tmp_path.iterdir())) == (["bytes=1000-", None], [path])
    with pytest.raises(BadInputError, match="Cannot write"):
        client.download(build.id, path / "below a file")


@pytest.mark.long
@pytest.mark.timeout(300)  # A build has the lowest priority on a busy machine.
def test_an_export_is_resumed_after_its_process_was_killed(relay, processes, tmp_path):
    relay.faults = ["stall"]
    words = ["export", "Pilot", "--take", "1", "--hub", relay.url, "--out", tmp_path]
    first = processes.start(DEIXIS, *words)
    until(lambda: any(part.stat().st_size for part in tmp_path.glob("*.part")), timeout_s=240)
    with pytest.raises(ConflictError, match="being written already"):
        Client(relay.url, TOKEN).session("Pilot", 1).export("zip", tmp_path)
    first.kill()
    first.wait()
    (had,) = [part.stat().st_size for part in tmp_path.glob("*.part")]
    assert not list(tmp_path.glob("*.zip"))

    again = deixis(*words, "--json")
    (path,) = tmp_path.iterdir()
    assert [each["path"] for each in json.loads(again.stdout)] == [str(path)]
    assert (relay.posts, relay.ranges) == (1, [None, f"bytes={had}-"])
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert "manifest.json" in archive.namelist()


@pytest.mark.timeout(300)
@pytest.mark.long
def test_an_export_from_before_a_correction_is_not_taken_up(lab, relay, tmp_path):
    def give_up(_share, detail):
        if detail.startswith("Downloading"):
            raise KeyboardInterrupt

    session = Client(relay.url, TOKEN).session("Pilot", 2)
    with pytest.raises(KeyboardInterrupt):
        session.export("zip", folder := tmp_path / "v1.2", give_up)
    lab.client.request("PATCH", f"/sessions/{session.id}", {"notes": "Corrected"})
    with zipfile.ZipFile(path := session.export("zip", folder)) as archive:
        assert json.loads(archive.read("manifest.json"))["session"]["notes"] == "Corrected"
    assert list(folder.iterdir()) == [path]
    # Neither build is left to fill the hub's disk.
    assert list(lab.folder.rglob("Pilot-take2.zip")) == []


def test_the_command_lists_filters_and_shows_sessions(lab, command):
    lines = command("sessions").stdout.splitlines()
    assert lines[1].split()[:3] == [lab.tour.id, "Tour", "1"]
    assert "0:10" in lines[1]
    assert ODD[:-1] in lines[4]
    assert "\x1b" not in lines[4]
    listed = json.loads(command("sessions", "--name", "pilot", "--mark", "none", "--json").stdout)
    assert [each["take"] for each in listed] == [2, 1]
    assert command("sessions", "--room", "Attic", "--json").stdout == "[]\n"
    assert re.search(
        r"mocap/skeleton/main +skeleton +main +120 +1140 +1 ", command("sessions", "Tour").stdout
    )
    shown = json.loads(command("sessions", lab.tour.id, "--json").stdout)
    assert shown == lab.hub.get(f"/sessions/{lab.tour.id}")


def test_the_command_saves_one_stream(lab, command):
    window = ("--start", "10:00:05:00", "--end", "10:00:06:00")
    command("export", "Tour", "--stream", "lamp", *window, "--timecode", "--out", "new/a.parquet")
    assert pd.read_parquet("new/a.parquet")["timecode_label"].iloc[-1] == "10:00:05:29"

    path = command("export", "Tour", "--stream", "skeleton/main", "--rate", "10").stdout.strip()
    assert path == "Tour-take1-mocap-skeleton-main.npz"
    with np.load(path) as arrays:
        assert arrays["values"].shape == (100, 51, 7)

    command("export", "Tour", "--stream", "audio", "--start", "1", "--end", "3", "--out", "a.wav")
    sound, rate_hz = soundfile.read("a.wav", dtype="float32")
    np.testing.assert_array_equal(sound, lab.tour.read("audio", 1, 3, rate=rate_hz).values)


def test_words_and_references_are_safe_in_a_spreadsheet(lab, command):
    command("export", "Tour", "--format", "words", "--out", "words.csv")
    rows = read_csv("words.csv")
    assert [float(row["start"]) for row in rows] == [word.start for word in lab.tour.words()]
    said = {row["word"] for row in rows}
    assert {'\'=HYPERLINK("x")', "'@sum", "'-ish", "'+1", "naïve,"} <= said
    assert Path("words.csv").read_bytes().startswith(b"\xef\xbb\xbfword,start,end")

    (first, *_) = read_csv(command("export", "Tour", "--format", "references").stdout.strip())
    reference = lab.tour.references()[0]
    assert (first["phrase"], first["author_kind"]) == (reference.phrase, "rule")
    assert first["referents"].split("; ") == [each.name for each in reference.referents]


def test_the_command_exports_several_sessions_and_goes_on_past_a_failure(command):
    done = command("export", "--room", "kitchen", "--format", "words", "--out", "all", "--json")
    names = ["1-1-bold-b-50-_-e-take1-words.csv", "Pilot-take1-words.csv", "Pilot-take2-words.csv"]
    assert sorted(each.name for each in Path("all").iterdir()) == names
    assert len(json.loads(done.stdout)) == 3
    assert "not fully transcribed" in done.stderr

    with pytest.raises(DeixisError, match="3 of 4 sessions were not exported"):
        command("export", "--all", "--stream", "lamp", "--start", "10:00:09:00", "--out", "late")
    assert [each.name for each in Path("late").iterdir()] == [
        "Tour-take1-mocap-rigid_body-lamp.npz"
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Name one session"),
        ("Tour --room x", "Name one session"),
        ("Tour --format fbx", "Give --format zip, bvh"),
        ("Tour --format wav", "Name it with --stream"),
        ("Tour --format bvh --start 1", "--start goes with --stream"),
        ("Tour --format mcap --out a.xdf", "makes a .mcap file"),
        ("Tour --out a.bvh", "makes a .zip file"),
        ("Tour --stream lamp --format wav", "is not audio"),
        ("Tour --stream lamp --start x", "must be seconds"),
        ("--all --out a.zip", "Name a folder"),
        ("--room Attic", "No complete session fits"),
    ],
)
def test_a_wrong_export_says_why_and_leaves_nothing(command, tmp_path, words, cause):
    with pytest.raises(DeixisError, match=cause):
        command("export", *words.split())
    assert list(tmp_path.iterdir()) == []
