"""A refit is held to the limits of a live calibration, and can be undone."""

import json
import zipfile

import numpy as np
import pytest

from deixis import Client
from deixis.calibration import PoorCalibrationError
from deixis_server.session.samples.refit import refit, undo_refit
from deixis_server.storage import calibrations, sessions
from tests.server.session.test_resampling import RECENTRED, lab, record
from tests.support import heads
from tests.support.lab import begin
from tests.support.processes import TOKEN


def wander(bench, headset, seconds):
    """Its tracking is lost: most frames are dropped, and the rest are anywhere."""
    first = round(bench.true_ns / 1e9 * 72)
    headset.lost |= {n for n in range(first, first + 72 * seconds) if n % 9 > 3}
    for _ in range(10 * seconds):
        headset.room = heads.transform(bench.random.normal(0, 0.3, 3), (130, 0, 0))
        bench.run(0.1)


def stretches_s(solved):
    return [(c.since_ns / 1e9, (c.until_ns or np.inf) / 1e9) for c in solved]


def test_what_cannot_be_fitted_stays_uncalibrated_and_the_refit_can_be_undone(sqlite):
    bench, _, headset = lab(sqlite)
    bench.calibrate(4)
    session, _ = begin(bench, after_s=1)
    bench.run(3)
    wander(bench, headset, 3)
    headset.room = RECENTRED
    bench.run(3)
    before = bench.finish(session).timeline

    solved = refit(bench.open(session))
    np.testing.assert_allclose(stretches_s(solved), [(0, 3), (6, np.inf)], atol=0.15)
    assert all(c.alignment.residual_mm < 3 and c.alignment.residual_deg < 0.3 for c in solved)
    assert list(bench.open(session).timeline.calibrations) == solved

    for _ in range(2):
        undo_refit(bench.open(session))
        assert (bench.open(session).timeline, bench.summary(session).revision) == (before, 2)

    # As earlier releases stored them: one for every jump, however short or bad.
    good, bad = solved[0], solved[0].alignment.model_copy(update={"residual_mm": 608})
    olds = [(0, good.alignment), (3, good.alignment), (3.1, bad), (6, good.alignment)]
    changes = [{"since_ns": int(s * 1e9), "until_ns": None, "alignment": a} for s, a in olds]
    with sqlite.write() as tx:
        calibrations.replace_refits(tx, session, [good.model_copy(update=c) for c in changes])
        sessions.raise_revision(tx, session)
    assert stretches_s(bench.open(session).timeline.calibrations) == [(0, 3), (6, np.inf)]


@pytest.mark.long
def test_readers_and_exports_follow_a_refit_and_its_undoing(sqlite, start_hub, tmp_path):
    bench, _, headset = lab(sqlite)
    bench.calibrate(4)
    session_id, _ = begin(bench, after_s=1)
    bench.run(4)
    wander(bench, headset, 2)
    bench.finish(session_id)
    hub, route = start_hub(sqlite.url), f"/sessions/{session_id}/refit"
    session = Client(hub.url, TOKEN).session(session_id)

    def uncalibrated_from_s():
        with zipfile.ZipFile(session.export("zip", tmp_path, lambda *_: None)) as files:
            listed = json.loads(files.read("manifest.json"))["session"]["quality"]
        return {round(q["start_ns"] / 1e9) for q in listed if q["kind"] == "uncalibrated"}

    assert uncalibrated_from_s() == set()
    hub.http.post(route).raise_for_status()
    gaze = session.read("headset/gaze", space="mocap")
    assert np.isfinite(gaze.values[(gaze.time_s > 0.1) & (gaze.time_s < 3.8)]).all()
    assert np.isnan(gaze.values[gaze.time_s > 4.1]).all()
    assert [round(q.start_ns / 1e9) for q in gaze.quality if q.kind == "uncalibrated"] == [4]
    assert uncalibrated_from_s() == {4}
    hub.http.delete(route).raise_for_status()
    assert uncalibrated_from_s() == set()


def test_a_take_with_no_good_stretch_is_refused_and_stays_as_it_was(sqlite):
    bench, _, headset = lab(sqlite)
    bench.calibrate(4)
    session, _ = begin(bench, after_s=1)
    wander(bench, headset, 3)
    before = bench.finish(session).timeline
    with pytest.raises(PoorCalibrationError, match=r"No part of the session.*Nothing was changed"):
        refit(bench.open(session))
    assert bench.open(session).timeline == before


@pytest.mark.parametrize("probe_delay_ms", [16, 40])
def test_a_refit_answers_for_the_error_of_the_clocks(sqlite, probe_delay_ms):
    bench, _, _ = lab(sqlite)
    bench.agents[1].probe_delay_ns = probe_delay_ms * 10**6
    session, _ = record(bench, 4)
    if probe_delay_ms > 30:
        with pytest.raises(PoorCalibrationError, match=r"clocks are known only to .* headset/head"):
            refit(bench.open(session))
    else:
        (solved,) = refit(bench.open(session))
        off_ns = abs(solved.alignment.latency_ns - 30e6)
        assert 7e6 < off_ns < solved.alignment.latency_error_ns < 15e6
