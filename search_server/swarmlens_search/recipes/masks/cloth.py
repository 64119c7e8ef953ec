"""The colours and patterns of masks, for drawn ones and for recolouring the blue ones of photos."""

import colorsys
from typing import cast

import cv2
import numpy as np

from swarmlens_search.recipes.masks.canvas import Box, Canvas, Plane, coloured

# These are the hues of a surgical mask, in degrees.
_BLUE_MIDDLE, _BLUE_REACH = 205, 45


def any_colour(canvas: Canvas) -> Plane:
    """Picks a colour. Most are black, white and surgical blue or green, as on the street."""
    draw, kind = canvas.between, canvas.rng.random()
    if kind < 0.27:
        hsv = (draw(0, 1), draw(0, 0.3), draw(0.04, 0.25))
    elif kind < 0.52:
        hsv = (draw(0, 1), draw(0, 0.08), draw(0.7, 1))
    elif kind < 0.72:
        hsv = (draw(0.42, 0.62), draw(0.12, 0.55), draw(0.6, 0.95))
    else:
        hsv = (draw(0, 1), draw(0, 0.9), draw(0.2, 0.95))
    return 255 * np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def fabric(canvas: Canvas, light: Plane, patterned: float = 0.3) -> Plane:
    """A colour for each pixel, under this shading."""
    base, draw = any_colour(canvas), canvas.between
    # Folds still show on black cloth, by its sheen.
    cloth = coloured(light, base) + coloured((light - 1) * np.float32(draw(10, 60)))
    if not canvas.chance(patterned):
        return cloth
    for _ in range(1 + canvas.chance(0.4)):
        print_ = np.clip(_pattern(canvas) * np.float32(4), 0, 1) * light
        cloth += coloured(print_, (any_colour(canvas) - base) * draw(0.4, 1))
    return cloth


def photographed_cloth(donor: Canvas, canvas: Canvas, place: Box) -> Plane:
    """Stretches the middle of a real mask over this place, often in another colour."""
    middle = donor.nose[0] / 2
    cloth = donor.cut((middle - 0.5, 0.68, middle + 0.5, 1.4), canvas, place)
    if canvas.chance(0.4):
        return cloth
    grey = cast(Plane, cv2.cvtColor(cloth, cv2.COLOR_RGB2GRAY)) + np.float32(25)
    return fabric(canvas, (grey / grey.mean()) ** np.float32(canvas.between(0.6, 1.6)), 0.2)


def recolour_blue(canvas: Canvas) -> None:
    """Gives a blue mask another fabric, and keeps its folds."""
    hue, saturation, value = cv2.split(cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2HSV))
    blue = np.clip((_BLUE_REACH - np.abs(hue - _BLUE_MIDDLE)) / 8, 0, 1)
    blue *= np.clip((saturation - 0.03) * 20, 0, 1) * np.clip((value - 50) / 30, 0, 1)
    blue *= (np.abs(canvas.u - canvas.middle) < 1.4) & (canvas.v > -0.1)
    if (area := float(blue.sum())) < 0.02 * blue.size:
        return
    # Gaps in the cover are closed, to take in the pale seams and highlights.
    cover = cv2.morphologyEx(blue, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    cover = np.minimum(1, 2 * cv2.GaussianBlur(cover, (3, 3), 0))
    light = 1 + (value / (float((value * blue).sum()) / area) - 1) * canvas.between(0.3, 1.3)
    light = light + canvas.noise(0.8, 0.5) * canvas.between(0, 0.12)
    canvas.paint(cast(Plane, cover), fabric(canvas, cast(Plane, light)))


def _pattern(canvas: Canvas) -> Plane:
    """Returns a plane that is positive where blotches, a logo, stripes, checks or dots lie."""
    draw, kind = canvas.between, canvas.rng.random()
    size = draw(0.08, 0.35)
    if kind < 0.45:
        return canvas.noise(size, size) - np.float32(draw(0, 1))
    if kind < 0.6:
        near = np.hypot(canvas.u - draw(-0.6, 0.6), canvas.v - draw(0.7, 1.4)) < draw(0.15, 0.45)
        return np.asarray(canvas.noise(0.08, 0.1) * near)
    cosine, sine = (
        float(f(angle)) * 3 / size for angle in [draw(0, np.pi)] for f in (np.cos, np.sin)
    )
    one = np.sin(canvas.u * cosine + canvas.v * sine)
    if kind < 0.75:
        return one
    other = np.sin(canvas.v * cosine - canvas.u * sine)
    return one * other if kind < 0.87 else one + other - 1
