"""XDF and MCAP, read back by pyxdf, mcap and Rerun. The sessions are simulated."""

import json
import os
import subprocess
import sys
import tracemalloc
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import pyxdf
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from scipy.spatial.transform import Rotation

from deixis.errors import ConflictError
from deixis_server.formats.mcap import room as mcap_room
from deixis_server.formats.mcap import writer as mcap_writer
from deixis_server.formats.xdf import writer as xdf_writer
from deixis_server.session.model import Session
from deixis_server.session.sync_report import sync_report
from deixis_server.session.transcript import transcript
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource
from tests.support import demo_take, heads
from tests.support.bench import Bench, Playback
from tests.support.lab import Card, Generator, Glove, Mocap, begin
from tests.support.staged import at, engine_on, finished, hall

LABEL = "<b>é & \x07</b>"
SKELETON = "mocap/skeleton/Main"


def written(module, scene, folder):
    folder.mkdir()
    shares = []
    module.write(Session(scene.recording), folder, lambda share, _="": shares.append(share))
    assert shares == sorted(shares)
    assert 0.5 < shares[-1] <= 1
    (path,) = folder.iterdir()
    return path


def exported(bench, session_id, folder, **more):
    scene = finished(bench, session_id)
    files = {
        each: written(m, scene, folder / each)
        for each, m in (("xdf", xdf_writer), ("mcap", mcap_writer))
    }
    return SimpleNamespace(bench=bench, id=session_id, recording=scene.recording, **files, **more)


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """Motive, with z up, and the sound card are silent from 1 to 1.5 s. The cube rises from 2 s,
    and the pillow is then gone."""
    folder = tmp_path_factory.mktemp("containers")
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        bench = Bench(database)
        mocap = bench.add_agent("mocap", Mocap(Generator(), up_axis="z")).device
        card = bench.add_agent("audio", Card(ppm=80)).device
        bench.add_agent("glove", Glove())
        engine = engine_on(bench)
        engine.room = hall(mocap_origin=at(1, 0, 0, 90))
        session_id, start_ns = begin(bench, 3, name=LABEL)
        for seconds, silent in ((1, False), (0.5, True), (0.5, False)):
            mocap.silent = card.silent = silent
            bench.run(seconds)
        bench.submit(lambda ingest, now: ingest.mark(session_id, now, LABEL))
        engine.arrange(Pillow={"pose": at(0, 0, 0), "absent": True})
        engine.moving = lambda time_s: {"Cube": at(0, time_s - 3.5, -2)}
        bench.run(1)
        sound = bench.open(session_id).timeline.streams[0]
        with database.write() as tx:
            source = AudioSource(session_id, sound.id, sound.clock_segments[0].run, 0)
            edges = [round(s * 16_000) for s in (2.9, 3.2, 3.5, 3.8)]
            demo_take.say(tx, source, "main", "Voilà the cube", edges, ("Cube",))
        yield exported(bench, session_id, folder, start_ns=start_ns)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """It has markers, a rigid body and a room of meshes."""
    folder = tmp_path_factory.mktemp("containers")
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        bench = demo_take.demo_bench(database, 5)
        session_id = bench.start()
        bench.run(1.5)
        yield exported(bench, session_id, folder)


def load_xdf(path):
    streams, header = pyxdf.load_xdf(path)
    return {each["info"]["name"][0]: each for each in streams}, header["info"]


def load_mcap(path):
    """Each topic's times and messages, in the file's order."""
    topics = defaultdict(lambda: ([], []))
    with path.open("rb") as file:
        reader, factory, latest_ns = make_reader(file, validate_crcs=True), DecoderFactory(), 0
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            assert message.log_time >= latest_ns
            decode = factory.decoder_for(channel.message_encoding, schema) or json.loads
            topics[channel.topic][0].append(latest_ns := message.log_time)
            topics[channel.topic][1].append(decode(message.data))
        (facts,) = reader.iter_metadata()
    return dict(topics), facts.metadata


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def matrix(translation, rotation):
    return heads.matrices(np.array(xyz(translation)), Rotation([*xyz(rotation), rotation.w]))


def in_world(topics, frame, time_ns):
    """As a viewer walks the tree of transforms."""
    links = {
        each.child_frame_id: each
        for at_ns, message in zip(*topics["/tf"], strict=True)
        for each in message.transforms
        if at_ns <= time_ns
    }
    placed = np.eye(4)
    while frame != "world":
        placed = matrix(links[frame].translation, links[frame].rotation) @ placed
        frame = links[frame].parent_frame_id
    return placed


@pytest.mark.parametrize("which", ["take", "demo"])
def test_pyxdf_reads_every_sample_with_its_own_time_by_default(which, request, caplog):
    session = request.getfixturevalue(which)
    streams, _ = load_xdf(session.xdf)
    assert [each.message for each in caplog.records if each.name.startswith("pyxdf")] == []
    for description in (each.description for each in session.recording.timeline.streams):
        read, stored = streams[description.name], session.bench.read(session.id, description.name)
        time_s, counts = stored["time_ns"] / 1e9, stored.get("counts", 1)
        assert int(read["footer"]["info"]["sample_count"][0]) == len(read["time_stamps"])
        if description.units == "json":
            assert (
                "".join(text for (text,) in read["time_series"]).encode()
                == stored["values"].tobytes()
            )
            np.testing.assert_array_equal(read["time_stamps"], time_s)
            continue
        np.testing.assert_array_equal(read["time_stamps"], np.repeat(time_s, counts))
        np.testing.assert_array_equal(read["time_series"].ravel(), stored["values"].ravel())
        if description.kind != "audio":
            extras = streams[f"{description.name}/extras"]["time_series"]
            np.testing.assert_array_equal(extras[:, 0], np.repeat(stored["frame"], counts))
            for last in description.extras[-1:]:
                width = int(np.prod(last.shape))
                np.testing.assert_array_equal(extras[:, -width:].ravel(), stored[last.name].ravel())


def test_xdf_keeps_a_gap_and_states_units_and_axes(take, demo):
    streams, header = load_xdf(take.xdf)
    body = streams[SKELETON]
    true_s = streams[f"{SKELETON}/extras"]["time_series"][:, 0] / 120 - take.start_ns / 1e9
    assert body["time_stamps"] == pytest.approx(true_s, abs=3e-4)
    assert np.diff(body["time_stamps"]).max() == pytest.approx(0.5, abs=0.01)
    # A reader that knows nothing of can_drop_samples leaves a stream with no rate alone.
    assert body["info"]["nominal_srate"] == ["0"]
    assert load_xdf(demo.xdf)[0]["mocap/skeleton/main"]["info"]["nominal_srate"] == ["120.0"]
    (about,) = body["info"]["desc"]
    units = {each["label"][0]: each["unit"][0] for each in about["channels"][0]["channel"]}
    assert (units["Head.y"], units["Head.qw"]) == ("m", "1")
    assert about["coordinate_frame"] == ["motive, right-handed, z up"]
    reported = {each.name: each.placement for each in sync_report(take.recording).streams}
    assert json.loads(about["placement"][0]) == reported[SKELETON].model_dump()
    (session,) = header["session"]
    assert session["name"] == ["<b>é &  </b>"]
    assert session["timecode"][0].startswith("10:00:02:29 at 0.000000 s")


def test_xdf_has_markers_gaps_words_and_references_as_text(take):
    streams, _ = load_xdf(take.xdf)
    assert streams["markers"]["time_series"] == [[LABEL]]
    assert streams["markers"]["time_stamps"] == pytest.approx([2], abs=1e-3)
    gaps = zip(streams["gaps"]["time_stamps"], streams["gaps"]["time_series"], strict=True)
    ends_s = [(start_s, float(end_s)) for start_s, (_, name, end_s) in gaps if name == SKELETON]
    assert ends_s == [pytest.approx((1, 1.5), abs=0.02)]
    words = transcript(take.recording).segments[0].words
    assert streams["words"]["time_series"] == [[w.word, "main", str(w.end)] for w in words]
    assert streams["words"]["time_stamps"] == pytest.approx([-0.095, 0.205, 0.505], abs=2e-3)
    (reference,) = streams["references"]["time_series"]
    assert [reference[at] for at in (0, 4, 5)] == ["the cube", "Cube", "proposed"]
    assert streams["targets"]["time_series"][0][:2] == ["Cube", "main"]


def test_mcap_has_the_head_where_it_truly_was_in_a_world_with_z_up(take):
    topics, facts = load_mcap(take.mcap)
    times_ns, frames = topics[f"/streams/{SKELETON}/poses"]
    assert times_ns == take.bench.read(take.id, SKELETON)["time_ns"].tolist()
    assert [each.timestamp.ToNanoseconds() for each in frames] == times_ns
    true = heads.head_at((np.array(times_ns) + take.start_ns) / 1e9)
    found = np.array([matrix(f.poses[1].position, f.poses[1].orientation) for f in frames])
    assert found == pytest.approx(true, abs=1e-3)

    # Mocap's origin is at x = 1 in the room, a quarter turn about y.
    (x, y, z), placed = true[0, :3, 3], in_world(topics, frames[0].frame_id, 0) @ found[0]
    assert placed[:3, 3] == pytest.approx([1 + z, x, y], abs=1e-3)
    drawn_ns, figures = topics[f"/streams/{SKELETON}/bones"]
    ends = figures[0].entities[0].lines[0].points
    assert xyz(ends[1]) == pytest.approx(true[0, :3, 3], abs=1e-3)
    assert len(drawn_ns) == pytest.approx(2.5 * 30, abs=2)
    assert "unity/head is only there as JSON" in facts["notes"]
    assert (facts["name"], facts["units"]) == (LABEL, "metres")


def test_mcap_has_the_room_and_follows_its_objects(take):
    topics, _ = load_mcap(take.mcap)
    times_ns, (before, after) = topics["/room"]
    assert times_ns == [0, pytest.approx(2.02e9, abs=0.03e9)]
    assert [each.id for each in before.entities] == [each.name for each in hall().objects]
    assert {each.id for each in before.entities} - {each.id for each in after.entities} == {
        "Pillow"
    }
    cube = before.entities[1]
    corners = np.array([[*xyz(each), 1] for each in cube.triangles[0].points])
    assert len(cube.triangles[0].indices) == 36
    for time_s, height_m in ((0, 1.5), (1.9, 1.5), (2.5, 2), (2.9, 2.4)):
        placed = corners @ in_world(topics, cube.frame_id, round(time_s * 1e9)).T
        assert placed.min(axis=0)[:3] == pytest.approx([-0.2, 1.8, height_m - 0.2], abs=0.02)


def test_mcap_draws_the_most_detailed_objects_of_a_heavy_room_as_boxes(demo, tmp_path, monkeypatch):
    def triangles(path):
        (room,) = load_mcap(path)[0]["/room"][1]
        return {e.id: sum(len(each.indices) for each in e.triangles) // 3 for e in room.entities}

    whole = triangles(demo.mcap)
    monkeypatch.setattr(mcap_room, "_MOST_TRIANGLES", sum(whole.values()) - 1)
    lighter = triangles(written(mcap_writer, finished(demo.bench, demo.id), tmp_path / "light"))
    assert [(whole[n], lighter[n]) for n in whole if whole[n] != lighter[n]] == [
        (max(whole.values()), 12)
    ]


def test_mcap_has_each_audio_sample_once_and_none_in_the_gap(take):
    times_ns, sounds = load_mcap(take.mcap)[0]["/streams/audio/microphones"]
    stored = take.bench.read(take.id, "audio/microphones")
    assert {(s.format, s.sample_rate, s.number_of_channels) for s in sounds} == {
        ("pcm-s16", 16_000, 2)
    }
    assert b"".join(each.data for each in sounds) == stored["values"].tobytes()
    played_ns = [
        ns + np.arange(len(s.data) // 4) * 62_500 for ns, s in zip(times_ns, sounds, strict=True)
    ]
    assert np.abs(np.concatenate(played_ns) - stored["time_ns"]).max() < 20_000


def test_mcap_has_events_as_logs_and_other_numbers_as_json(take):
    topics, _ = load_mcap(take.mcap)
    times_ns, words = topics["/words"]
    assert [(each.name, each.message) for each in words] == [
        ("main", w) for w in ("Voilà", "the", "cube")
    ]
    assert times_ns == pytest.approx([0, 0.205e9, 0.505e9], abs=2e6)
    assert topics["/words/details"][1][2]["end_s"] == pytest.approx(0.805, abs=2e-3)
    assert [each.message for each in topics["/markers"][1]] == [LABEL]
    assert SKELETON in {each.name for each in topics["/gaps"][1]}
    for name in ("unity/gaze", "unity/head", "unity/moves", "glove/fingers/left"):
        (times_ns, samples), stored = topics[f"/streams/{name}"], take.bench.read(take.id, name)
        assert times_ns == stored["time_ns"].tolist()
        assert [each["frame"] for each in samples] == stored["frame"].tolist()
        assert [v for each in samples for v in each["values"]] == stored["values"].ravel().tolist()


def test_mcap_has_markers_as_points(demo):
    topics, _ = load_mcap(demo.mcap)
    for name in ("mocap/labelled_markers", "mocap/marker_set/main"):
        (times_ns, clouds), stored = (
            topics[f"/streams/{name}/points"],
            demo.bench.read(demo.id, name),
        )
        assert times_ns == stored["time_ns"].tolist()
        assert b"".join(each.data for each in clouds) == stored["values"].tobytes()


_RERUN = """
import json, sys
import rerun_bindings
assert not rerun_bindings.analytics_allowed()
from rerun.chunk import McapReader
found = {}
for chunk in McapReader(sys.argv[1]).stream():
    table = chunk.to_record_batch()
    for name in {*table.schema.names} & {*sys.argv[2:]} if not chunk.is_static else ():
        rows = zip(table["message_log_time"].cast("int64").to_pylist(), table[name].to_pylist())
        found.setdefault(f"{chunk.entity_path} {name}", []).extend(rows)
print(json.dumps(found))
"""


def test_rerun_takes_poses_points_and_words_for_what_they_are(take, tmp_path):
    homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))

    def run(*command):
        return subprocess.check_output(command, env=os.environ | homes)

    run(Path(sys.executable).with_name("rerun"), "analytics", "disable")
    parts = ("InstancePoses3D:translations", "Points3D:positions", "TextLog:text")
    found = json.loads(run(sys.executable, "-c", _RERUN, take.mcap, *parts))
    stored = take.bench.select(take.id, SKELETON, space="mocap", bones="global")
    times_ns, positions = zip(*sorted(found[f"/streams/{SKELETON}/poses {parts[0]}"]), strict=True)
    assert list(times_ns) == stored["time_ns"].tolist()
    np.testing.assert_array_equal(positions, stored["values"][..., :3])
    assert min(found[f"/streams/{SKELETON}/joints {parts[1]}"]) == [times_ns[0], positions[0]]
    spoken = [text.split()[-1] for _, (text,) in sorted(found[f"/words {parts[2]}"])]
    assert spoken == ["Voilà", "the", "cube"]


def test_memory_does_not_grow_with_length_and_an_empty_session_is_refused(sqlite, tmp_path):
    bench = Bench(sqlite)
    empty, scenes = finished(bench, bench.start()), []
    noise = np.random.default_rng(0).integers(-(2**31), 2**31, (200 * 16_000, 1), np.int32)
    bench.add_agent(device=Playback(noise, 16_000, ("main",)))
    for length_s in (25, 100):
        session_id = bench.start()
        bench.run(length_s, steps_per_commit=50)
        scenes.append(finished(bench, session_id))
    for module in (xdf_writer, mcap_writer):
        with pytest.raises(ConflictError, match="no streams"):
            module.write(Session(empty.recording), tmp_path, lambda *_: None)
        peaks = []
        for scene in scenes:
            tracemalloc.start()
            path = written(module, scene, tmp_path / f"{module.__name__}{len(peaks)}")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert peaks[1] < 1.3 * peaks[0]

    topics, _ = load_mcap(path)
    sound = np.frombuffer(b"".join(s.data for s in topics["/streams/a/microphones"][1]), "<i2")
    assert (
        np.abs(sound - bench.read(session_id, "a/microphones")["values"][:, 0] / 2**16).max() <= 1
    )
    assert in_world(topics, "mocap", 0) @ (0, 1, 0, 0) == pytest.approx((0, 0, 1, 0))
