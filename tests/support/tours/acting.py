"""One person's eyes, head and arms through a script, frame by frame."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis_agents.simulators import body, fingers
from deixis_server.scenes.targets.bodies import EYES
from tests.support.tours import parameters as p
from tests.support.tours.places import apart_deg, unit
from tests.support.tours.talk import ROLES

RATE_HZ = 60
# The mean length of a vector of two standard normal numbers.
_MEAN_OF_TWO = (np.pi / 2) ** 0.5
_HANGING = (0, -0.5, 0.08)
_RELAXED, _POINTING = np.full(5, 0.3), np.array([0.5, 0, 0.9, 0.9, 0.9])


class Look(NamedTuple):
    start_s: float
    end_s: float
    referents: tuple
    astray: bool = False


def _lagging(values, lag_s):
    kept = np.exp(-1 / (RATE_HZ * lag_s))
    return values[0] + lfilter([1 - kept], [1, -kept], values - values[0], axis=0)


def _turned(ways, by_deg):
    """Sideways and upwards."""
    across = unit(np.cross(ways, (0, 1, 0)))
    by = np.tan(np.radians(by_deg))
    return unit(unit(ways) + by[..., :1] * across + by[..., 1:] * np.cross(across, unit(ways)))


def _frame(time_s):
    return max(0, round(time_s * RATE_HZ))


class Actor:
    """With `whole_looks_stray`, a share of references get no look, in place of single fixations."""

    def __init__(self, role, script, random, whole_looks_stray=False):
        self.role, self._script, self._random = role, script, random
        self._whole = whole_looks_stray
        self.time_s = np.arange(_frame(script.length_s)) / RATE_HZ
        self._eyes = self._walk(role)
        own = [each for each in script.references if each.utterance.speaker == role]
        self.pointed = [each for each in own if each.referents and self._chance(p.POINTS)]
        self._idle = [e for e in own if not self._points_at(e) and self._chance(p.IDLE_GESTURE)]
        targets, fixations = self._fixate(self._looks())
        self.bones, self.poses = self._body(targets - self._eyes)
        head = geometry.to_global(self.poses, body.parents(self.bones))[:, 4]
        self.headset = geometry.compose(head, EYES)
        self.true_gaze = geometry.turn(geometry.invert(self.headset), targets - self.headset[:, :3])
        self.gaze = _turned(self.true_gaze, self._gaze_error_deg(fixations))
        self.eyes_open = (self.time_s + random.uniform(0, 4)) % p.BLINK_EVERY_S > p.BLINK_S

    def _chance(self, share):
        return self._random.random() < share

    def _points_at(self, reference):
        return any(each is reference for each in self.pointed)

    def _error_deg(self, mean_deg, count=1):
        return self._random.normal(0, mean_deg / _MEAN_OF_TWO, (count, 2))

    def _drift_deg(self, mean_deg, lag_s):
        kept = np.exp(-1 / (RATE_HZ * lag_s))
        steps = self._error_deg(mean_deg, len(self.time_s))
        steps[1:] *= np.sqrt(1 - kept**2)
        return lfilter([1], [1, -kept], steps, axis=0)

    def _gaze_error_deg(self, fixations):
        slow_deg, own_deg = p.GAZE_ERROR_DEG * np.sqrt([p.GAZE_DRIFT_SHARE, 1 - p.GAZE_DRIFT_SHARE])
        return (
            self._drift_deg(slow_deg, p.GAZE_DRIFT_S)
            + self._error_deg(own_deg, fixations[-1] + 1)[fixations]
            + self._error_deg(p.GAZE_WHITE_DEG, len(fixations))
        )

    def _walk(self, role):
        stands = self._script.stands
        times_s = [s for each in stands for s in (each.since_s - p.WALK_S, each.since_s)][1:]
        places = np.repeat([each.eyes[role] for each in stands], 2, axis=0)[:-1]
        return np.column_stack([np.interp(self.time_s, times_s, axis) for axis in places.T])

    def _looks(self):
        """One's own words come last, and so have the say."""
        heard, own = [], []
        for each in (each for each in self._script.references if each.referents):
            length_s = self._random.uniform(*p.LOOK_S)
            repeated = each.is_repeat and each.category == "pronominal"
            unlooked = self._chance(p.UNLOOKED_REPEAT if repeated else p.UNLOOKED)
            if each.utterance.speaker != self.role:
                start_s = each.start_s + self._random.uniform(*p.LISTENER_LAG_S)
                if self._chance(p.LISTENER_FOLLOWS):
                    heard.append(Look(start_s, start_s + length_s, each.referents))
            elif self._points_at(each) or not unlooked:
                start_s = each.start_s - self._random.uniform(*p.LEAD_S)
                astray = self._whole and self._chance(p.STRAY)
                own.append(Look(start_s, start_s + length_s, each.referents, astray))
        return heard + own

    def _fixate(self, looks):
        """The point that is looked at in each frame, and the number of its fixation."""
        count, script = len(self.time_s), self._script
        looking = np.full(count, -1)
        for number, look in enumerate(looks):
            looking[_frame(look.start_s) : _frame(look.end_s)] = number
        changes = np.r_[np.flatnonzero(np.diff(looking)) + 1, count]
        partner = self._walk(ROLES[self.role == "main"])
        targets, numbers, instead = np.zeros((count, 3)), np.zeros(count, int), {}
        first, rests_until, at_partner = 0, 0, True
        while first < count:
            now_s = first / RATE_HZ
            end = min(
                first + _frame(self._random.uniform(*p.FIXATION_S)), changes[changes > first][0]
            )
            stand = next(s for s in script.stands[::-1] if s.since_s - p.WALK_S <= max(now_s, 1))
            seen, look = (
                stand.seen[self.role],
                looks[looking[first]] if looking[first] >= 0 else None,
            )
            if first >= rests_until:
                rests_until = first + _frame(self._random.uniform(*p.LOOK_S))
                at_partner = self._chance(p.AT_THE_PARTNER)
            said = [e.referents for e in script.references if e.end_s < now_s and e.referents]
            meant = look.referents if look else () if at_partner or not said else said[-1]
            meant = [name for name in meant if name in seen]
            point = self._spot(seen[self._random.choice(meant)]) if meant else partner[first]
            if look and look.astray:
                other = instead.setdefault(look, self._stray(seen, meant, point, first))
                point = self._spot(seen.get(other, point[None]))
            elif not (look and self._whole) and self._chance(p.STRAY):
                point = self._spot(seen.get(self._stray(seen, meant, point, first), point[None]))
            targets[first:end], numbers[first:] = point, numbers[first] + 1
            first = end
        return targets, numbers

    def _spot(self, points):
        """The nearer to their middle of two."""
        two = points[self._random.integers(len(points), size=2)]
        return two[np.linalg.norm(two - points.mean(axis=0), axis=1).argmin()]

    def _stray(self, seen, meant, point, frame):
        """Any other object, and most likely a neighbour."""
        names, eyes = [name for name in seen if name not in meant], self._eyes[frame]
        off_deg = apart_deg(np.array([seen[n].mean(axis=0) for n in names]) - eyes, point - eyes)
        shares = np.exp(-off_deg / p.STRAY_SPREAD_DEG)
        return self._random.choice(names, p=shares / shares.sum())

    def _body(self, ways):
        count, ways = len(ways), unit(ways)
        level = _lagging(ways, p.TRUNK_LAG_S)
        heading = np.unwrap(np.arctan2(level[:, 0], level[:, 2]))
        aside = (np.arctan2(ways[:, 0], ways[:, 2]) - heading + np.pi) % (2 * np.pi) - np.pi
        wanted = np.column_stack(
            [p.HEAD_YAW_GAIN * aside, -p.HEAD_PITCH_GAIN * np.arcsin(ways[:, 1])]
        )
        head = _lagging(wanted + heading[:, None] * (1, 0), p.HEAD_LAG_S)
        head += np.radians(self._drift_deg(p.HEAD_ERROR_DEG, p.HEAD_DRIFT_S))
        hip = self._eyes * (1, 0, 1) + (0, body.HIP_HEIGHT_M - 0.03, 0)
        hip += body.turn(heading).apply((0, 0, -0.12))
        feet = {
            side: hip * (1, 0, 1) + body.turn(heading).apply((0.1 * x, body.ANKLE_HEIGHT_M, 0))
            for side, x in body.SIDES.items()
        }
        chest = Rotation(body.turn(body.chest_heading(heading, head[:, 0])).as_quat())
        hands, raised, aims = self._arms(chest, hip)
        headings = dict.fromkeys(body.SIDES, heading)
        poses = body.pose(
            body.Intent(
                hip, heading, np.zeros(count), *head.T, feet, headings, hands, raised, aims=aims
            )
        )
        bones = dict(body.BONES)
        # As in MM-Conv, only the main speaker's fingers are tracked.
        for side in body.SIDES if self.role == "main" else ():
            bones |= fingers.motive_bones(side)
            curls = _RELAXED + raised[side][:, None] * (_POINTING - _RELAXED)
            poses = np.concatenate([poses, fingers.motive_poses(side, curls)], axis=1)
        return bones, poses

    def _arms(self, chest: Rotation, hip):
        count = len(hip)
        hands = {side: np.tile(_HANGING, (count, 1)).astype(float) for side in body.SIDES}
        aims = {side: np.tile((0.0, 0, 1), (count, 1)) for side in body.SIDES}
        raised = {side: np.zeros(count) for side in body.SIDES}
        for each in (*self._idle, *self.pointed):
            start_s = each.start_s + self._random.uniform(*p.ARRIVES_S)
            end_s, at = start_s + self._random.uniform(*p.HOLD_S), _frame(start_s)
            times_s = (start_s - p.RAISE_S, start_s, end_s, end_s + p.RAISE_S)
            share = np.interp(self.time_s, times_s, (0, 1, 1, 0))
            rows = np.flatnonzero(share)
            share, back = share[rows, None], chest[rows].inv()
            if pointing := self._points_at(each):
                seen = each.stand.seen[self.role]
                target = np.mean([self._spot(seen[name]) for name in each.referents], axis=0)
            else:
                target = hip[at] + chest[at].apply(self._random.uniform((-2, -1, 1), (2, 1, 2)))
            side = "L" if chest[at].inv().apply(target - hip[at])[0] > 0.3 else "R"
            shoulder = hip[rows] + chest[rows].apply((0.18 * body.SIDES[side], 0.47, 0))
            sighted = self._eyes[rows] + 0.7 * unit(target - self._eyes[rows]) - shoulder
            blend = self._random.random()
            way = blend * unit(sighted) + (1 - blend) * unit(target - shoulder)
            reach_m = 0.36 if self._chance(p.BENT_ELBOW) else 0.52
            hand = reach_m * _turned(way, self._error_deg(p.ARM_ERROR_DEG))
            aim = _turned(target - shoulder - hand, self._error_deg(p.FINGER_ERROR_DEG))
            hands[side][rows] += share * (back.apply(hand) - hands[side][rows])
            aims[side][rows] = unit(aims[side][rows] + share * (back.apply(aim) - aims[side][rows]))
            raised[side][rows] = np.maximum(raised[side][rows], share[:, 0] * pointing)
        return hands, raised, aims
