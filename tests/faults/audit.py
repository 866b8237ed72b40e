"""Compares every sample of a lab's sessions with what its devices sent."""

import io
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from tests.faults import laptop
from tests.faults.lab import STAGE
from tests.support.processes import until

_SENT = {
    "skeleton": lambda frame: frame.skeletons[0][1]["pose"][::-1],
    "rigid_body": lambda frame: frame.rigid_bodies["pose"],
    "marker_set": lambda frame: frame.marker_sets[0][1],
    "labelled_markers": lambda frame: frame.labelled_markers["position"],
    "unlabelled_markers": lambda frame: frame.unlabelled_markers,
    "frame_info": lambda frame: np.float64(frame.number / 120),
}
# Audio is placed by its arrival, and its bound leaves out how long a block took to get there.
_DELIVERY_NS = 50 * 10**6


@dataclass
class Findings:
    samples: int = 0
    gaps: Counter = field(default_factory=Counter)
    mocap_error_ns: int = 0


def audit(lab):
    """Raises an AssertionError at the first thing that is wrong."""
    found = Findings()
    listed = lab.get("/sessions?limit=500")["sessions"]
    assert [each["id"] for each in listed][::-1] == [take.id for take in lab.takes]
    for take in lab.takes:
        until(lambda take=take: _state(lab, take) == "complete")
        _audit_take(lab, take, lab.get(f"/sessions/{take.id}"), found)
    unforeseen = re.findall(r"(?<!exception:\n\n)^Traceback", lab.logs(), re.MULTILINE)
    assert len(unforeseen) == lab.due_tracebacks, "a process has logged an unforeseen error"
    return found


def _state(lab, take):
    listed = lab.get("/sessions?limit=500")["sessions"]
    return next(each["state"] for each in listed if each["id"] == take.id)


def _audit_take(lab, take, session, found):
    streams = [s for s in session["streams"] if s["kind"] != "natnet_models"]
    assert sorted(s["kind"] for s in streams) == sorted([*_SENT, "audio"]), take.name
    streams.sort(key=lambda stream: stream["kind"] != "skeleton")
    start_ns, frame_of = None, cache(STAGE.frame)
    for stream in streams:
        where = f"{stream['name']} in {take.name}"
        reply = lab.http.get(f"/sessions/{take.id}/streams/{stream['id']}.npz")
        got = dict(np.load(io.BytesIO(reply.raise_for_status().content)))
        is_audio = stream["kind"] == "audio"
        rate_hz = laptop.RATE_HZ if is_audio else 120
        numbers = got["frame"]
        if is_audio:
            numbers = laptop.numbers_of(
                got["values"], start_ns + got["time_ns"] - lab.motive.zero_ns
            )
        assert len(numbers) == stream["samples"] > 0, where
        assert (np.diff(numbers) > 0).all(), f"{where} has samples twice, or out of order"
        if not is_audio:
            sent = (_SENT[stream["kind"]](frame_of(n)).tobytes() for n in numbers.tolist())
            assert got["values"].tobytes() == b"".join(sent), f"{where} has other values"

        # Each sample says when the session truly began, and all must agree.
        starts_ns = lab.motive.zero_ns + numbers * 10**9 // rate_hz - got["time_ns"]
        error_ns = stream["placement"]["error_without_latency_ns"]
        assert error_ns is not None, f"{where} is placed by wall time"
        if start_ns is None:
            start_ns, start_error_ns = int(np.median(starts_ns)), error_ns
            for press, at_ns in ((take.start, 0), (take.stop, session["duration_ns"])):
                late_ns = start_ns + at_ns - press.earliest_ns
                most_ns = press.latest_ns - press.earliest_ns
                assert -error_ns <= late_ns <= most_ns + error_ns, f"{where}: {late_ns}, {press}"
        worst_ns = int(np.abs(starts_ns - start_ns).max())
        slack_ns = error_ns + start_error_ns + _DELIVERY_NS * is_audio
        assert worst_ns <= slack_ns, f"{where} is {worst_ns} ns off, and claims {error_ns}"

        first, end = (
            int((start_ns + ns - lab.motive.zero_ns) * rate_hz / 1e9)
            for ns in (slack_ns, session["duration_ns"] - slack_ns)
        )
        due = np.arange(first + 1, end)
        unsent = np.array([]) if is_audio else np.setdiff1d(due, lab.motive.sent[:])
        missing = np.setdiff1d(due, numbers)
        holes = np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1) if missing.size else []
        gaps = list(stream["gaps"])
        for hole in holes:
            since_ns, until_ns = (lab.motive.zero_ns + n * 10**9 // rate_hz for n in hole[[0, -1]])
            edges_ns = since_ns - start_ns, until_ns - start_ns
            gap = _take_gap(gaps, *edges_ns, 2 * slack_ns + 2 * 10**9 // rate_hz)
            told = f"{where} lacks {edges_ns[0] / 1e9:.3f} to {edges_ns[1] / 1e9:.3f} s"
            assert gap, f"{told}, but its gaps are {stream['gaps']}"
            if not np.isin(hole, unsent).all():
                excused = _is_excused(lab, stream["agent"], since_ns, until_ns, gap["cause"])
                assert excused, f"{told} with no such excuse: {gap}"
                found.gaps[gap["cause"]] += stream["kind"] in ("skeleton", "audio")
        # At either edge, no clock can tell whether a sample was due.
        edge_ns = slack_ns + 3 * 10**9 // rate_hz
        inner_ns = edge_ns, session["duration_ns"] - edge_ns
        gaps = [g for g in gaps if g["end_ns"] > inner_ns[0] and g["start_ns"] < inner_ns[1]]
        assert gaps == [], f"{where} has gaps where nothing is missing: {gaps}"
        found.samples += len(numbers)
        found.mocap_error_ns = max(found.mocap_error_ns, 0 if is_audio else worst_ns)


def _take_gap(gaps, since_ns, until_ns, slack_ns):
    for gap in gaps:
        if max(abs(gap["start_ns"] - since_ns), abs(gap["end_ns"] - until_ns)) <= slack_ns:
            gaps.remove(gap)
            return gap
    return None


def _is_excused(lab, agent, since_ns, until_ns, cause):
    """Faults that follow each other closely can leave one hole."""
    causes = set()
    for excuse in sorted(each for each in lab.excuses if each.agent == agent):
        if excuse.since_ns <= since_ns <= excuse.until_ns:
            since_ns = min(excuse.until_ns, until_ns)
            causes |= excuse.causes
    return since_ns == until_ns and cause in causes
