"""The demo's conversation: its synthetic voices, and the cues that the figures follow."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from deixis.fields import Frozen

_FOLDER = Path(__file__).parent / "demo"
VOICE_RATE_HZ = 48_000
_NOISE_FLOOR = 10 ** (-66 / 20)


class ScriptLine(Frozen):
    speaker: str
    text: str
    start_s: float
    end_s: float
    about: tuple[str, ...] = ()
    stands_at: tuple[float, float] | None = None


class Script(Frozen):
    """It loops. Floor positions are x and z, and `objects` has where to look and point."""

    length_s: int
    stands_at: dict[str, tuple[float, float]]
    objects: dict[str, tuple[float, float, float]]
    lines: tuple[ScriptLine, ...]


def load_script() -> Script:
    return Script.model_validate_json((_FOLDER / "cues.json").read_bytes())


def load_room_file() -> bytes:
    """Binary glTF, in mocap's frame."""
    return (_FOLDER / "room.glb").read_bytes()


def load_voices(script: Script) -> NDArray[np.int16]:
    """A channel per speaker, over the faint hiss of a real microphone."""
    tracks = [
        soundfile.read(_FOLDER / f"synthetic-{speaker}.ogg", dtype="float32")[0]
        for speaker in script.stands_at
    ]
    voices = np.stack(tracks, axis=1)
    voices += _NOISE_FLOOR * np.random.default_rng(0).standard_normal(voices.shape, np.float32)
    return np.asarray(np.clip(voices, -1, 1) * 32767, np.int16)
