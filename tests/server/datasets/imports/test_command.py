"""`deixis import` against a real hub: every real file, and a simulated backup recorder."""

import csv
import json
import os
import time
import warnings
from contextlib import closing
from functools import cache
from xml.etree import ElementTree

import ezc3d
import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call
from scipy.io import wavfile

from deixis_server.datasets import exports
from deixis_server.jobs.work import Work
from deixis_server.settings import Settings
from deixis_server.storage.database import Database
from tests.support import speech
from tests.support.bench import Bench
from tests.support.commands import deixis_in_process
from tests.support.lab import Card, Generator, Mocap, begin
from tests.support.lab_files import backup, click_times_s, clicks, run_import
from tests.support.processes import deixis, free_port, stream_of, until
from tests.support.shared_data import real

GENERATOR = Generator("29.97df", start=(23, 59, 45, 0), ppm=-20)

# The first and last labels, the rate, and what places the file: from the files' SOURCES.md.
# 2191661476 samples are 1094736 frames of 2002, which at 24 labels a second is 12:40:14:00.
AUDIO = {
    "bwf/sounddevices_A101_3.WAV": ("12:40:14:00", "24000/1001", "time reference"),
    "bwf/zoomF8_Tr1.WAV": ("22:40:10:00", "25", "time reference"),
    "bwf/nuendo_mono.wav": ("01:00:00:00", "24", "time reference"),
    "ltc/f6_mic_24bit.wav": ("17:09:43:00", "24", "LTC on channel 1"),
    "ltc/f6_mic_float_over.wav": ("17:10:28:00", "24", "LTC on channel 1"),
}
# The tiers that hold each file's speech.
TEXTGRIDS = {
    "speech/acoustic_corpus.TextGrid": ["word"],
    "speech/bobby.TextGrid": ["word"],
    "speech/cold_corpus.TextGrid": ["words"],
    "speech/mary.TextGrid": ["word"],
    "speech/michaelandsickmichael.TextGrid": ["michael", "sickmichael"],
    "textgrid/elan_export_newlines.TextGrid": ['"word"'],
    "textgrid/negative_zero.TextGrid": ["word"],
    "textgrid/short_format.TextGrid": ["michael", "sickmichael"],
}
ELAN = {"elan/fables_01_03_aesop_64kb.eaf": ["Story"], "elan/test.eaf": ["Person1 (Utterance)"]}
WHISPERX = "whisperx/aligned_transcript.json"
CSV, C3D = "optitrack-exports/sample_optitrack_take.csv", "optitrack-exports/walkingOptiTrack.c3d"
FRESH = "f" * 16
LEFT_BEHIND = [
    f"uploads/{'a' * 16}/0/half.wav",
    # The hub died while it handed this one to a build.
    f"uploads/{'b' * 16}/request.json",
    f"builds/{'b' * 16}/0/whole.wav",
    f"uploads/{FRESH}/0/coming.wav",
]
OPTIONS = {
    "bwf/nuendo_mono.wav": {"timecode_rate": "24"},
    "speech/michaelandsickmichael.TextGrid": {"speakers": ["michael", "sickmichael"]},
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory, start_shared_hub):
    """With one recorded session, which crosses midnight, and uploads that nobody finished."""
    folder = tmp_path_factory.mktemp("imports")
    for name in LEFT_BEHIND:
        (path := folder / "data" / name).parent.mkdir(parents=True)
        path.write_bytes(b"12")
    for path in (folder / "data").rglob("*"):
        if FRESH not in path.parts:
            os.utime(path, (0, time.time() - 3700))
    url = f"sqlite:///{folder}/deixis.sqlite"
    with closing(Database(url)) as database:
        bench = Bench(database)
        bench.add_agent("mocap", Mocap(GENERATOR, posed=False), ppm=60)
        card = Card(GENERATOR, latency_ms=30, jitter_ms=3, ppm=120)
        card.sound = clicks
        bench.add_agent("card", card, offset_s=3)
        session, _ = begin(bench, name="recorded")
        bench.run(20)
        bench.finish(session)
        running = start_shared_hub(folder, url)
        running.recorded, running.database = session, database
        yield running


def run(hub, *arguments):
    done = deixis_in_process("import", *arguments, "--json", "--hub", hub.url)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    return summary, hub.get(f"/sessions/{summary['session_id']}")


@pytest.fixture(scope="module")
def imported(hub):
    """Each real file in a session of its own, a transcript with its audio if there is any.

    Starting the hub's worker process takes seconds, so most go straight to the build.
    """

    @cache
    def of(name):
        if name == CSV:
            return run(hub, real(CSV), real(C3D))
        sound = real(name).with_suffix(".wav")
        beside = [sound] if name in TEXTGRIDS and sound.exists() else []
        summary = run_import(hub.database, real(name), *beside, **OPTIONS.get(name, {}))
        return summary.model_dump(), hub.get(f"/sessions/{summary.session_id}")

    return of


@pytest.mark.parametrize("name", AUDIO)
def test_real_audio_keeps_every_sample_and_gets_its_timecode(hub, imported, name):
    summary, session = imported(name)
    first, rate, by = AUDIO[name]
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        rate_hz, samples = wavfile.read(real(name))
    stream = stream_of(session, "audio")
    got = hub.arrays(session, stream, timecode=True)
    assert got["values"].dtype == samples.dtype
    assert got["values"].tobytes() == samples.tobytes()
    np.testing.assert_allclose(got["time_ns"], np.arange(len(samples)) * 1e9 / rate_hz, atol=1e5)
    (labelled,) = session["timecode"]
    assert (got["timecode_label"][10], labelled["rate"]) == (first, rate)
    assert summary["files"][0]["placed_by"] == by
    assert (stream["placement"]["method"], stream["gaps"]) == ("timecode", [])
    assert stream["placement"]["error_ns"] is not None
    if name.startswith("ltc"):
        rows = np.arange(0, len(samples), 2000)
        last = {264: "17:09:53:23", 288: "17:10:39:23"}[len(rows)]
        assert got["timecode_label"][-10] == last
        assert got["timecode_fraction"][rows + 1000] == pytest.approx(0.5, abs=0.003)
        assert stream["description"]["speakers"] == [None]
        assert stream["description"]["channels"] == ["timecode"]


@pytest.mark.parametrize(
    "name", ["speech/mfa_laughter.flac", *(name for name in TEXTGRIDS if "speech" in name)]
)
def test_real_speech_keeps_every_sample_from_the_sessions_zero(hub, imported, name):
    _, session = imported(name)
    path = real(name.replace(".TextGrid", ".wav"))
    got = hub.arrays(session, stream_of(session, "audio"))
    samples, rate_hz = soundfile.read(path, dtype=got["values"].dtype.name, always_2d=True)
    np.testing.assert_array_equal(got["values"], samples)
    np.testing.assert_allclose(got["time_ns"], np.arange(len(samples)) * 1e9 / rate_hz, atol=1)


def test_the_real_motive_csv_gives_its_body_and_markers(hub, imported):
    summary, session = imported(CSV)
    assert {f["placed_by"] for f in summary["files"]} == {
        "the session's zero, since no file has timecode"
    }
    with real(CSV).open() as file:
        cells = np.array([[float(c or "nan") for c in row] for row in list(csv.reader(file))[7:]])
    body = hub.arrays(session, stream_of(session, "rigid_body"))
    first = [0.060002, 0.019150, 0.076611, 0.000035, 0.000016, -0.000030, -1]
    assert body["values"][0] == pytest.approx(first, abs=1e-7)
    np.testing.assert_array_equal(body["values"], cells[:, [6, 7, 8, 2, 3, 4, 5]].astype("f4"))
    assert body["time_ns"] == pytest.approx(np.arange(250) * 1e9 / 120, abs=1)
    assert body["flags"].tolist() == np.isfinite(cells[:, 2]).tolist()
    own = next(s for s in session["streams"] if s["name"].endswith("marker_set/Rigid Body 1"))
    expected = cells[:, 31:40].reshape(-1, 3, 3).astype("f4")
    np.testing.assert_array_equal(hub.arrays(session, own)["values"], expected)
    loose = hub.arrays(session, stream_of(session, "unlabelled_markers"))
    points = cells[:, [*range(22, 31), *range(40, 49)]].reshape(250, -1, 3).astype("f4")
    seen = np.isfinite(points[..., 0])
    assert not seen.all()
    np.testing.assert_array_equal(loose["values"], points[seen])
    assert loose["counts"].tolist() == seen.sum(axis=1).tolist()


def test_the_real_c3d_gives_its_markers_in_metres_and_can_be_turned_upright(hub, imported):
    _, session = imported(CSV)
    expected = ezc3d.c3d(str(real(C3D)))["data"]["points"][:3].T / 1000
    assert np.isnan(expected).any()
    stream = next(s for s in session["streams"] if ".c3d" in s["name"])
    assert stream["description"]["items"][0] == "Foot_Marker1"
    got = hub.arrays(session, stream)
    assert got["values"].shape == (3361, 12, 3)
    np.testing.assert_allclose(got["values"], expected, atol=1e-6)
    assert got["time_ns"] == pytest.approx(np.arange(3361) * 1e9 / 160, abs=1)
    upright = hub.arrays(session, stream, space="mocap", rate=160)["values"]
    np.testing.assert_allclose(upright[..., 1], expected[..., 2], atol=1e-6)


def said(hub, session):
    """Each chunk and each word, as (text, start, end)."""
    chunks = hub.get(f"/sessions/{session['id']}/transcript")["segments"]
    words = [(w["word"], w["start"], w["end"]) for chunk in chunks for w in chunk["words"]]
    return [(c["text"], c["start"], c["end"]) for c in chunks], words


def assert_same(got, expected):
    got, expected = (sorted(each, key=lambda span: span[1]) for each in (got, expected))
    assert expected
    assert [span[0].casefold() for span in got] == [span[0].casefold() for span in expected]
    np.testing.assert_allclose([s[1:] for s in got], [s[1:] for s in expected], atol=1e-3)


@pytest.mark.parametrize("name", TEXTGRIDS)
def test_a_real_textgrid_has_the_times_that_praat_reads(hub, imported, name):
    _, session = imported(name)
    grid, spans = parselmouth.read(str(real(name))), []
    for tier in range(1, call(grid, "Get number of tiers") + 1):
        if call(grid, "Get tier name", tier) in TEXTGRIDS[name]:
            asked = ("label", "start time", "end time")
            for n in range(1, call(grid, "Get number of intervals", tier) + 1):
                text, *times = (call(grid, f"Get {each} of interval", tier, n) for each in asked)
                if "newlines" in name:  # Below each word is its part of speech.
                    text = text.partition("\n")[0].strip('"')
                spans += [(" ".join(text.split()), *times)] * (text.strip() not in ("", "sil"))
    chunks, words = said(hub, session)
    assert_same(chunks if "michael" in TEXTGRIDS[name] else words, spans)
    with_audio = name.startswith("speech")
    assert [s["name"] == "import/silence" for s in session["streams"]] == [not with_audio]


@pytest.mark.parametrize("name", ELAN)
def test_a_real_elan_file_has_the_times_of_its_slots(hub, imported, name):
    _, session = imported(name)
    tree = ElementTree.parse(real(name))
    slots = {s.get("TIME_SLOT_ID"): int(s.get("TIME_VALUE")) / 1e3 for s in tree.iter("TIME_SLOT")}
    spans = [
        (
            each.findtext("ANNOTATION_VALUE").strip(),
            *(slots[each.get(f"TIME_SLOT_REF{n}")] for n in "12"),
        )
        for tier in tree.iter("TIER")
        if tier.get("TIER_ID") in ELAN[name]
        for each in tier.iter("ALIGNABLE_ANNOTATION")
    ]
    assert_same(said(hub, session)[0], spans)


def test_the_real_whisperx_file_has_its_thirteen_words(hub, imported):
    _, session = imported(WHISPERX)
    words = json.loads(real(WHISPERX).read_text())["word_segments"]
    assert len(words) == 13
    assert_same(said(hub, session)[1], [(w["word"], w["start"], w["end"]) for w in words])


@pytest.mark.long
def test_a_drifting_backup_lands_within_a_millisecond_and_only_once(hub, tmp_path):
    """Left at its nominal rate, it would be over 5 ms off by the session's end."""
    path = backup(tmp_path / "backup.wav", GENERATOR, from_s=1.3, seconds=28, ppm=-250)
    arguments = [path, "--session", "recorded", "--speakers", "main,-"]
    before = hub.get(f"/sessions/{hub.recorded}")
    tried = deixis("import", *arguments, "--dry-run", "--hub", hub.url)
    assert hub.get(f"/sessions/{hub.recorded}") == before
    summary, session = run(hub, *arguments)
    assert f"Placed at {summary['files'][0]['start_s']:.4f} s by LTC on channel 2" in tried.stdout
    assert tried.stdout.endswith("Nothing was stored.\n")
    own, spare = (
        hub.arrays(session, next(s for s in session["streams"] if s["name"] == name))
        for name in ("card/microphones", "import/backup.wav")
    )
    own_s, spare_s = (click_times_s(a["time_ns"], a["values"][:, 0]) for a in (own, spare))
    assert len(own_s) == 20
    (file,) = summary["files"]
    assert np.abs(spare_s - own_s).max() < min(1e-3, file["error_ms"] / 1e3)
    assert file["drift_ppm"] == pytest.approx(-250, abs=15)
    voices = [s["description"]["speakers"] for s in session["streams"] if s["kind"] == "audio"]
    assert voices == [["main", None], [None, None]]

    again = deixis("import", *arguments, "--hub", hub.url)
    assert "by LTC on channel 2, within" in again.stdout
    assert "All of this was already in recorded, take 1" in again.stdout
    assert hub.get(f"/sessions/{session['id']}")["streams"] == session["streams"]


def test_a_file_of_another_take_is_refused_with_both_ranges_and_nothing_is_kept(hub):
    before = hub.get(f"/sessions/{hub.recorded}")
    done = deixis("import", real("bwf/nuendo_mono.wav"), "--session", "recorded", "--hub", hub.url)
    assert done.returncode == 1
    assert "01:00:00;00 to 01:00:01;00" in done.stderr
    assert "from 23:59:49;29 to 00:00:09;29" in done.stderr
    assert hub.get(f"/sessions/{hub.recorded}") == before
    assert not list(hub.folder.rglob("nuendo*"))


def test_a_dry_run_needs_no_hub():
    done = deixis(
        "import", real("bwf/zoomF8_Tr1.WAV"), "--dry-run", "--hub", f"127.0.0.1:{free_port()}"
    )
    assert "22:40:10:00 to 22:40:20:24 at 25 fps" in done.stdout
    assert done.stdout.endswith("Nothing was stored.\n")


def test_the_routes_refuse_before_a_byte_is_sent_and_keep_names_inside_their_folder(hub):
    def begun(name, size, **options):
        return hub.http.post("/imports", json={"files": [{"name": name, "size": size}], **options})

    assert "over 50 GB" in begun("a.wav", 51 * 10**9).json()["detail"]
    assert "must end in .wav" in begun("a.mp3", 1).json()["detail"]
    assert begun("a.wav", 1, session_id="0" * 16).status_code == 404
    route = "/imports/" + begun("../../a.wav", 4).json()["id"]
    assert hub.http.post(f"{route}/start").status_code == 409
    assert "and more came" in hub.http.put(f"{route}/files/0", content=b"12345").json()["detail"]
    assert hub.http.put(f"{route}/files/1", content=b"1234").status_code == 404
    assert hub.http.put(f"{route}/files/0", content=b"1234").status_code == 200
    (kept,) = hub.folder.rglob("*_a.wav")
    assert kept.parts[-4:-1] == ("uploads", route.rpartition("/")[2], "0")
    assert hub.http.delete(route).status_code == 204
    assert not kept.exists()


def test_abandoned_uploads_go_and_one_that_is_under_way_stays(hub):
    until(lambda: not any((hub.folder / "data" / name).exists() for name in LEFT_BEHIND[:3]))
    until(lambda: not (hub.folder / "data" / "builds" / ("b" * 16)).exists())
    assert (hub.folder / "data" / LEFT_BEHIND[3]).exists()


def test_a_zip_is_handed_on_to_be_restored(hub, sqlite, tmp_path):
    made = run_import(sqlite, backup(tmp_path / "old.wav", GENERATOR, 0, 2), name="elsewhere")
    (folder := tmp_path / "export").mkdir()
    order = exports.order(sqlite, made.session_id, "zip")
    path = exports.build(Work(sqlite, Settings(), "", order, folder, lambda *_: None)).file
    tried = run_import(hub.database, path, dry_run=True)
    assert (tried.session_id, tried.files[0].duration_s) == (None, pytest.approx(2, abs=1e-3))
    summary, session = run(hub, path)
    assert (session["id"], session["name"]) == (made.session_id, "elsewhere")
    assert summary["files"][0]["holds"] == ["import/old.wav"]
    assert session["id"] in [each["id"] for each in hub.get("/sessions")["sessions"]]


def test_a_transcript_goes_where_at_says_and_to_whom_speaker_says(hub, tmp_path):
    soundfile.write(sound := tmp_path / "two.wav", np.zeros((80_000, 2)), 16_000)
    _, session = run(hub, sound, "--speakers", "main,interlocutor")
    flags = ["--session", session["id"], "--at", 2.5, "--speaker", "word=interlocutor"]
    run(hub, real("speech/mary.TextGrid"), *flags)
    (segment,) = hub.get(f"/sessions/{session['id']}/transcript")["segments"]
    assert (segment["speaker"], segment["channel"]) == ("interlocutor", 1)
    assert segment["words"][0]["start"] == pytest.approx(
        2.5 + speech.intervals("mary", "word")[0].start, abs=1e-3
    )
