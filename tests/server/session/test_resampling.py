"""Streams at a common rate, in one frame, and headsets tied to it through their recentrings."""

from fractions import Fraction

import numpy as np
import pytest

from deixis.calibration import PoorCalibrationError
from deixis.errors import BadInputError, ConflictError
from deixis.rig import Rig
from deixis_server.session.samples.refit import refit
from tests.support import heads
from tests.support.bench import Bench
from tests.support.lab import Card, Headset, Mocap, begin
from tests.tiers import long

SKELETON = "mocap/skeleton/Main"
RECENTRED = heads.transform((0.6, 0, 0.2), (170, 0.6, -0.4))


def lab(database, up_axis="y", rig=None, **headset):
    bench = Bench(database, rig)
    mocap = bench.add_agent("mocap", Mocap(up_axis=up_axis), ppm=-80).device
    return bench, mocap, bench.add_agent("headset", Headset(late_ms=30, **headset), 5, 120).device


def record(bench, seconds=3):
    session, start_ns = begin(bench, after_s=3)
    bench.run(seconds)
    bench.finish(session)
    return session, start_ns


def worst(poses, truth):
    """Millimetres and degrees."""
    return np.max(
        [heads.off_by(pose, each) for pose, each in zip(poses, truth, strict=True)], axis=0
    )


def gaze_errors(bench, session, start_ns, headset, **options):
    """Of the left eye's origin in millimetres, and of its direction in degrees."""
    got = bench.select(session, "headset/gaze", space="mocap", **options)
    time_s = (got["time_ns"] + start_ns) / 1e9
    worn = heads.head_at(time_s, **headset.movement) @ heads.OFFSET
    origins = (worn @ (-0.03, 0, 0, 1))[:, :3]
    directions = np.einsum("nij,nj->ni", worn[:, :3, :3], [headset.gaze(s) for s in time_s])
    rays = got["values"][:, 0].astype(float)
    sines = np.linalg.norm(np.cross(rays[:, 3:], directions), axis=1)
    angles_rad = np.arctan2(sines, np.sum(rays[:, 3:] * directions, axis=1))
    return 1000 * np.linalg.norm(rays[:, :3] - origins, axis=1), np.degrees(angles_rad)


@pytest.mark.parametrize("up_axis", ["y", "z"])
def test_every_stream_comes_on_one_grid_in_one_frame(sqlite, up_axis):
    bench, _, headset = lab(sqlite, up_axis)
    bench.add_agent("card", Card(ppm=200))
    made = bench.calibrate()
    assert (made.head, made.alignment.latency_ns) == (SKELETON, pytest.approx(30e6, abs=1e6))
    session, start_ns = record(bench, 7)
    options = {"rate_hz": Fraction(30_000, 1001), "space": "mocap", "bones": "global", "start": 0.5}
    names = (SKELETON, "headset/head", "headset/face", "mocap/labelled_markers", "card/microphones")
    body, head, *others = (bench.select(session, name, **options) for name in names)
    for got in (body, head, *others):
        assert got["time_ns"].tolist() == [round(n * 1001e9 / 30_000) for n in range(15, 210)]
        assert got["present"].all()
    truth = heads.head_at((body["time_ns"] + start_ns) / 1e9)
    assert np.less(worst(body["values"][:, 1], truth), (0.2, 0.05)).all()
    assert np.less(worst(head["values"], truth @ heads.OFFSET), (3, 0.4)).all()
    for rate in ({}, {"rate_hz": Fraction(60)}):
        assert np.less(
            np.max(gaze_errors(bench, session, start_ns, headset, **rate), axis=1), (3, 0.4)
        ).all()


def test_resampling_never_bridges_a_gap_or_an_eye_that_was_shut(sqlite):
    bench, mocap, headset = lab(sqlite)
    card = bench.add_agent("card", Card()).device
    mocap.lost = {480, *range(600, 660)}
    session, start_ns = begin(bench, after_s=3)
    bench.run(1)
    card.silent, headset.eyes_open = True, False
    bench.run(0.5)
    card.silent, headset.eyes_open = False, True
    bench.run(2)
    bench.finish(session)

    def missing_s(name, rate_hz):
        got = bench.select(session, name, rate_hz=Fraction(rate_hz))
        absent = np.isnan(got["values"]).reshape(len(got["values"]), -1).any(axis=1)
        return (got["time_ns"][absent] + start_ns) / 1e9, got

    body_s, body = missing_s(SKELETON, 1000)
    assert len(body_s) == pytest.approx(1000 * (2 + 61) / 120, abs=2) == np.sum(body["frame"] == -1)
    assert body_s[[0, -1]] == pytest.approx([479 / 120, 660 / 120], abs=0.0015)
    sound_s, sound = missing_s("card/microphones", 48_000)
    assert sound_s[[0, -1]] == pytest.approx([4, 4.5], abs=0.0005)
    time_s = (sound["time_ns"] + start_ns) / 1e9
    assert sound["values"][:40_000, 0] == pytest.approx(card.sound(time_s[:40_000]), abs=0.03)
    shut_s, gaze = missing_s("headset/gaze", 100)
    assert len(shut_s) == pytest.approx(51, abs=2) == np.sum(gaze["valid"][:, 0] == 0)


def test_what_cannot_be_read_so_says_why(sqlite):
    bench, _, _ = lab(sqlite)
    bench.add_agent("link", Headset(parts=("gaze",)))
    session, _ = record(bench)
    for name, options, error, cause in (
        ("mocap/models", {"rate_hz": Fraction(10)}, BadInputError, "holds events"),
        (SKELETON, {"rate_hz": Fraction(0)}, BadInputError, "0.01 to 2000 Hz"),
        (SKELETON, {"start": "10:00:00:00"}, BadInputError, "no timecode"),
        (SKELETON, {"timecode": True}, BadInputError, "no timecode"),
        ("headset/gaze", {"space": "mocap"}, ConflictError, "not calibrated.*refit"),
    ):
        with pytest.raises(error, match=cause):
            bench.select(session, name, **options)


@pytest.mark.parametrize(
    ("database_url", "calibrated", "stamps"),
    [
        ("sqlite", True, False),
        ("postgres", False, True),
        long("postgres", True, True),
        long("sqlite", False, False),
    ],
    indirect=["database_url"],
)
def test_a_refit_mends_every_ray_after_two_recentrings(database, calibrated, stamps):
    rig = Rig(agents={"mocap": {}, "headset": {"latency_ms": 11}})
    bench, _, headset = lab(database, rig=rig, stamps=stamps, latency_ms=6, jitter_ms=0.5)
    if calibrated:
        bench.calibrate()
    bench.watching = True
    session, start_ns = begin(bench, after_s=3)
    for room, seconds in ((heads.ROOM, 9), (RECENTRED, 2.5), (heads.ROOM, 3)):
        headset.room = room
        bench.run(seconds)
    bench.watching = False
    bench.finish(session)
    if calibrated:
        assert np.max(gaze_errors(bench, session, start_ns, headset, end=6)[1]) < 0.4
        assert np.isnan(gaze_errors(bench, session, start_ns, headset, start=6)[1][-400:]).all()
    else:
        with pytest.raises(ConflictError, match="refit"):
            bench.select(session, "headset/gaze", space="mocap")

    for revision in (1, 2):
        solved = refit(bench.open(session))
        assert [each.since_ns for each in solved] == pytest.approx([0, 8.97e9, 11.47e9], abs=0.03e9)
        assert solved[0].alignment.latency_ns == pytest.approx(30e6 + 6.2e6 * (not stamps), abs=1e6)
        assert bench.summary(session).revision == revision
        assert np.less(
            np.max(gaze_errors(bench, session, start_ns, headset), axis=1), (5, 0.5)
        ).all()


def test_a_calibration_made_in_mid_session_holds_from_then_on(sqlite):
    bench, _, headset = lab(sqlite)
    bench.calibrate()
    bench.watching = True
    session, start_ns = begin(bench, after_s=1)
    bench.run(4)
    headset.room = RECENTRED
    bench.run(2)
    bench.calibrate(4)
    bench.run(2)
    assert ("calibration_off", "main") not in bench.findings()
    bench.finish(session)
    assert np.max(gaze_errors(bench, session, start_ns, headset, start=6.1)[1]) < 0.4
    with pytest.raises(ConflictError, match=r"off its calibration from about [45] s"):
        bench.select(session, "headset/gaze", space="mocap", start=3, end=5)


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_still_head_can_be_refitted_only_on_an_earlier_calibration(sqlite, calibrated):
    bench, mocap, headset = lab(sqlite)
    if calibrated:
        bench.calibrate()
    mocap.movement = headset.movement = {"yaw_deg": 2, "pitch_deg": 1}
    headset.room = RECENTRED
    bench.run(1)
    with pytest.raises(PoorCalibrationError, match="hardly turned"):
        bench.calibrate(3)
    session, start_ns = record(bench)
    if calibrated:
        refit(bench.open(session))
        assert np.max(gaze_errors(bench, session, start_ns, headset)[1]) < 0.4
    else:
        with pytest.raises(PoorCalibrationError, match=r"never calibrated.*hardly turned"):
            refit(bench.open(session))


def test_a_headset_never_gets_anothers_calibration_nor_blocks_its_refit(sqlite):
    spare = {"streams": [{"name": name, "wearer": "interlocutor"} for name in ("head", "gaze")]}
    bench, _, headset = lab(sqlite, rig=Rig(agents={"mocap": {}, "headset": {}, "spare": spare}))
    bench.calibrate()
    bench.add_agent("spare", Headset())
    headset.room = RECENTRED
    session, start_ns = record(bench)
    with pytest.raises(ConflictError, match=r"main was refitted\. The headset of interlocutor"):
        refit(bench.open(session))
    assert np.max(gaze_errors(bench, session, start_ns, headset)[1]) < 0.4

    bench.rig = Rig()  # Now both pass for main's.
    session, _ = record(bench)
    with pytest.raises(ConflictError, match="was not calibrated"):
        bench.select(session, "spare/gaze", space="mocap")
    with pytest.raises(ConflictError, match="both recorded as worn by main"):
        refit(bench.open(session))


def test_a_calibrated_headset_whose_stamps_drop_out_stays_in_order(sqlite):
    bench, _, headset = lab(sqlite)
    bench.calibrate()
    session, _ = begin(bench, after_s=1)
    for headset._stamps, seconds in ((True, 2), (False, 0.2), (True, 2)):
        bench.run(seconds)
    bench.finish(session)
    assert (np.diff(bench.read(session, "headset/head")["time_ns"]) > 0).all()
    assert not bench.stream(session, "headset/head").placement.latency_known
