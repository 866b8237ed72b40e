"""A take in which somebody changes Motive's settings, held to the truth of what moved."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from deixis import Client
from deixis_server.formats.bids import writer as bids_writer
from deixis_server.formats.bvh import writer as bvh_writer
from deixis_server.formats.c3d import writer as c3d_writer
from deixis_server.formats.mcap import writer as mcap_writer
from deixis_server.formats.xdf import writer as xdf_writer
from deixis_server.scenes.rooms.library import Library
from deixis_server.session.model import Session
from deixis_server.storage.database import Database
from tests.server.formats.test_bids import System
from tests.server.formats.test_bvh import off_mm, posed
from tests.server.formats.test_xdf_mcap import load_mcap, load_xdf, xyz
from tests.support import moving
from tests.support.bench import Bench
from tests.support.moving import Studio, Take
from tests.support.processes import TOKEN
from tests.support.staged import CUBE_GLB, CUBE_SHA256, at, hall, hold

# Places are held to 2 mm: a hand moves more in the 1 ms to which so short a stream is timed.
CHANGES = [("bone_space", "parent"), ("up_axis", "z"), ("scale", 1000), ("up_axis", "y")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, start_shared_hub):
    """One change each second. A second Motive shows the same dancer, and is left alone."""
    folder = tmp_path_factory.mktemp("settings")
    url = f"sqlite:///{folder}/deixis.sqlite"
    with closing(Database(url)) as database:
        bench = Bench(database)
        Library(database).add_geometry(CUBE_SHA256, CUBE_GLB)
        hold(bench, "room", hall(mocap_origin=at(0, 0, 0)))
        studio = bench.add_agent("mocap", Studio(bone_space="global")).device
        bench.add_agent("other", Studio("interlocutor"))
        take, alarms = Take(bench), []
        bench.run(1)
        for setting, value in CHANGES:
            setattr(studio, setting, value)
            bench.run(1)
            bench.preflight.keep_watch()
            alarms.append(" ".join(bench.preflight.report().alarms))
        take.without(studio, 0.5)
        take.finish(0.5)
        hub = start_shared_hub(folder, url)
        session = Client(hub.url, TOKEN).session(take.id)
        yield SimpleNamespace(take=take, alarms=alarms, session=session)


def test_the_operator_sees_each_change_within_a_second(lab):
    words = ("Coordinates changed to Local", "streams with z up", "at scale 1000")
    seen = [[each in alarms for each in words] for alarms in lab.alarms]
    assert seen == [[1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1]]
    stored = " ".join(each["message"] for each in lab.session.details["findings"])
    assert all(each in stored for each in words)


def test_only_the_true_gap_counts_as_missing(lab):
    session = Session(lab.take.scene.recording)
    assert len([s for s in lab.session.streams if s.name == "mocap/skeleton/main"]) == 3
    missing = [each for each in session.quality if each.kind == "missing"]
    assert {(round(s.start_ns / 1e9, 1), round(s.end_ns / 1e9, 1)) for s in missing} == {(5, 5.5)}
    assert session.timeline.summary().gap_count == 1


@pytest.mark.parametrize("rate", [None, 50])
def test_a_name_reads_the_whole_take(lab, rate):
    body = lab.session.read("skeleton/main", rate=rate)
    about = body.description
    assert (about.bone_space, about.coordinate_frame[-4:], len(body.gaps)) == ("global", "y up", 1)
    seen = np.isfinite(body.values).all(axis=(1, 2))
    assert (np.diff(body.time_ns) > 0).all()
    # On a grid, nothing is blended from one stream into the next.
    assert seen.sum() == pytest.approx(5.5 * (rate or 120), abs=4)
    truth = moving.dancer(lab.take.zero_s + body.time_s[seen])
    assert off_mm(body.values[seen, :, :3], truth) < 2

    markers = lab.session.read("mocap/labelled_markers", 0, 5)
    truth_m = moving.markers(lab.take.zero_s + markers.time_s)
    assert markers.values.reshape(600, -1, 3)[:, :-1] == pytest.approx(truth_m, abs=0.002)


def test_exports_have_one_skeleton_that_never_leaps(lab, tmp_path):
    take = lab.take
    files = take.export(bvh_writer, tmp_path / "bvh")["files"]
    (own,) = [each["file"] for each in files if "main" in each["file"]]
    time_s, places_m = posed(tmp_path / "bvh" / own, range(5, 590, 10))
    assert off_mm(places_m, moving.dancer(take.zero_s + time_s)) < 2

    take.export(bids_writer, tmp_path / "bids")
    system = System(tmp_path / "bids", "main", "skeleton")
    places_m, seen = system.values("mocap", "POS"), system.time_s < 4.99
    assert len(places_m) == pytest.approx(720, abs=1)
    assert off_mm(places_m[seen], moving.dancer(take.zero_s + system.time_s[seen])) < 2


def test_containers_have_every_sample_in_a_stream_that_states_its_settings(lab, tmp_path):
    take, name = lab.take, "mocap/skeleton/main_"
    take.export(xdf_writer, tmp_path)
    streams, _ = load_xdf(tmp_path / "session.xdf")
    own = [s for key, s in streams.items() if key.startswith(name) and "extras" not in key]
    told = [
        (d["bone_space"][0], d["coordinate_frame"][0][-4:]) for s in own for d in s["info"]["desc"]
    ]
    assert sorted(told) == [("global", "y up"), ("parent", "y up"), ("parent", "z up")]
    assert sum(len(each["time_stamps"]) for each in own) == pytest.approx(5.5 * 120, abs=1)

    take.export(mcap_writer, tmp_path)
    topics, _ = load_mcap(tmp_path / "session.mcap")
    own = [each for key, each in topics.items() if name in key and key.endswith("/poses")]
    time_s = np.concatenate([time_ns for time_ns, _ in own]) / 1e9
    places_m = [[xyz(p.position) for p in sample.poses] for _, sent in own for sample in sent]
    assert len(time_s) == pytest.approx(5.5 * 120, abs=1)
    assert off_mm(np.array(places_m), moving.dancer(take.zero_s + time_s)) < 2


@pytest.mark.filterwarnings("ignore:No analog data found")
def test_c3d_has_one_column_for_each_point(lab, tmp_path):
    from tests.server.formats.test_c3d import read  # Skips without ezc3d.

    lab.take.export(c3d_writer, tmp_path)
    file = read(next(tmp_path.glob("*.c3d")))
    (head,) = [label for label in file.labels if "main" in label and "Head" in label]
    truth = moving.dancer(lab.take.zero_s + file.time_s[5:590:10])
    assert off_mm(file.of([head])[5:590:10, 0], truth[:, moving.BONES.index("Head")]) < 2


def test_pointing_is_that_of_the_dancer_whose_settings_stayed(lab):
    own, other = (lab.session.read(f"{who}-left-arm", 0, 4.9) for who in ("main", "interlocutor"))
    assert len(own) == pytest.approx(4.9 * 120, abs=1)
    assert own["ray"] == pytest.approx(other["ray"], abs=1e-3)
    report = Session(lab.take.scene.recording).targets(0, 4.9)
    assert ([each.unknown for each in report.streams], report.notes) == ([[]] * 4, ())
