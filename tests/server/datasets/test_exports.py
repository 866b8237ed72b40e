"""Each format is read back by a reader other than its writer."""

import hashlib
import io
import json
import wave
import zipfile
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.io import wavfile

from deixis_agents.natnet.packets import Identity
from deixis_agents.natnet.recorder import Recorder
from deixis_server.formats.npz import selected_npz
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Session
from deixis_server.session.resampling.selection import as_received
from deixis_server.storage.database import Database
from tests.support.bench import Bench, Counter, Playback
from tests.support.motives import NoiseStage

RATE_HZ = 8000
STAGE = NoiseStage("../Ada; =1")


class Mocap:
    recorder = None

    def emit(self, agent, since_ns, until_ns):
        if not self.recorder:
            self.recorder = Recorder(agent.collector, "y")
            self.recorder.describe(Identity("Motive", (3,), (4, 1)), STAGE.all_models, 100)
        for number in range(since_ns // Counter.PERIOD_NS, until_ns // Counter.PERIOD_NS):
            host_ns = agent.machine.counter_at(number * Counter.PERIOD_NS)
            self.recorder.record(STAGE.frame(number), host_ns, None)


@pytest.fixture(scope="module")
def sounds():
    whole = np.random.default_rng(5).integers(-(2**23), 2**23, (30 * RATE_HZ, 2), np.int32)
    return {
        "b16": (whole >> 8).astype(np.int16),
        "b24": whole << 8,
        "b32": (whole / 2**23).astype(np.float32),
    }


@pytest.fixture(scope="module")
def recording(tmp_path_factory, sounds):
    """From 3 s to 18 s of the bench's time. The 16-bit card is silent from 5 s to 6 s."""
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('export')}/db")) as database:
        bench = Bench(database)
        bench.add_agent("mocap", Mocap())
        for name, sound in sounds.items():
            bench.add_agent(name, Playback(sound, RATE_HZ, ("main", None), bits=int(name[1:])))
        bench.run(3)
        session = bench.start("Tour", room="Hall", notes="Två ord")
        bench.run(2)
        bench.submit(lambda ingest, at: ingest.mark(session, at, "cough"))
        bench.agents[1].device.silent = True
        bench.run(1)
        bench.agents[1].device.silent = False
        bench.run(12)
        yield bench.finish(session)


@pytest.fixture(scope="module")
def members(recording, tmp_path_factory):
    parts = list(archive(Session(recording), tmp_path_factory.mktemp("scratch")))
    assert max(map(len, parts)) < 1.1 * 2**20 < sum(map(len, parts))
    with zipfile.ZipFile(io.BytesIO(b"".join(parts))) as zipped:
        assert zipped.testzip() is None
        return {name: zipped.read(name) for name in zipped.namelist()}


def member(members, words, suffix):
    (content,) = [data for name, data in members.items() if words in name and name.endswith(suffix)]
    return io.BytesIO(content)


def arrays(recording, name, tmp_path, start_ns=0, end_ns=None):
    (stream,) = [s for s in recording.timeline.streams if name in s.description.name]
    parts = selected_npz(as_received(recording, stream, start_ns, end_ns), tmp_path)
    return dict(np.load(io.BytesIO(b"".join(parts))))


def test_the_manifest_describes_the_session_and_checks_every_file(members):
    manifest = json.loads(members["manifest.json"])
    session = manifest["session"]
    assert (manifest["format_version"], session["room"], session["notes"]) == (1, "Hall", "Två ord")
    assert session["markers"] == [{"time_ns": 2 * 10**9, "label": "cough"}]
    assert {file["path"]: file["sha256"] for file in manifest["files"]} == {
        name: hashlib.sha256(data).hexdigest()
        for name, data in members.items()
        if name != "manifest.json"
    }
    tables = [file["stream_id"] for file in manifest["files"] if file["path"].endswith(".parquet")]
    assert tables == [stream["id"] for stream in session["streams"]]
    assert not any(set(name.partition("/")[2]) & set("/; =") or ".." in name for name in members)
    assert json.loads(members["transcript.json"])["segments"] == []


def test_a_skeleton_as_npz_and_as_parquet(recording, members, tmp_path):
    got, poses = arrays(recording, "skeleton", tmp_path), STAGE.poses(range(300, 1800))
    assert (got["values"].dtype, got["frame"].tolist()) == (np.float32, list(range(300, 1800)))
    assert np.array_equal(got["values"], poses)
    assert got["time_ns"] == pytest.approx(np.arange(1500) * 10**7 + 5 * 10**6, abs=200_000)
    table = pq.read_table(member(members, "skeleton", ".parquet"))
    assert table["time_ns"].to_pylist() == got["time_ns"].tolist()
    assert np.array_equal(table["b3.qw"], poses[:, 2, 6])
    assert np.array_equal(table["b51.error"], got["error"][:, 50])
    assert json.loads(table.schema.metadata[b"deixis"])["units"] == "m"


def test_ragged_markers_keep_their_rows_and_ids(recording, members, tmp_path):
    sent = [STAGE.frame(number).labelled_markers for number in range(400, 450)]
    got = arrays(recording, "mocap/labelled", tmp_path, 10**9, 15 * 10**8)
    assert got["counts"].tolist() == list(map(len, sent))
    assert np.array_equal(got["values"], np.concatenate(sent)["position"])
    rows = pq.read_table(member(members, "mocap-labelled", ".parquet")).to_pylist()[100:150]
    assert [(row["id"], row["y"]) for row in rows] == [
        (m["id"].tolist(), m["position"][:, 1].tolist()) for m in sent
    ]


def test_state_is_text_in_parquet(members):
    (row,) = pq.read_table(member(members, "models", ".parquet")).to_pylist()
    assert (row["time_ns"], json.loads(row["json"])["natnet"]) == (0, "4.1")


def test_an_empty_window_keeps_its_shapes(recording, tmp_path):
    got = arrays(recording, "skeleton", tmp_path, 99 * 10**9)
    assert (got["values"].shape, got["time_ns"].shape) == ((0, 51, 7), (0,))


@pytest.mark.parametrize(("name", "width"), [("b24", 3), ("b32", 4)])
def test_wav_holds_the_samples_as_they_came(recording, members, sounds, tmp_path, name, width):
    got = arrays(recording, name, tmp_path)
    assert np.array_equal(got["values"], sounds[name][got["frame"]])
    assert (got["frame"][0], len(got["frame"])) == pytest.approx(
        (2.995 * RATE_HZ, 15 * RATE_HZ), abs=2
    )
    content = member(members, name, ".wav").getvalue()
    assert content[32] == 2 * width
    if name == "b32":  # SciPy would warn of the PEAK chunk.
        samples = np.frombuffer(content[content.index(b"data") + 8 :], "<f4").reshape(-1, 2)
    else:
        samples = wavfile.read(io.BytesIO(content))[1]
    assert np.array_equal(samples, got["values"])


def test_a_gap_is_silence_in_the_wav_and_its_index_dates_the_samples(
    recording, members, sounds, tmp_path
):
    with wave.open(member(members, "b16", ".wav")) as file:
        assert file.getframerate() == RATE_HZ
        samples = np.frombuffer(file.readframes(-1), np.int16).reshape(-1, 2)
    assert not samples[round(2.01 * RATE_HZ) : 3 * RATE_HZ].any()
    got = arrays(recording, "b16", tmp_path)
    times_ns = dict(zip(got["frame"].tolist(), got["time_ns"].tolist(), strict=True))
    index = pq.read_table(member(members, "b16", ".parquet")).to_pylist()
    assert len(index) > 140
    for row in index:
        assert samples[row["wav_sample"]].tolist() == sounds["b16"][row["frame"]].tolist()
        assert row["time_ns"] == times_ns[row["frame"]]
        assert row["wav_sample"] == pytest.approx(row["time_ns"] * RATE_HZ / 1e9, abs=3)
