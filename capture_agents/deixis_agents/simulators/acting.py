"""How a person moves through the script: walks, shifts weight, looks, points, gestures and nods."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from deixis.streams import Array
from deixis_agents.simulators import body
from deixis_agents.simulators.script import Line, Script

_STEP_S = 0.42
_STEP_WHEN_OFF_M = 0.09
_EYE_HEIGHT_M = 1.62
_SHOULDER_HEIGHT_M = 1.4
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
        script, time_s = self._script, self._time_s
        floor = self._path(self._speaker)
        partner = self._path(next(name for name in script.stands_at if name != self._speaker))
        velocity = self._smooth(np.gradient(floor, axis=0), 0.1) * self._rate_hz
        walking = np.clip(np.linalg.norm(velocity, axis=1) / 0.35, 0, 1)

        gaze = body.unit(partner - floor)
        speaking = np.zeros(len(time_s))
        pointing: list[tuple[Array, Array]] = []
        for line in script.lines:
            own = line.speaker == self._speaker
            speaking += own * self._during(line.start_s, line.end_s, 0.2)
            if line.about:
                target = np.array(script.objects[line.about]) - floor
                # The eyes lead the speaker's words, and the listener's eyes follow them.
                look = self._during(*self._looking(line, own), 0.16)[:, None]
                gaze += look * (body.unit(target - (0, _EYE_HEIGHT_M, 0)) - gaze)
                if own:
                    first_s = line.start_s + 0.2 * (line.end_s - line.start_s)
                    weight = self._during(first_s, min(first_s + 1.7, line.end_s), 0.2)
                    pointing.append((weight, body.unit(target - (0, _SHOULDER_HEIGHT_M, 0))))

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
        chest = body.turn(body.chest_heading(heading, look_heading))
        hands = {
            side: self._hand(x, stride, speaking * (1 - walking), pointing, chest)
            for side, x in body.SIDES.items()
        }
        breaths = round(script.length_s / 4) / script.length_s
        lean = 0.03 + 0.06 * walking + 0.012 * np.sin(2 * np.pi * breaths * time_s)
        points = {
            side: sum((weight for weight, _ in self._own(x, pointing, chest)), 0 * time_s)
            for side, x in body.SIDES.items()
        }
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

    def curls(self, pointing: Array) -> Array:
        """Each finger from straight, 0, to a fist, 1. Shaped (frames, 5)."""
        resting = 0.25 + self._wander(0.06, 0.6)[:, None]
        resting = resting + np.column_stack([self._wander(0.02, 0.3) for _ in range(5)])
        return np.asarray(resting + pointing[:, None] * ((0.5, 0.02, 0.9, 0.9, 0.9) - resting))

    @staticmethod
    def _looking(line: Line, own: bool) -> tuple[float, float]:
        start_s = line.start_s + (-0.3 if own else 0.9)
        return start_s, min(start_s + 3.0, line.end_s + 0.3)

    def _hand(
        self,
        x: int,
        stride: Array,
        talking: Array,
        pointing: list[tuple[Array, Array]],
        chest: Rotation,
    ) -> Array:
        still = np.ones_like(stride)
        hand = np.column_stack([0.05 * x * still, -0.515 * still, 0.05 - 0.4 * x * stride])
        beats = np.column_stack([self._wander(0.04, 0.15) for _ in range(3)])
        raised = talking * np.clip(0.6 + self._wander(0.5, 0.8), 0, 1)
        hand += raised[:, None] * (np.array([0.04 * x, -0.27, 0.27]) + beats - hand)
        for weight, local in self._own(x, pointing, chest):
            hand += weight[:, None] * (0.53 * local - hand)
        return hand

    @staticmethod
    def _own(
        x: int, pointing: list[tuple[Array, Array]], chest: Rotation
    ) -> list[tuple[Array, Array]]:
        """The arm on the object's side does the pointing. Directions are in the chest's axes."""
        local = [(weight, chest.inv().apply(direction)) for weight, direction in pointing]
        return [(weight, way) for weight, way in local if x * way[np.argmax(weight), 0] >= 0]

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

    def _wander(self, size: float, slowness_s: float) -> Array:
        noise = self._smooth(self._random.standard_normal(len(self._time_s)), slowness_s)
        return np.asarray(size * noise / noise.std())

    def _smooth_angle(self, angle: Array, width_s: float) -> Array:
        x, y = (self._smooth(part(angle), width_s) for part in (np.cos, np.sin))
        return np.unwrap(np.arctan2(y, x))

    def _smooth(self, values: Array, width_s: float) -> Array:
        return np.asarray(gaussian_filter1d(values, width_s * self._rate_hz, axis=0, mode="wrap"))
