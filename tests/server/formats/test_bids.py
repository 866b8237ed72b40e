"""BIDS-Motion, checked by the standard's own validator and read by pandas."""

import json
import os
import subprocess
from datetime import datetime
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from deno import find_deno_bin
from scipy.spatial.transform import Rotation

from deixis.errors import ConflictError
from deixis_agents.gloves.hands import NODES
from deixis_server.formats.bids import writer as bids_writer
from deixis_server.formats.bids.subjects import label
from deixis_server.formats.bvh import writer as bvh_writer
from deixis_server.formats.c3d import writer as c3d_writer
from deixis_server.formats.wav import bwf_writer
from tests.support import heads, moving
from tests.support.bench import UNIX_NS, Bench
from tests.support.lab import Headset, Mocap
from tests.support.moving import BONES, Studio, Take

XYZ, QUATERNION = ("x", "y", "z"), ("quat_x", "quat_y", "quat_z", "quat_w")


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """Main's dancer has a gap at 1 s. The other starts late, and a third is nobody's."""
    with moving.own_bench(tmp_path_factory.mktemp("bench")) as bench:
        main = bench.add_agent("mocap", Studio(up_axis="z")).device
        other = bench.add_agent("other", Studio("interlocutor", bone_space="global")).device
        bench.add_agent("third", Studio("Åsa\t甲")).device.hidden = True
        glove = bench.add_agent("gloves", moving.glove()).device
        headset = bench.add_agent("quest", Headset()).device
        bench.add_agent("dead", dead := moving.glove())
        bench.run(0.5)
        other.silent = dead.silent = True
        people = [("P-01", "main"), ("=乙", "interlocutor")]
        take = Take(
            bench,
            name="../Försök_1",
            scenario="Show & tell",
            participants=[{"pseudonym": name, "role": role} for name, role in people],
        )
        take.without(other, 1)
        take.without(main, 0.5)
        take.mark('=1+1\t"拍手"\nnow')
        glove.fields["wearer"], headset.eyes_open = "main", False
        take.without(glove, 0.5)
        take.folder, take.headset = tmp_path_factory.mktemp("bids"), headset
        take.finish(1).export(bids_writer, take.folder)
        return take


def table(path, **options):
    return pd.read_csv(path, sep="\t", na_values="n/a", keep_default_na=False, **options)


class System:
    def __init__(self, folder, subject, name):
        (path,) = folder.glob(f"sub-{subject}/ses-*/motion/*_tracksys-{name}_motion.tsv")
        self.beside = lambda ending: path.with_name(path.name.replace("motion.tsv", ending))
        self.channels, self.rows = table(self.beside("channels.tsv")), table(path, header=None)
        assert len(self.channels) == self.rows.shape[1]
        self.sidecar = json.loads(self.beside("motion.json").read_text())
        self.time_s = self.rows.loc[:, self.channels.type == "LATENCY"].to_numpy()[:, 0]

    def values(self, frame, kind, components=XYZ):
        """Shaped (samples, points, components), by what channels.tsv says of each column."""
        own = self.channels.query(f"reference_frame == '{frame}' and type == '{kind}'")
        columns = [own.index[own.component == each] for each in components]
        return np.stack([self.rows[each].to_numpy(float) for each in columns], axis=-1)


def validated(folder, cache):
    """The validator's own command would allow it the network."""
    program = files("bids_validator_deno") / "bids-validator.js"
    flags = ["--allow-read", "--allow-env", "--allow-sys", "--no-prompt"]
    done = subprocess.run(
        [find_deno_bin(), "run", *flags, program, folder, "--json", "--max-rows", "-1"],
        env=os.environ | {"DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(cache)},
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_the_validator_finds_no_error(take, tmp_path):
    report = validated(take.folder, tmp_path)
    issues = report["issues"]["issues"]
    assert [each for each in issues if each["severity"] == "error"] == []
    # What only the lab can say: its name, its authors and its devices' makers.
    assert {each["code"] for each in issues} <= {
        "JSON_KEY_RECOMMENDED",
        "SIDECAR_KEY_RECOMMENDED",
        "NO_AUTHORS",
        "TOO_FEW_AUTHORS",
    }
    assert report["summary"]["dataTypes"] == ["motion"]
    raw = [p for p in take.folder.rglob("*") if p.is_file() and "sourcedata" not in p.parts]
    assert report["summary"]["totalFiles"] == len(raw)


def test_a_device_that_sent_nothing_is_named(take):
    about = json.loads((take.folder / "sourcedata/ses-Forsok1take1/about.json").read_text())
    assert about["left_out"] == [{"stream": "dead/hand/left", "reason": "It sent no samples."}]


def test_each_thing_is_filed_with_its_wearer(take):
    people = table(take.folder / "participants.tsv").fillna("").set_index("role")
    assert people.pseudonym.to_dict() == {"main": "P-01", "interlocutor": "'=乙", "unassigned": ""}
    assert people.participant_id["main"] == "sub-P01"
    filed = {}
    for role, subject in people.participant_id.items():
        (path,) = (take.folder / subject).glob("ses-Forsok1take1/*_scans.tsv")
        scans = table(path)
        sidecars = [(path.parent / name).with_suffix(".json") for name in scans.filename]
        filed[role] = {json.loads(each.read_text())["TrackingSystemName"] for each in sidecars}
        assert {datetime.fromisoformat(t).timestamp() for t in scans.acq_time} == {UNIX_NS / 1e9}
    assert filed["interlocutor"] == {"other/skeleton/interlocutor", "other/marker_set/interlocutor"}
    assert filed["unassigned"] == {"third/skeleton/Åsa\t甲", "third/marker_set/Åsa\t甲"}
    assert filed["main"] == {
        *("mocap/skeleton/main", "mocap/marker_set/main", "quest/head", "quest/gaze"),
        *(
            "gloves/hand/left",
            *(f"{agent}/rigid_body/wand" for agent in ("mocap", "other", "third")),
        ),
    }


@pytest.mark.parametrize(("subject", "gap_s"), [("P01", (1, 1.5)), (label("=乙"), (0, 1))])
def test_bones_are_as_sent_at_their_latencies_and_rows_go_on_in_a_gap(take, subject, gap_s):
    system = System(take.folder, subject, "skeleton")
    places_m, turns = system.values("mocap", "POS"), system.values("mocap", "ORNT", QUATERNION)
    seen = ~np.isnan(places_m[:, 0, 0])
    truth = moving.dancer(take.zero_s + system.time_s[seen])
    assert list(system.channels.tracked_point.dropna().unique()) == BONES
    assert np.abs(places_m[seen] - truth[..., :3, 3]).max() < 5e-4
    turned = Rotation.from_quat(turns[seen].reshape(-1, 4)).as_matrix()
    assert np.abs(turned - truth[..., :3, :3].reshape(-1, 3, 3)).max() < 1e-3

    assert system.time_s[~seen][[0, -1]] == pytest.approx(gap_s, abs=0.012)
    assert system.time_s == pytest.approx(np.arange(len(seen)) / 120, abs=1 / 120)
    assert len(seen) == pytest.approx(360, abs=1)
    assert system.sidecar["SamplingFrequency"] == 120
    assert system.sidecar["SamplingFrequencyEffective"] == pytest.approx(120.036, abs=0.005)
    gap, marker = table(system.beside("events.tsv")).itertuples()
    assert (gap.onset, gap.onset + gap.duration) == pytest.approx(gap_s, abs=0.01)
    assert (gap.trial_type, marker.trial_type, marker.onset) == ("gap", "marker", 1.5)
    assert marker.value == '\'=1+1 "拍手" now'


def test_markers_and_props_are_as_sent_or_missing(take):
    markers = System(take.folder, "unassigned", "markerset*")
    places_m = markers.values("mocap", "POS")
    assert np.isnan(places_m[:, 0]).all()
    assert np.abs(places_m - moving.markers(take.zero_s + markers.time_s))[:, 1:].max() < 5e-4
    seen, hidden = (System(take.folder, "P01", f"rigidbodywand{end}") for end in ("", "x3"))
    off_m = seen.values("mocap", "POS")[:, 0] - moving.wand(take.zero_s + seen.time_s)[:, :3, 3]
    assert np.abs(off_m[:100]).max() < 5e-4
    assert np.isnan(hidden.values("mocap", "POS")).all()


def test_a_glove_in_two_streams_is_one_system_in_two_frames(take):
    system = System(take.folder, "P01", "handleft")
    assert len(system.sidecar["Deixis"]["stream_ids"]) == 2
    assert system.sidecar["TrackedPointsCount"] == len(NODES)
    for frame, truth, missing_s in (("glove", moving.hand, 1.5), ("mocap", moving.gloved, 1)):
        off_m = system.values(frame, "POS") - truth(take.zero_s + system.time_s)[..., :3, 3]
        assert np.nanmax(np.abs(off_m)) < 1e-3
        absent_s = system.time_s[np.isnan(off_m[:, 0, 0])]
        assert absent_s[[0, -1]] == pytest.approx([missing_s, 2], abs=0.02)
    assert system.time_s == pytest.approx(np.arange(len(system.time_s)) / 90, abs=1 / 90)


def test_a_headset_with_no_calibration_keeps_its_own_frames(take):
    head, gaze = (System(take.folder, "P01", name) for name in ("head", "gaze"))
    levels = json.loads(head.beside("channels.json").read_text())["reference_frame"]["Levels"]
    assert levels.keys() == {"headset_room"}
    assert "was not calibrated" in head.sidecar["Deixis"]["not_in_mocap"]
    assert levels["headset_room"]["Description"] == "headset room, right-handed, y up"
    truth = heads.headset_at(take.zero_s + head.time_s)
    assert np.abs(head.values("headset_room", "POS")[:, 0] - truth[:, :3, 3]).max() < 0.003

    directions, is_open = gaze.values("headset", "MISC"), gaze.time_s < 1.49
    sent = [take.headset.gaze(take.zero_s + at) for at in gaze.time_s[is_open]]
    assert np.abs(directions[is_open, 1] - sent).max() < 1e-3
    assert np.isnan(directions[gaze.time_s > 1.51]).all()


def test_a_calibrated_headset_is_in_the_mocap_frame_too(sqlite, tmp_path):
    bench = Bench(sqlite)
    bench.add_agent("mocap", Mocap())
    bench.add_agent("quest", Headset(late_ms=30))
    bench.calibrate(7)
    take = Take(bench, after_s=0).finish(1)
    take.export(bids_writer, tmp_path)

    head, gaze = (System(tmp_path, "main", name) for name in ("head", "gaze"))
    truth = heads.head_at(take.zero_s + head.time_s) @ heads.OFFSET
    assert np.abs(head.values("mocap", "POS")[:, 0] - truth[:, :3, 3]).max() < 0.005
    assert np.abs(gaze.values("mocap", "POS").mean(axis=1) - truth[:, :3, 3]).max() < 0.005


def test_a_skeleton_that_repeats_its_pose_is_said_to_be_frozen(sqlite, tmp_path):
    """The second time lasts longer than what is read at once."""
    bench = Bench(sqlite)
    skeleton = bench.add_agent("mocap", moving.loose_bones("global")).device
    take, moves = Take(bench), skeleton.values
    for still_s in (0.5, 11):
        bench.run(1)
        skeleton.values = lambda time_s: moves(0 * time_s)
        bench.run(still_s)
        skeleton.values = moves
    take.finish(0.5).export(bids_writer, tmp_path / "bids")

    events = table(System(tmp_path / "bids", "unassigned", "skeleton").beside("events.tsv"))
    assert list(events.trial_type) == ["frozen", "frozen"]
    assert np.allclose(events[["onset", "duration"]], [(1, 0.5), (2.5, 11)], atol=0.04)
    (file,) = take.export(bvh_writer, tmp_path / "bvh")["files"]
    assert np.allclose(file["frozen_s"], [(1, 1.5), (2.5, 13.5)], atol=0.04)


def test_a_glove_that_changes_hands_is_filed_with_each_wearer_in_turn(sqlite, tmp_path):
    bench = Bench(sqlite)
    glove = bench.add_agent("gloves", moving.glove()).device
    take = Take(bench)
    bench.run(1)
    glove.fields["wearer"] = "interlocutor"
    take.finish(1).export(bids_writer, tmp_path)

    for wearer, worn_s in (("main", (0, 1)), ("interlocutor", (1, 2))):
        system = System(tmp_path, wearer, "handleft")
        seen_s = system.time_s[~np.isnan(system.values("glove", "POS")[:, 0, 0])]
        assert seen_s[[0, -1]] == pytest.approx(worn_s, abs=0.02)


def test_labels_keep_apart_what_ascii_cannot():
    names = ["甲", "乙", "P1甲", "P1", "!", "x" * 40 + "1", "x" * 40 + "2"]
    labels = {label(name) for name in names}
    assert len(labels) == len(names)
    assert all(each.isascii() and each.isalnum() and len(each) <= 30 for each in labels)


@pytest.mark.parametrize("module", [bids_writer, bvh_writer, bwf_writer, c3d_writer])
def test_a_session_whose_devices_sent_nothing_has_nothing_to_export(sqlite, tmp_path, module):
    bench = Bench(sqlite)
    studio = bench.add_agent("mocap", Studio()).device
    bench.run(0.5)
    studio.silent = True
    with pytest.raises(ConflictError, match=r"^take has no .* The format zip has all"):
        Take(bench, after_s=0.5).finish(1).export(module, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []
