"""The pixels of a view that show a reference's objects."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from deixis_server.scenes.rendering.views import RenderedView, to_png


def mask_of(view: RenderedView, names: Iterable[str]) -> NDArray[np.bool_]:
    ids = view.room.instance_ids()
    return np.isin(view.instances, [ids[name] for name in names if name in ids])


def mask_png(view: RenderedView, names: Iterable[str]) -> bytes:
    """255 on them and 0 elsewhere, as MM-Conv's evaluator reads a mask."""
    return to_png(mask_of(view, names).astype(np.uint8) * 255)
