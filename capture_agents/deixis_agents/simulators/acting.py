"""How a person moves through the script: walks, shifts weight, looks, points, gestures and nods."""

from dataclasses import replace

import numpy as np

from deixis import geometry
from deixis.streams import Array
from deixis_agents.simulators import body, fingers
from deixis_agents.simulators.script import Script, ScriptLine
from deixis_agents.simulators.smoothing import smooth

_STEP_S = 0.42
_STEP_WHEN_OFF_M = 0.09
_EYE_HEIGHT_M = 1.62
_POINTING_REACH_M = 0.53
_RAISE_S, _GLANCE_S, _NEXT_OBJECT_S = 0.6, 0.25, 0.3
_LOOKING_AROUND_S = 7


class Actor:
    """Every curve wraps around, so that the loop has no seam."""

    def __init__(self, script: Script, speaker: str, rate_hz: int, seed: int) -> None:
        self._script = script
        self._speaker = speaker
        self._rate_hz = rate_hz
        self._random = np.random.default_rng(seed)
        self._time_s = np.arange(script.length_s * rate_hz) / rate_hz

    def intent(self) -> body.Intent:
        """Eyes and arms are aimed last, from where the rest has put them."""
        intent = self._posture()
        bones = body.placed(intent)
        eyes = bones["Head"][:, :3] + geometry.turn(bones["Head"], body.EYES_M)
        gaze = np.asarray(intent.gaze)
        for line in (line for line in self._script.lines if line.about):
            target = self._target(line)
            look = self._held(*self._looking(line), _GLANCE_S)[:, None]
            gaze = body.unit(gaze + look * (body.unit(target - eyes) - gaze))
            if line.speaker == self._speaker:
                intent = self._point(intent, bones, target, self._pointing(line))
        return replace(intent, gaze=gaze)

    def curls(self, pointing: Array) -> Array:
        """Each finger from straight, 0, to a fist, 1. Shaped (frames, 5)."""
        resting = 0.25 + self._wander(0.06, 0.6)[:, None]
        tremor = np.column_stack([self._wander(0.02, 0.3) for _ in range(5)])
        # Fingers that stood quite still would be taken for a frozen glove.
        pointed = np.array([0.5, 0, 0.9, 0.9, 0.9]) + tremor * (1, 0, 1, 1, 1)
        return np.asarray(resting + tremor + pointing[:, None] * (pointed - resting - tremor))

    def _posture(self) -> body.Intent:
        script, time_s = self._script, self._time_s
        floor = self._path(self._speaker)
        partner = self._path(next(name for name in script.stands_at if name != self._speaker))
        velocity = self._smooth(np.gradient(floor, axis=0), 0.1) * self._rate_hz
        walking = np.clip(np.linalg.norm(velocity, axis=1) / 0.35, 0, 1)

        gaze = body.unit(partner - floor)
        speaking = np.zeros(len(time_s))
        for line in script.lines:
            own = line.speaker == self._speaker
            speaking += own * self._during(line.start_s, line.end_s, 0.2)
            if line.about:
                target = self._target(line) - floor - (0, _EYE_HEIGHT_M, 0)
                start_s, end_s = self._looking(line)
                look = self._during(start_s - _GLANCE_S, end_s + _GLANCE_S, 0.16)[:, None]
                gaze += look * (body.unit(target) - gaze)

        facing = self._smooth(gaze, 0.7) + 1.2 * velocity
        heading = self._smooth_angle(np.arctan2(facing[:, 0], facing[:, 2]), 0.3)
        away = np.angle(np.exp(1j * (np.arctan2(gaze[:, 0], gaze[:, 2]) - heading)))
        look_heading = (
            heading + self._smooth(1.3 * np.sin(away * 0.9), 0.1) + self._wander(0.04, 0.4)
        )
        nods = (
            (1 - speaking) * np.clip(self._wander(1, 0.5) - 0.7, 0, 1) * np.sin(4 * np.pi * time_s)
        )
        look_down = -0.7 * np.arcsin(body.unit(gaze)[:, 1]) + 0.12 * nods + self._wander(0.025, 0.3)

        # Whoever wears the headset first looks around, as a calibration needs.
        around = self._during(0.5, _LOOKING_AROUND_S, 0.3) * (self._speaker == "main")
        look_heading += 0.4 * around * np.sin(2.9 * time_s)
        look_down += 0.3 * around * np.sin(4.7 * time_s)

        ankles, foot_headings = self._footsteps(floor, heading)
        stride = body.turn(heading).inv().apply(ankles["L"] - ankles["R"])[:, 2]
        sway = np.column_stack([self._wander(0.02, 1.2), 0 * time_s, self._wander(0.012, 1.2)])
        hip = floor + body.turn(heading).apply(sway)
        hip[:, 1] = body.HIP_HEIGHT_M - 0.008 - 0.16 * self._smooth(stride**2, 0.04)
        talking = speaking * (1 - walking)
        hands = {side: self._hand(x, stride, talking) for side, x in body.SIDES.items()}
        breaths = round(script.length_s / 4) / script.length_s
        lean = 0.03 + 0.06 * walking + 0.012 * np.sin(2 * np.pi * breaths * time_s)
        points = dict.fromkeys(body.SIDES, 0 * time_s)
        return body.Intent(
            hip,
            heading,
            lean,
            look_heading,
            look_down,
            ankles,
            foot_headings,
            hands,
            points,
            body.unit(gaze),
        )

    def _looking(self, line: ScriptLine) -> tuple[float, float]:
        """The eyes lead the speaker's words, and the listener's eyes follow them."""
        start_s, end_s = self._pointing(line)
        lead_s = 0.4 if line.speaker == self._speaker else -0.5
        return start_s - lead_s, end_s + 0.3

    @staticmethod
    def _pointing(line: ScriptLine) -> tuple[float, float]:
        start_s = line.start_s + 0.35
        return start_s, start_s + max(1.7, 0.55 * (line.end_s - line.start_s))

    def _target(self, line: ScriptLine) -> Array:
        """The position of each object that the line is about, one after another."""
        places = np.array([self._script.objects[name] for name in line.about])
        changes_s = np.linspace(*self._pointing(line), len(places) + 1)[1:-1]
        target = np.tile(places[0], (len(self._time_s), 1))
        for step, at_s in zip(np.diff(places, axis=0), changes_s, strict=True):
            target += self._held(at_s + _NEXT_OBJECT_S / 2, np.inf, _NEXT_OBJECT_S)[:, None] * step
        return target

    def _point(
        self, intent: body.Intent, bones: dict[str, Array], target: Array, span: tuple[float, float]
    ) -> body.Intent:
        """Point with the arm on the object's side. The wrist turns so that the finger aims too."""
        weight, from_room = self._held(*span, _RAISE_S), geometry.invert(bones["Chest"])
        ways = {s: geometry.turn(from_room, target - bones[f"{s}UArm"][:, :3]) for s in body.SIDES}
        side = "L" if weight @ (ways["L"] + ways["R"])[:, 0] > 0 else "R"
        x, wrist = body.SIDES[side], _POINTING_REACH_M * body.unit(ways[side])
        knuckle = body.aim((x, 0, 0), body.unit(wrist)).apply(fingers.INDEX_KNUCKLE_M * (x, 1, 1))
        aim = body.unit(ways[side] - wrist - knuckle)
        hand = intent.hands[side] + weight[:, None] * (wrist - intent.hands[side])
        aim = np.where(weight[:, None] > 0, aim, intent.aims.get(side, aim))
        return replace(
            intent,
            hands=intent.hands | {side: hand},
            pointing=intent.pointing | {side: intent.pointing[side] + weight},
            aims=intent.aims | {side: aim},
        )

    def _hand(self, x: int, stride: Array, talking: Array) -> Array:
        still = np.ones_like(stride)
        hand = np.column_stack([0.05 * x * still, -0.515 * still, 0.05 - 0.4 * x * stride])
        beats = np.column_stack([self._wander(0.04, 0.15) for _ in range(3)])
        raised = talking * np.clip(0.6 + self._wander(0.5, 0.8), 0, 1)
        hand += raised[:, None] * (np.array([0.04 * x, -0.27, 0.27]) + beats - hand)
        return hand

    def _footsteps(self, floor: Array, heading: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """A foot stays planted until the body has left it behind, then swings to catch up."""
        count, step = len(floor), round(_STEP_S * self._rate_hz)
        wanted = {
            side: np.column_stack(
                [
                    floor + body.turn(heading).apply((0.11 * x, body.ANKLE_HEIGHT_M, 0)),
                    heading + 0.12 * x,
                ]
            )
            for side, x in body.SIDES.items()
        }
        feet = {side: np.tile(place[0], (count, 1)) for side, place in wanted.items()}
        phase = np.linspace(0, 1, step)[:, None]
        frame = 0
        while frame < count - step:
            # The last steps lead back to where the loop begins.
            ahead = frame + step * 3 // 2 if frame < count - 4 * step else 0
            off = {side: wanted[side][ahead] - feet[side][frame] for side in feet}
            for offset in off.values():
                offset[3] = np.angle(np.exp(1j * offset[3]))
            need = {side: np.linalg.norm(off[side] * (1, 1, 1, 0.25)) for side in feet}
            side = max(need, key=lambda name: need[name])
            if need[side] > (_STEP_WHEN_OFF_M if ahead else 1e-3):
                swing = off[side] * phase**2 * (3 - 2 * phase)
                swing[:, 1] += min(0.07, need[side] / 3) * np.sin(np.pi * phase[:, 0]) ** 2
                feet[side][frame : frame + step] += swing
                feet[side][frame + step :] += off[side]
                frame += step
            else:
                frame += step // 8
        return {s: foot[:, :3] for s, foot in feet.items()}, {
            s: foot[:, 3] for s, foot in feet.items()
        }

    def _path(self, speaker: str) -> Array:
        x, z = self._script.stands_at[speaker]
        path = np.tile((x, 0.0, z), (len(self._time_s), 1))
        for line in self._script.lines:
            if line.speaker == speaker and line.stands_at:
                path[self._time_s > line.start_s + 0.3, ::2] = line.stands_at
        return self._smooth(path, 0.8)

    def _during(self, start_s: float, end_s: float, ease_s: float) -> Array:
        return self._smooth(((start_s <= self._time_s) & (self._time_s < end_s)) * 1.0, ease_s)

    def _held(self, start_s: float, end_s: float, ease_s: float) -> Array:
        """A weight that is exactly 1 from start to end, since a few degrees would miss a cup."""
        inside_s = np.minimum(self._time_s - start_s, end_s - self._time_s)
        share = np.clip(1 + inside_s / ease_s, 0, 1)
        return np.asarray(share**2 * (3 - 2 * share))

    def _wander(self, size: float, slowness_s: float) -> Array:
        noise = self._smooth(self._random.standard_normal(len(self._time_s)), slowness_s)
        return np.asarray(size * noise / noise.std())

    def _smooth_angle(self, angle: Array, width_s: float) -> Array:
        x, y = (self._smooth(part(angle), width_s) for part in (np.cos, np.sin))
        return np.unwrap(np.arctan2(y, x))

    def _smooth(self, values: Array, width_s: float) -> Array:
        return smooth(values, width_s * self._rate_hz)
