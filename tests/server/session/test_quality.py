"""What cannot be trusted is said so in every output, with its cause, and the rest stays."""

import json
from fractions import Fraction

import ezc3d
import numpy as np
import pandas as pd
import pytest
from pympi import Eaf

from deixis.clocks import SECOND_NS
from deixis.quality import LOOSE_ERROR_NS
from deixis_server.formats.bids import writer as bids_writer
from deixis_server.formats.bvh import writer as bvh_writer
from deixis_server.formats.c3d import writer as c3d_writer
from deixis_server.formats.elan import writer as elan_writer
from deixis_server.formats.mcap import writer as mcap_writer
from deixis_server.formats.xdf import writer as xdf_writer
from deixis_server.session.model import Session, Sessions
from deixis_server.session.samples.refit import refit
from tests.server.formats.test_xdf_mcap import load_mcap, load_xdf
from tests.server.scenes.test_targets import arrays
from tests.support.bench import Bench
from tests.support.lab import Headset, Mocap, begin
from tests.support.moving import own_bench
from tests.support.slipped import SLIP_S, TAKE_S, slipped_take
from tests.support.staged import at, hall, hold, two_people


def seconds(segment):
    return round(segment.start_ns / SECOND_NS, 1), round(segment.end_ns / SECOND_NS, 1)


def exported(module, session, folder):
    (folder := folder / module.__name__).mkdir()
    module.write(session, folder, lambda *_: None)
    return folder


def test_a_headset_that_slips_keeps_its_earlier_targets_and_the_rest_is_unknown(sqlite, tmp_path):
    bench = Bench(sqlite)
    session = Session(bench.finish(slipped_take(bench)))
    off = {each.stream: each for each in session.quality if each.kind == "uncalibrated"}
    assert {"quest/head", "quest/gaze"} <= off.keys()
    since_s, until_s = seconds(off["quest/gaze"])
    assert SLIP_S - 2 < since_s <= SLIP_S
    assert until_s == TAKE_S

    streams = {each.id: each for each in session.targets().streams}
    gaze, arm = streams["main-gaze"], streams["interlocutor-left-arm"]
    assert (seconds(gaze.spans[0])[0], seconds(gaze.spans[-1])[1]) == (0, since_s)
    assert [(*seconds(each), each.cause) for each in gaze.unknown] == [
        (since_s, TAKE_S, "calibration_off")
    ]
    assert (seconds(arm.spans[-1])[1], arm.unknown) == (TAKE_S, [])

    rays = arrays(session.scene, "main-gaze", rate_hz=Fraction(30))
    after = rays["time_ns"] > off["quest/gaze"].start_ns + 50_000_000
    assert set(rays["target"][after]) == {"[unknown]"}
    assert rays["target"][10].startswith("Hall")

    (path,) = exported(elan_writer, session, tmp_path).glob("*.eaf")
    *_, (start_ms, end_ms, text) = sorted(Eaf(path).get_annotation_data_for_tier("main - gaze"))
    assert (round(start_ms / 1000, 1), end_ms / 1000) == (since_s, TAKE_S)
    assert text.startswith("[unknown] quest/head: The headset of main was off its calibration")
    pointed = Eaf(path).get_annotation_data_for_tier("interlocutor - pointing, left arm")
    assert (
        [text for *_, text in pointed] == [each.target for each in arm.spans if each.target] != []
    )

    refit(session.recording)
    mended = Session(bench.open(session.id))
    (gaze,) = [each for each in mended.targets().streams if each.by == "gaze"]
    assert (seconds(gaze.spans[-1])[1], gaze.unknown) == (TAKE_S, [])


def test_targets_are_unknown_while_there_is_no_room(sqlite):
    bench = Bench(sqlite)
    two_people(bench)
    session_id, _ = begin(bench, 1)
    for room in (None, hall(mocap_origin=at(1, 0, 0, 180))):
        bench.run(1)
        hold(bench, "room", room)
    bench.run(1)
    for stream in Session(bench.finish(session_id)).targets().streams:
        assert [(*seconds(each), each.cause) for each in stream.unknown] == [(1, 2, "no_room")]


def test_a_gap_as_short_as_a_blink_is_unknown(sqlite):
    bench = Bench(sqlite)
    main, _ = two_people(bench)
    session_id, _ = begin(bench, 1)
    for main.silent, length_s in ((False, 0.5), (True, 0.3), (False, 0.5)):
        bench.run(length_s)
    arm, *_ = Session(bench.finish(session_id)).targets().streams
    assert [seconds(each) for each in arm.unknown] == [(0.5, 0.8)]


def test_the_leap_of_a_skeleton_that_is_found_again_does_not_ring_at_a_lower_rate(sqlite):
    bench = Bench(sqlite)
    main, _ = two_people(bench)
    session_id, _ = begin(bench, 1)
    for main.lost, x_m in ((False, 1), (True, 1), (False, 2)):
        main.place = at(x_m, 0, 0)
        bench.run(1)
    hip = bench.select(session_id, "a/skeleton/main", rate_hz=Fraction(25))
    time_s, x_m = hip["time_ns"] / SECOND_NS, hip["values"][:, 0, 0]
    assert x_m[time_s < 1.98] == pytest.approx(1, abs=1e-4)
    assert x_m[time_s > 2.02] == pytest.approx(2, abs=1e-4)


def test_times_that_may_be_far_off_are_listed(sqlite):
    bench = Bench(sqlite)
    bench.add_agent("near")
    bench.add_agent("far").probe_delay_ns = 400_000_000
    session_id, _ = begin(bench)
    bench.run(2)
    (loose,) = Session(bench.finish(session_id)).quality
    assert (loose.stream, loose.kind, seconds(loose)) == ("far/counter", "loosely_timed", (0, 2))


def test_a_hold_up_that_passes_the_limit_only_with_a_calibrations_error_costs_no_more(sqlite):
    bench = Bench(sqlite)
    bench.add_agent("motive", Mocap()).probe_delay_ns = 26_000_000
    headset = bench.add_agent("quest", Headset(stamps=False, parts=("head",))).device
    added_ns = bench.calibrate().alignment.latency_error_ns
    session_id = bench.start()
    bench.run(1)
    send, first = headset.send, bench.true_ns * 72 // SECOND_NS + 3
    headset.send = lambda numbers: send(numbers[(numbers < first) | (numbers > first + 1)])
    bench.run(1)
    session = Session(bench.finish(session_id))
    (clock_segment,) = next(
        s for s in session.timeline.streams if s.agent == "quest"
    ).clock_segments
    assert clock_segment.error_ns - added_ns < LOOSE_ERROR_NS < clock_segment.error_ns
    (loose,) = [each for each in session.quality if each.kind == "loosely_timed"]
    assert 0.8 < seconds(loose)[0] <= 1 < seconds(loose)[1] < 1.4


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """The cameras lose the skeleton called main for a second, and the other person wore it."""
    with own_bench(folder := tmp_path_factory.mktemp("swapped")) as bench:
        called_main, _ = two_people(bench)
        people = [{"pseudonym": "P1", "role": "main"}, {"pseudonym": "P2", "role": "interlocutor"}]
        session_id, _ = begin(bench, 1, participants=people)
        for called_main.lost in (False, True, False):
            bench.run(1)
        a, b = (each.id for each in bench.finish(session_id).timeline.streams)
        bench.amend(session_id, wearers={a: "interlocutor", b: "main"})
        yield Sessions(bench.database, folder).open(session_id)


def test_a_frozen_skeleton_is_missing_in_each_formats_own_way(swapped, tmp_path):
    (frozen,) = swapped.quality
    assert (frozen.stream, frozen.kind, seconds(frozen)) == ("a/skeleton/main", "frozen", (1, 2))
    lost = pytest.approx(list(range(61, 121)), abs=2)

    (path,) = exported(c3d_writer, swapped, tmp_path).glob("*.c3d")
    read = ezc3d.c3d(str(path))
    labels = read["parameters"]["POINT"]["LABELS"]["value"]
    invalid = np.isnan(read["data"]["points"][0])
    assert np.flatnonzero(invalid[labels.index("interlocutor:Head_joint")])[:60].tolist() == lost
    assert not invalid[labels.index("main:Head_joint")].any()

    (path,) = exported(bids_writer, swapped, tmp_path).glob("sub-P2/*/motion/*_motion.tsv")
    table = pd.read_csv(path, sep="\t", header=None)
    assert table[table[1].isna()][0].agg(["min", "max"]).tolist() == pytest.approx([1, 2], abs=0.04)

    topics, _ = load_mcap(exported(mcap_writer, swapped, tmp_path) / "session.mcap")
    time_ns, _ = topics["/streams/a/skeleton/interlocutor/poses"]
    assert np.diff(time_ns).max() / SECOND_NS == pytest.approx(1, abs=0.04)

    streams, _ = load_xdf(*exported(xdf_writer, swapped, tmp_path).glob("*.xdf"))
    ((kind, name, end_s, _),) = streams["quality"]["time_series"]
    assert (kind, name) == ("frozen", "a/skeleton/interlocutor")
    assert [*streams["quality"]["time_stamps"], float(end_s)] == pytest.approx([1, 2], abs=0.04)


def test_files_are_named_for_whoever_wore_the_skeleton(swapped, tmp_path):
    folder = exported(bvh_writer, swapped, tmp_path)
    files = {
        each["file"]: each for each in json.loads((folder / "about.json").read_text())["files"]
    }
    main, other = files["b-skeleton-main.bvh"], files["a-skeleton-interlocutor.bvh"]
    assert (main["participant"], main["recorded_as"]) == ("P1", "b/skeleton/interlocutor")
    assert (main["held_frames"], len(other["held_frames"])) == ([], 1)
    # Main stood 3 m along z.
    root_cm = (folder / main["file"]).read_text().splitlines()[-1].split()[:3]
    assert float(root_cm[2]) == pytest.approx(300, abs=5)
