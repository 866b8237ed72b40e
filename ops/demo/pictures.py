"""What is painted on the demo room's pictures, window, rug and floor."""

import numpy as np
from PIL import Image, ImageDraw


def _canvas(width: int, height: int, top: str, low: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    fade = Image.linear_gradient("L").resize((width, height))
    image = Image.new("RGB", fade.size, top)
    image.paste(low, mask=fade)
    return image, ImageDraw.Draw(image)


def boat() -> Image.Image:
    image, pen = _canvas(480, 320, "#6fb1e4", "#fff3d6")
    pen.ellipse((370, 40, 430, 100), "#ffd75e")
    for x, y in ((50, 60), (85, 45), (115, 62), (300, 110), (330, 102)):
        pen.ellipse((x, y, x + 70, y + 30), "#ffffff")
    pen.rectangle((0, 205, 480, 320), "#24679e")
    for row, y in enumerate(range(212, 320, 22)):
        for x in range(-30 + 33 * (row % 2), 480, 66):
            pen.arc((x, y - 8, x + 40, y + 10), 20, 160, "#8cc5ea", 3)
    pen.polygon([(160, 212), (312, 212), (285, 246), (182, 246)], "#c8352b")
    pen.line((236, 212, 236, 72), "#4a3222", 5)
    pen.polygon([(242, 80), (304, 202), (242, 202)], "#ffffff", "#8795a3")
    pen.polygon([(230, 104), (230, 202), (172, 202)], "#fbe9c0", "#8795a3")
    pen.polygon([(238, 62), (262, 69), (238, 77)], "#c8352b")
    return image


def mountains() -> Image.Image:
    image, pen = _canvas(320, 240, "#e9795a", "#ffe9ae")
    pen.ellipse((215, 60, 265, 110), "#fff6dc")
    for x, y, colour in ((235, 105, "#7b6c9c"), (105, 55, "#544d80")):
        pen.polygon([(x - 170, y + 200), (x, y), (x + 170, y + 200)], colour)
        cap = [(0, 0), (34, 40), (14, 32), (0, 46), (-14, 32), (-34, 40)]
        pen.polygon([(x + across, y + down) for across, down in cap], "#ffffff")
    pen.rectangle((0, 212, 320, 240), "#27493b")
    for x in range(6, 320, 26):
        pen.polygon([(x - 13, 214), (x, 172 + x * 7 % 19), (x + 13, 214)], "#27493b")
    return image


def garden() -> Image.Image:
    image, pen = _canvas(400, 320, "#8ecbff", "#ffffff")
    for x, y in ((230, 40), (262, 28), (292, 44), (30, 70), (60, 62)):
        pen.ellipse((x, y, x + 66, y + 28), "#ffffff")
    pen.ellipse((-120, 215, 300, 420), "#a5d477")
    pen.ellipse((130, 235, 560, 440), "#84c261")
    for x, y, radius in ((85, 180, 44), (320, 205, 32)):
        pen.rectangle((x - 5, y, x + 5, y + 2 * radius), "#7a5638")
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), "#4e9b4f")
    return image


def rug() -> Image.Image:
    image, pen = _canvas(640, 480, "#e8dcc4", "#e8dcc4")
    for inset, colour in ((0, "#a8503c"), (30, "#e8dcc4"), (40, "#33506b"), (50, "#e8dcc4")):
        pen.rectangle((inset, inset, 639 - inset, 479 - inset), colour)
    for x in range(120, 560, 100):
        for y in range(128, 400, 112):
            for radius, colour in ((42, "#d3b98c"), (16, "#a8503c")):
                pen.regular_polygon((x, y, radius), 4, 45, colour)
    return image


def planks() -> Image.Image:
    image, pen = _canvas(768, 720, "#b98a5a", "#b98a5a")
    random = np.random.default_rng(0)
    for y in range(0, 720, 20):
        for x in range(-int(random.integers(190)), 768, 190):
            colour = np.array([190, 143, 96]) * random.uniform(0.9, 1.08)
            pen.rectangle((x, y, x + 190, y + 20), tuple(colour.astype(int).tolist()), "#97704a")
    return image
