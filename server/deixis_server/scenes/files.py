"""Opens a room file of either kind."""

import json
from pathlib import Path

from deixis.errors import BadInputError
from deixis_server.scenes import thor
from deixis_server.scenes.room import Room

GLTF_SUFFIXES = (".gltf", ".glb")


def load_room(path: Path) -> Room:
    try:
        if path.suffix.lower() in GLTF_SUFFIXES:
            from deixis_server.scenes import gltf  # trimesh takes a while to load.

            path.open("rb").close()
            return gltf.read_room(path)
        return thor.read_room(json.loads(path.read_bytes()))
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except (BadInputError, ValueError, RecursionError) as error:
        raise BadInputError(
            f"{path} cannot be a room: {error}. Give AI2-THOR's metadata as JSON, or a glTF file."
        ) from error
