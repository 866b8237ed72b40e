"""The commands that the hub can send to a simulator, and the picture that a replay returns."""

import base64
from typing import Annotated, Literal, Self

import numpy as np
import zstandard
from pydantic import Field

from deixis.errors import BadInputError
from deixis.fields import Frozen, Name, Text
from deixis.scene import MAX_OBJECTS, ObjectState, ScenePose
from deixis.streams import Array

Action = Literal["load", "reset", "move", "replay"]
# A picture must fit one message.
MAX_REPLAY_SIDE_PX = 2048
_LAYERS = (("u1", (3,)), ("<f4", ()), ("<u2", ()))


class Load(Frozen):
    action: Literal["load"] = "load"
    room: Name
    mocap_origin: ScenePose | None = None


class Reset(Frozen):
    """Put every object back as it was loaded."""

    action: Literal["reset"] = "reset"


class Move(Frozen):
    action: Literal["move"] = "move"
    name: Name
    pose: ScenePose


class Replay(Frozen):
    """Draw a recorded instant, and leave the scene as it is. The camera looks along its -z."""

    action: Literal["replay"] = "replay"
    room: Name
    objects: dict[Name, ObjectState]
    camera: ScenePose
    fov_deg: float = Field(ge=1, le=170, description="Vertical")
    width: int = Field(ge=1, le=MAX_REPLAY_SIDE_PX)
    height: int = Field(ge=1, le=MAX_REPLAY_SIDE_PX)


Order = Annotated[Load | Reset | Move | Replay, Field(discriminator="action")]


class Picture(Frozen):
    """Colours, planar metres and ids, top row first. Id n is `names[n - 1]`, and 0 is nothing."""

    layers: str = Field(description="The three arrays in turn, as one zstd frame in base64")
    names: tuple[Name, ...] = Field(max_length=MAX_OBJECTS)
    unmatched: tuple[Name, ...] = Field(default=(), description="Objects that the build lacks")
    notes: tuple[Text, ...] = ()

    @classmethod
    def of(cls, rgb: Array, depth_m: Array, instances: Array, **fields: object) -> Self:
        arrays = zip((rgb, depth_m, instances), _LAYERS, strict=True)
        raw = b"".join(np.asarray(array, dtype).tobytes() for array, (dtype, _) in arrays)
        layers = base64.b64encode(zstandard.compress(raw, level=1)).decode()
        return cls.model_validate({"layers": layers, **fields})

    def arrays(self, width: int, height: int) -> tuple[Array, Array, Array]:
        whole = np.dtype([("", dtype, (height, width, *shape)) for dtype, shape in _LAYERS])
        try:
            reader = zstandard.ZstdDecompressor().stream_reader(base64.b64decode(self.layers))
            (layers,) = np.frombuffer(bytearray(reader.read(whole.itemsize + 1)), whole)
        except (ValueError, zstandard.ZstdError) as error:
            raise BadInputError(f"The simulator's picture is not {width}x{height}.") from error
        if layers[2].max() > len(self.names):
            raise BadInputError("The simulator's picture has an id without a name.")
        return layers[0], layers[1], layers[2]
