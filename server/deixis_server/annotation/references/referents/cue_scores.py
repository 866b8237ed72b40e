"""Scores each object by the two participants' gaze and pointing around one phrase."""

from collections.abc import Collection
from typing import get_args

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import UnavailableError
from deixis.fields import Role
from deixis.streams import Array
from deixis_server.annotation.references.models import SpokenPhrase
from deixis_server.annotation.references.referents import attention, cue_windows
from deixis_server.annotation.references.referents.candidates import ObjectLayout, Support
from deixis_server.annotation.references.referents.cue_windows import Cue, CueTrack
from deixis_server.annotation.references.referents.ray_tracks import ROLES, Trace

# The probability that a cue is unrelated to the referent. Because of it, no cue can exclude an
# object.
_UNRELATED = {"gaze": 0.15, "pointing": 0.15}
_UNFOLLOWED = 0.4
# The largest factor for a wall or a floor, because people stare at them while they think.
_STARE = 10
# The face gets more points than the body, because most looks at a person go to the face.
_FACE_POINTS = 100
_TRACKED_WITHIN_S = 1
_NOTED_S, _NOTED_FACTOR = 0.1, 2


class CueScores:
    def __init__(self, trace: Trace, layout: ObjectLayout, spoken: SpokenPhrase) -> None:
        self._trace, self._layout, self._spoken = trace, layout, spoken
        self._since_s = (trace.time_ns - spoken.start_ns) / SECOND_NS
        self._extents: dict[Role, attention.Extents] = {}
        self.notes: list[str] = []

    def eyes(self, who: str) -> Array:
        """Return the pose of a participant's eyes at the phrase's start, or NaN."""
        heads = (self._at_start(heads) for role, heads in self._trace.heads.items() if role == who)
        return next(heads, np.full(7, np.nan))

    def supports(self, topic: Array, without: Collection[Cue]) -> dict[str, Support]:
        """Return each cue's evidence. `topic` has each object's chance of being the last topic."""
        spoken, count = self._spoken, len(self._layout.states)
        length_s = (spoken.end_ns - spoken.start_ns) / SECOND_NS
        found: dict[str, Support] = {cue: Support.neutral(count) for cue in get_args(Cue)}
        timings = set()
        for who in sorted(ROLES, key=lambda each: each != spoken.speaker):
            speaks = who == spoken.speaker
            made = list(cue_windows.aims(self._trace, who, speaks, self._since_s, length_s))
            timings |= {aim.timing for aim in made}
            for cue in (cue for cue in get_args(Cue) if cue not in without):
                if own := [aim for aim in made if aim.timing.cue == cue]:
                    unrelated = _UNRELATED[cue] if speaks else _UNFOLLOWED
                    try:
                        self._weigh(who, own, topic, unrelated, found[cue])
                    except UnavailableError as error:
                        self.notes.append(str(error))
        if cue_windows.GAZE not in timings and "gaze" not in without:
            instead = ", so the head's direction stands in" * (cue_windows.HEAD in timings)
            self.notes.append(f"There is no gaze of {spoken.speaker} then{instead}.")
        return found

    def _weigh(
        self, who: Role, own: list[CueTrack], topic: Array, unrelated: float, support: Support
    ) -> None:
        """Add the evidence of one person's rays of one cue, such as an arm's and its finger's."""
        if who not in self._extents:
            eyes = self.eyes(who)[:3]
            origin = eyes if np.isfinite(eyes).all() else own[0].rays[0, :3]
            self._extents[who] = attention.Extents.seen_from(self._layout, origin)
        partner = self._points_of(cue_windows.partner_of(who))
        weighed = [attention.weigh(aim, self._extents[who], partner, topic) for aim in own]
        factors = np.prod([each.factors for each in weighed], axis=0)
        factors = factors.clip(max=np.where(self._layout.inventory.is_structure, _STARE, np.inf))
        longest = np.argmax([each.near_s for each in weighed], axis=0)
        near_s = np.choose(longest, [each.near_s for each in weighed])
        off_deg = np.choose(longest, [each.off_deg for each in weighed])
        verb = own[0].timing.verb
        noted = (near_s >= _NOTED_S) & (factors > 1.2 * factors.min())
        reasons = {
            row: f"{verb} for {near_s[row]:.1f} s"
            + f", {off_deg[row]:.0f}° off" * bool(off_deg[row] > 1.5)
            for row in np.flatnonzero(noted).tolist()
        }
        roughly = factors > _NOTED_FACTOR
        reasons = dict.fromkeys(np.flatnonzero(roughly).tolist(), f"{verb}, roughly") | reasons
        support.add(unrelated + (1 - unrelated) * factors, reasons, noted | roughly)

    def _points_of(self, who: Role) -> Array:
        face = np.tile(self.eyes(who)[:3], (_FACE_POINTS, 1))
        points = np.vstack([face, self._at_start(self._trace.bodies[who])])
        return np.asarray(points[np.isfinite(points).all(axis=1)])

    def _at_start(self, values: Array) -> Array:
        tracked = np.isfinite(values).reshape(len(values), -1).any(axis=1)
        away_s = np.where(tracked, np.abs(self._since_s), np.inf)
        return np.where(away_s.min() <= _TRACKED_WITHIN_S, values[away_s.argmin()], np.nan)
