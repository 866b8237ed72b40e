"""One picture for a reference task: the view at each phrase, with numbered objects and the gaze."""

import io
from contextlib import suppress
from typing import cast, get_args

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from deixis.clocks import SECOND_NS
from deixis.errors import DeixisError
from deixis.fields import Role
from deixis_server.annotation.references.labels import TaskContent
from deixis_server.annotation.references.referents.ranker import Ranker
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.masks import mask_of
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.scenes.targets.bodies import PARTS

_WIDTH_PX, _HEIGHT_PX, _CAPTION_PX, _GAP_PX = 640, 480, 34, 8
_MOST_VIEWS, _CROSS_PX = 12, 20
# An object with fewer pixels is a sliver, and its number would hide its neighbour.
_NUMBERED_FROM_PX = 120
_MEANT, _GAZE = (255, 230, 0), (255, 0, 200)


def draw_sheet(scene: RecordedScene, offer: TaskContent) -> bytes:
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans:bold"), 19)
    moments = [
        (f"\u201c{offer.text[label.start : label.end]}\u201d", time_ns, label.referents)
        for label, time_ns in zip(offer.labels, offer.times_ns, strict=True)
    ][:_MOST_VIEWS] or [("Halfway through", offer.middle_ns, ())]
    if not scene.has_room:
        sheet = Image.new("RGB", (2 * _WIDTH_PX, _CAPTION_PX), "white")
        ImageDraw.Draw(sheet).text((4, 6), "This session has no room.", "grey", font)
    else:
        across, down = _WIDTH_PX + _GAP_PX, _HEIGHT_PX + _CAPTION_PX
        sheet = Image.new("RGB", (2 * across, (len(moments) + 1) // 2 * down), "white")
        ranker = Ranker(scene)
        for number, (caption, time_ns, meant) in enumerate(moments):
            tile = Image.new("RGB", (_WIDTH_PX, down), "white")
            try:
                view = _view(scene, offer.speaker, time_ns)
            except DeixisError as error:
                caption += f": {error}"
            else:
                gaze_px = None
                if view.about["seen_from"] == "third":
                    caption += ", seen by an onlooker"
                elif (point := ranker.gaze_point(offer.speaker, time_ns)) is not None:
                    x, y, depth_m = view.camera.project(point[None])[0]
                    gaze_px = (x, y) if depth_m > 0 else None
                tile.paste(_numbered(view, meant, gaze_px, font), (0, _CAPTION_PX))
            ImageDraw.Draw(tile).text((2, 8), caption, "black", font)
            sheet.paste(tile, (number % 2 * across, number // 2 * down))
    sheet.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _view(scene: RecordedScene, speaker: str, time_ns: int) -> RenderedView:
    """The speaker's view, or an onlooker's if the speaker's head is not tracked."""
    time_ns = min(max(time_ns, 0), scene.recording.timeline.duration_ns)
    instant, size = scene.instant(time_ns / SECOND_NS), (_WIDTH_PX, _HEIGHT_PX)
    if speaker in get_args(Role):
        with suppress(DeixisError):
            return instant.view(scene.library.store, builtin.render, cast(Role, speaker), size)
    return instant.view(scene.library.store, builtin.render, "third", size)


def _numbered(
    view: RenderedView,
    meant: tuple[str, ...],
    gaze_px: tuple[float, float] | None,
    font: ImageFont.FreeTypeFont,
) -> Image.Image:
    ids, rgb = view.room.instance_ids(), view.rgb.copy()
    mask = mask_of(view, meant)
    rgb[ndimage.binary_dilation(mask, iterations=3) & ~mask] = _MEANT
    picture = Image.fromarray(rgb)
    pen, windows = ImageDraw.Draw(picture), ndimage.find_objects(view.instances)
    uncrossed = view.instances.copy()
    if gaze_px:
        _cross(pen, *gaze_px)
        down, across = np.ogrid[: picture.height, : picture.width]
        uncrossed[np.hypot(across - gaze_px[0], down - gaze_px[1]) < _CROSS_PX] = 0
    for name, count in view.pixels().items():
        if name.rpartition(":")[2] in PARTS or (count < _NUMBERED_FROM_PX and name not in meant):
            continue
        rows, columns = windows[ids[name] - 1]
        # The number goes furthest from the visible edges, because a rug's centre is under the
        # table.
        depths = ndimage.distance_transform_cdt(np.pad(uncrossed[rows, columns] == ids[name], 1))
        row, column = np.unravel_index(depths.argmax(), depths.shape)
        # An object so small that its number would cover it gets the number above it.
        above = ((columns.start + columns.stop) // 2, rows.start - 10)
        within = (columns.start + column, rows.start + row)
        at = np.clip(
            within if depths.max() > 8 else above, 14, np.array(picture.size) - 14
        ).tolist()
        colour = _MEANT if name in meant else "white"
        pen.text(at, str(ids[name]), colour, font, "mm", stroke_width=3, stroke_fill="black")
    return picture


def _cross(pen: ImageDraw.ImageDraw, x: float, y: float) -> None:
    for colour, width in (("white", 7), (_GAZE, 3)):
        for across, down in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            ends = [(x + px * across, y + px * down) for px in (6, _CROSS_PX)]
            pen.line(ends, colour, width)
