"""Where a speaker looked and pointed around a phrase, in the room and in their view."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.models import TimedReference
from deixis.streams import Array
from deixis_server.datasets.releases import records
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.targets.participants import ParticipantStreams
from deixis_server.scenes.targets.streams import Targets, TargetSource

# The eyes reach a referent before it is named, and a pointing hand stays on it afterwards.
BEFORE_S, AFTER_S = 1.0, 0.5
_STEP_NS = SECOND_NS // 10


class Aims:
    def __init__(self, scene: RecordedScene, renamed: Callable[[str], str]) -> None:
        self._scene, self._renamed = scene, renamed
        self._cast, self._derived = ParticipantStreams(scene.recording), scene.derived()

    def window_ns(self, phrase: TimedReference) -> tuple[int, int]:
        start_ns = round((phrase.start - BEFORE_S) * SECOND_NS)
        end_ns = round((phrase.end + AFTER_S) * SECOND_NS)
        return max(0, start_ns), min(self._scene.recording.timeline.duration_ns, end_ns)

    def around(
        self, speaker: str, phrase: TimedReference, camera: Camera | None
    ) -> tuple[records.ReleaseAim | None, list[records.ReleaseAim]]:
        """The speaker's gaze, and each arm and finger that pointed, the longest pointing first."""
        scene = self._scene
        targets = Targets(scene.history, self._cast, scene.library.store, *self.window_ns(phrase))
        parts: dict[TargetSource, list[dict[str, Array]]] = defaultdict(list)
        wanted = [each for each in self._derived if each.wearer == speaker]
        for derived, block in targets.read(wanted, only_active=True):
            if (active := block.per_row["active"] > 0).any():
                arrays = block.per_sample | block.per_row
                parts[derived].append({name: each[active] for name, each in arrays.items()})
        found = [
            self._aim(derived, {n: np.concatenate([p[n] for p in own]) for n in own[0]}, camera)
            for derived, own in parts.items()
        ]
        found.sort(key=lambda each: -len(each.rays))
        gaze = next((each for each in found if each.by == "gaze"), None)
        return gaze, [each for each in found if each is not gaze]

    def _aim(
        self, derived: TargetSource, arrays: dict[str, Array], camera: Camera | None
    ) -> records.ReleaseAim:
        names = arrays["target"]
        dwells = Counter(filter(None, names.tolist())).most_common()
        rows = np.flatnonzero(names == (dwells[0][0] if dwells else ""))
        ways = arrays["ray"][rows, 3:].astype(float)
        central = rows[np.linalg.norm(ways - np.median(ways, axis=0), axis=1).argmin()]
        _, steps = np.unique(arrays["time_ns"] // _STEP_NS, return_index=True)
        return records.ReleaseAim(
            by=derived.by,
            side=derived.side,
            dwells=[
                records.Dwell(target=self._renamed(name), share=round(count / len(names), 3))
                for name, count in dwells
            ],
            typical=self._ray(arrays, central, camera),
            rays=[self._ray(arrays, row, camera) for row in steps],
        )

    def _ray(self, arrays: dict[str, Array], row: int, camera: Camera | None) -> records.ReleaseRay:
        ray, point = arrays["ray"][row].astype(float), arrays["values"][row].astype(float)
        target = str(arrays["target"][row])
        return records.ReleaseRay(
            time=round(int(arrays["time_ns"][row]) / SECOND_NS, 4),
            origin=ray[:3].round(4).tolist(),
            direction=ray[3:].round(5).tolist(),
            target=self._renamed(target) if target else None,
            point=point.round(4).tolist() if target else None,
            pixel=_pixel(camera, point) if camera and target else None,
        )


def _pixel(camera: Camera, point: Array) -> list[float] | None:
    with np.errstate(all="ignore"):
        x, y, depth_m = camera.project(point[None])[0]
    # Rounded down, so that it stays within the picture.
    inside = depth_m > 0 and 0 <= x < camera.width and 0 <= y < camera.height
    return [int(x * 10) / 10, int(y * 10) / 10] if inside else None
