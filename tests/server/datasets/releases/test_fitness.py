"""A release leaves out what is not fit, keeps the rest, and says why."""

import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from deixis.models import Participant
from deixis_server.experiments.grounding.benchmark import BenchmarkSource, ReferenceFilter
from deixis_server.storage import releases, schema, transcripts
from tests.support import lab, studies
from tests.support.bench import Bench, Playback
from tests.support.lab_files import run_import
from tests.support.searching import found_in
from tests.support.shared_data import real
from tests.support.slipped import SLIP_S, TAKE_S, four_walls, slipped_take
from tests.support.staged import Engine, at, hall, hold
from tests.support.studies import freeze, with_meshes

pytestmark = pytest.mark.timeout(600)

RATE_HZ, FAR_NS = 8000, 1_400_000_000
PEOPLE = [{"pseudonym": "P1", "role": "main"}, {"pseudonym": "P2", "role": "interlocutor"}]


class Take(studies.Labels):
    """Agents are added to `bench` before `begin`."""

    def __init__(self, database):
        super().__init__(database)
        self.bench = Bench(database)
        sound = np.full((30 * RATE_HZ, 1), 3000, np.int16)
        self.card = self.bench.add_agent("audio", Playback(sound, RATE_HZ, ("main",)))

    def in_hall(self, boxes=()):
        """A simulator draws it for main, and Zelda stands in it."""
        engine, zelda = Engine(), studies.skeleton("Zelda", at(1.2, 0, -4), "interlocutor")
        engine.room = with_meshes(self.database, hall(mocap_origin=at(0, 0, 0)), but=boxes)
        return self.bench.add_agent("unity", engine), self.bench.add_agent("motive", zelda)

    def begin(self):
        return lab.begin(self.bench, 1, participants=PEOPLE)[0]

    def finish(self, session_id, *lines):
        """Each line is a speaker, a start and an object, which they name in 0.4 s."""
        recording = self.bench.finish(session_id)
        (sound,) = [s for s in recording.timeline.streams if s.description.kind == "audio"]
        segment = sound.clock_segments[0]
        source = transcripts.AudioSource(session_id, sound.id, segment.run, 0)
        with self.database.write() as tx:
            for number, (speaker, start_s, _) in enumerate(lines):
                edges = segment.map.first_reaching(0) + RATE_HZ * (start_s + np.arange(4) / 5)
                studies._say(tx, source, number, speaker, "See the thing", edges, corrected=True)
        for each in PEOPLE:
            self.consent(each["pseudonym"])
        self.settle()
        for number, (*_, meant) in enumerate(lines):
            self.answer(session_id, number, [("the thing", "full", meant)])
        self.work()

    def release(self, folder, **request):
        """Its files, its references in spoken order, and its notes."""
        files = freeze(self, folder, streams=True, size="64x48", **request)
        names = ("annotations.json", "annotations-without-views.json")
        found = [each for name in names for each in files.json(name).values()]
        with self.database.read() as tx:
            notes = releases.named(tx, folder.name).content["notes"]
        return files, sorted(found, key=lambda each: each["id"]), "\n".join(notes)


@pytest.fixture
def take(sqlite):
    return Take(sqlite)


def table(files, name):
    return pq.read_table(pa.BufferReader(files[f"recordings/recording001/{name}.parquet"]))


def times_s(files, name):
    return table(files, name)["time_ns"].to_numpy() / 1e9


def quality(holder, stream):
    return [
        (
            each["kind"],
            each["cause"],
            round(each["start"], 1),
            round(each["end"], 1),
            each["included"],
        )
        for each in holder["quality"]
        if each["stream"] == stream
    ]


def recording_of(files):
    (only,) = files.json("release.json")["recordings"]
    return only


def test_a_headset_that_slips_keeps_what_came_before_and_the_true_cause_is_given(take, tmp_path):
    session_id = slipped_take(
        take.bench, with_meshes(take.database, four_walls()), participants=PEOPLE
    )
    take.finish(session_id, ("main", 0.5, "Hall2"), ("main", SLIP_S + 1.5, "Hall2"))
    files, (before, after), notes = take.release(tmp_path / "v")

    recording = recording_of(files)
    ((kind, cause, since_s, until_s, included),) = quality(recording, "gaze-main")
    assert (kind, cause, until_s, included) == ("uncalibrated", "calibration_off", TAKE_S, False)
    assert 2 <= since_s <= SLIP_S
    for name in ("gaze-main", "head_pose-main"):
        assert times_s(files, name)[[0, -1]] == pytest.approx([0, since_s], abs=0.1)
    assert times_s(files, "skeleton-main")[-1] == pytest.approx(TAKE_S, abs=0.1)

    assert (before["camera"]["placed_by"], bool(before["gaze"])) == ("headset", True)
    assert (after["camera"]["placed_by"], after["gaze"]) == ("mocap", None)
    unknown = [("missing", "calibration_off", since_s, TAKE_S, False)]
    assert quality(after, "gaze_target-main") == quality(recording, "gaze_target-main") == unknown
    assert quality(before, "gaze_target-main") == []
    assert "The headset of main was off its calibration" in notes
    assert "tracked head" not in notes

    streams = files.json("recordings/recording001/recording.json")["streams"]
    (gaze,) = [each for each in streams if each["description"]["name"] == "gaze-main"]
    assert quality(gaze, "gaze-main") == quality(recording, "gaze-main")
    assert gaze["gaps"] == [pytest.approx({"start": since_s, "end": TAKE_S}, abs=0.06)]
    (row,) = pq.read_table(pa.BufferReader(files["data/recordings-train.parquet"])).to_pylist()
    assert row["quality"] == recording["quality"]
    assert b"| uncalibrated | calibration_off | The headset had slipped" in files["DATASHEET.md"]

    whole, (before, after), notes = take.release(tmp_path / "all", unfit=True)
    assert times_s(whole, "gaze-main")[-1] == pytest.approx(TAKE_S, abs=0.1)
    assert quality(recording_of(whole), "gaze-main") == [(kind, cause, since_s, until_s, True)]
    assert (before["unfit"], after["unfit"]) == (False, True)
    assert "Released, although uncalibrated" in notes


def test_a_reference_with_no_view_has_its_own_cause(take, tmp_path):
    """Nobody wears a headset, and the cameras lose main for a second."""
    room = with_meshes(take.database, hall(mocap_origin=at(0, 0, 0)))
    main = take.bench.add_agent("motive", studies.skeleton("Zelda", at(0, 0, 0, 180), "main"))
    hold(take.bench, "room", room)
    session_id = take.begin()
    for main.device.lost, main.device.silent in ((0, 0), (1, 0), (0, 0), (0, 1), (0, 0)):
        take.bench.run(1)
    hold(take.bench, "room", None)
    take.bench.run(1)
    said = [("main", 0.1, "Cube"), ("main", 1.1, "Cube"), ("interlocutor", 2.1, "Cube")]
    take.finish(session_id, *said, ("main", 3.1, "Cube"), ("main", 5.1, studies.NO_OBJECT))
    files, found, notes = take.release(tmp_path / "v")
    causes = [None, "not_tracked", "no_head", "device_silent", "no_room"]
    assert [each["no_view_cause"] for each in found] == causes
    assert "References with no view: 1. The device sent nothing." in notes

    assert quality(recording_of(files), "skeleton-main") == [
        ("frozen", "not_tracked", 1, 2, False),
        ("missing", "device_silent", 3, 4, False),
    ]
    kept = np.histogram(times_s(files, "skeleton-main"), range(7))[0]
    assert kept == pytest.approx([60, 0, 60, 0, 60, 60], abs=2)
    assert files.json("release.json")["left_out"]["frozen stretches of streams"] == 1
    assert "Left out as frozen: 1.0 s of motive/skeleton/Zelda" in notes
    assert found_in(files.zipped, ["zelda"]) == {}


def test_a_stream_whose_times_may_be_off_by_seconds_is_left_out_with_its_rays(take, tmp_path):
    _, motive = take.in_hall()
    motive.probe_delay_ns = FAR_NS
    session_id = take.begin()
    take.bench.run(2)
    take.finish(session_id, ("main", 0.1, "Cube"), ("interlocutor", 1.1, "Cube"))
    files, (main, other), notes = take.release(tmp_path / "v")
    assert [name for name in files if "skeleton" in name or "marker" in name] == []
    assert quality(recording_of(files), "skeleton-interlocutor") == [
        ("loosely_timed", "error_large", 0, 2, False)
    ]
    assert (other["no_view_cause"], other["pointing"]) == ("error_large", [])
    assert not len(table(files, "pointing_target-interlocutor-left-arm"))
    assert (main["visibility"], main["visible_people"]) == ("visible", [])
    # The simulator places main's headset in the room, so that needs no calibration.
    assert main["gaze"]["dwells"] == [{"target": "Cube", "share": 1}]
    assert times_s(files, "gaze-main")[-1] == pytest.approx(2, abs=0.1)
    assert "Left out as loosely timed: 2.0 s of motive/marker_set/Zelda, motive/skel" in notes
    assert "give --unfit" in notes

    whole, (main, other), _ = take.release(tmp_path / "all", unfit=True)
    assert len(table(whole, "skeleton-interlocutor")) == pytest.approx(120, abs=2)
    assert (other["visibility"], other["unfit"]) == ("visible", True)
    assert main["visible_people"]


@pytest.mark.parametrize("far", ["audio", "unity"])
def test_nothing_is_matched_with_speech_if_that_or_the_room_is_loosely_timed(take, tmp_path, far):
    {"audio": take.card, "unity": take.in_hall()[0]}[far].probe_delay_ns = FAR_NS
    session_id = take.begin()
    take.bench.run(2)
    take.finish(session_id, ("interlocutor", 0.6, "Cube"))
    files, (said,), _ = take.release(tmp_path / "v")
    assert (said["phrase"], said["no_view_cause"], said["pointing"]) == (
        "the thing",
        "error_large",
        [],
    )
    has_sound = "recordings/recording001/audio.wav" in files
    has_rays = len(table(files, "pointing_target-interlocutor-left-arm")) > 0
    assert (has_sound, has_rays) == (far != "audio", far == "audio")
    assert recording_of(files)["audio"] == ("included" if has_sound else "not included")


def test_only_the_loosely_timed_part_of_a_stream_is_cut(take, tmp_path):
    session_id = take.begin()
    take.bench.run(2)
    take.card.probe_delay_ns = FAR_NS
    take.card.restart()
    take.bench.run(2)
    take.finish(session_id)
    files, *_ = take.release(tmp_path / "v")
    sound, _ = soundfile.read(io.BytesIO(files["recordings/recording001/audio.wav"]))
    assert (sound[: RATE_HZ * 3 // 2].all(), sound[RATE_HZ * 5 // 2 :].any()) == (True, False)
    (stream,) = files.json("recordings/recording001/recording.json")["streams"]
    assert stream["gaps"][-1]["end"] == recording_of(files)["duration"]


def test_a_slow_frame_or_a_hold_up_costs_only_the_samples_around_it(take, tmp_path):
    engine, glove = take.in_hall()[0].device, take.bench.add_agent("g", lab.Glove()).device
    session_id = take.begin()
    take.bench.run(2)
    send = engine.send
    engine.send = lambda numbers: send(numbers[(numbers < 300) | (numbers > 305)])
    glove.held_until_ns = take.bench.true_ns + 340_000_000
    take.bench.run(2)
    take.finish(session_id, ("main", 2.5, "Cube"))
    files, (said,), _ = take.release(tmp_path / "v")
    assert (said["visibility"], said["gaze"]["dwells"][0]["target"]) == ("visible", "Cube")
    streams = files.json("recordings/recording001/recording.json")["streams"]
    (curls,) = [each for each in streams if each["description"]["kind"] == "finger_curls"]
    ((kind, _, start, end, included),) = quality(curls, curls["description"]["name"])
    assert (kind, included, curls["error_ms"] < 50) == ("loosely_timed", False, True)
    assert 1.6 < start <= 2 < 2.34 < end < 3
    kept_s = times_s(files, curls["description"]["name"])
    assert (kept_s[0] < 0.1, kept_s[-1] > 3.9) == (True, True)
    assert not ((kept_s > 2) & (kept_s < 2.5)).any()


def test_imports_that_nothing_places_together_are_left_out(take, tmp_path):
    files = real("speech/mary.wav"), real("optitrack-exports/sample_optitrack_take.csv")
    session_id = run_import(take.database, *files).session_id
    take.amend(session_id, participants=(Participant(pseudonym="P1", role="main"),))
    take.consent("P1")
    take.settle()
    files, _, notes = take.release(tmp_path / "v")
    assert [name for name in files if "recording001/" in name and ".json" not in name] == []
    assert "import/mary.wav" in notes
    assert {each["cause"] for each in recording_of(files)["quality"]} >= {"error_unknown"}


@pytest.mark.parametrize(
    ("boxes", "causes"),
    [(["Sofa"], [None, "boxes"]), (["Wall"], ["boxes", "boxes"])],
)
def test_views_of_boxes_go_in_only_if_asked_and_say_so(take, tmp_path, boxes, causes):
    """The wall fills most of main's view."""
    take.in_hall(boxes)
    session_id = take.begin()
    take.bench.run(2)
    take.finish(session_id, ("main", 0.1, "Cube"), ("main", 1.1, "Sofa"))
    files, found, notes = take.release(tmp_path / "v")
    assert [each["no_view_cause"] for each in found] == causes
    assert sum(name.endswith("color.png") for name in files) == causes.count(None)
    assert "drawn as boxes. Record with the room's meshes, or give --unfit" in notes
    (room,) = files.json("recordings/recording001/recording.json")["rooms"]
    assert [each["object_id"] for each in room["objects"] if each["drawn_as_box"]] == boxes

    whole, found, _ = take.release(tmp_path / "all", unfit=True)
    assert [each["unfit"] for each in found] == list(map(bool, causes))
    assert all(each["image_paths"] for each in found)
    assert b"**Data that is not fit was let in:**" in whole["README.md"]
    zipfile.ZipFile(io.BytesIO(whole.zipped)).extractall(tmp_path / "unpacked")
    (cube,) = BenchmarkSource(tmp_path / "unpacked").select(ReferenceFilter()).items
    assert cube.unfit == bool(causes[0])


def test_a_cause_that_a_labs_own_agent_typed_stays_out(take, tmp_path):
    _, motive = take.in_hall()
    session_id = take.begin()
    take.bench.run(1)
    since_ns, motive.device.silent = motive.collector.clock.counter_ns(), True
    take.bench.run(1)
    motive.collector.report_gap("zelda_left", "Zelda went out.", since_ns)
    motive.device.silent = False
    take.bench.run(1)
    take.finish(session_id)
    files, *_ = take.release(tmp_path / "v")
    assert quality(recording_of(files), "skeleton-interlocutor") == [
        ("missing", "other", 1, 2, False)
    ]
    assert found_in(files.zipped, ["zelda"]) == {}


def test_damage_that_a_release_finds_is_a_gap_and_is_named(take, tmp_path):
    session_id = take.begin()
    take.bench.run(2)
    take.finish(session_id)
    with take.database.write() as tx:
        own = schema.batches.c.sequence == 20
        tx.execute(schema.batches.update().where(own).values(payload=b"noise"))
    files, _, notes = take.release(tmp_path / "v")
    assert "Damaged samples are gaps in 'take' take 1" in notes
    assert [each[:2] for each in quality(recording_of(files), "audio")] == [("missing", "damaged")]


def test_wearers_that_are_corrected_during_the_build_are_followed(take, tmp_path):
    """The skeleton turns out to be main's, and would otherwise go out as somebody else's."""
    take.in_hall()
    session_id = take.begin()
    take.bench.run(1)
    take.finish(session_id, ("main", 0.1, "Cube"))
    streams = take.bench.open(session_id).timeline.streams
    waiting = [{each.id: "main" for each in streams if each.description.kind == "skeleton"}]

    def progress(share, detail=""):
        if waiting and detail.startswith("Streams"):
            take.bench.amend(session_id, wearers=waiting.pop())
            take.settle()

    files = freeze(take, tmp_path / "v", progress, streams=True)
    bodies = [name.rpartition("/")[2] for name in files if "skeleton" in name or "marker" in name]
    assert sorted(bodies) == ["marker_set-main.parquet", "skeleton-main.parquet"]
