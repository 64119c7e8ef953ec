"""Covers parts of a face with pieces of real photos. Only a teacher can say what results.

Drawn hands and cloth all share a style. A pupil that saw nothing else would learn that style, while
its teacher already knows what real skin, hair and cloth look like.
"""

import math
from collections.abc import Callable

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas
from swarmlens_search.recipes.masks.hands import textured_hand
from swarmlens_search.recipes.masks.things import blob

Photo = Callable[[], Canvas]


def collage(canvas: Canvas, bare: Photo, masked: Photo) -> None:
    way = canvas.rng.random()
    if way < 0.25:
        textured_hand(canvas, bare())
    elif way < 0.5:
        _scrap(canvas, bare())
    else:
        _loose_mask(canvas, masked())
    if canvas.chance(0.4):
        canvas.push(
            canvas.noise(1.2, 1.2), canvas.between(-0.12, 0.12), canvas.between(-0.12, 0.12)
        )


def _scrap(canvas: Canvas, donor: Canvas) -> None:
    """Any piece of a photo's hair, clothes or background lies over the mouth or below it."""
    draw = canvas.between
    angle, side = draw(0, 2 * math.pi), draw(0.3, 0.7)
    u, v = 1.45 * math.cos(angle), 0.4 + 1.6 * math.sin(angle)
    place = canvas.moved(draw(-0.7, 0.7), draw(1.2, 2.4), draw(-1, 1), draw(0.5, 0.9))
    patch = donor.cut((u - side, v - side, u + side, v + side), place, (-2, -1.5, 2, 2.5))
    canvas.paint(canvas.blurred(blob(place), 0.03), patch, draw(0, 0.5))


def _loose_mask(canvas: Canvas, donor: Canvas) -> None:
    """A photographed mask lies anywhere around the mouth, squeezed and turned."""
    draw, is_aside = canvas.between, canvas.chance(0.2)
    u, angle = (draw(-1.2, 1.2), draw(-1.5, 1.5)) if is_aside else (0, draw(-0.2, 0.2))
    place = canvas.moved(u + (canvas.middle + canvas.nose[0]) / 2, draw(0.6, 2.0), angle)
    half, sag = draw(0.25, 0.75), draw(-0.2, 0.5)
    top = [(-1, 1 - half - sag), (0, 1 - half), (1, 1 - half - sag)]
    cover = place.shape(
        [*top, (0.95, 1.1 - sag), (0.4, 1 + half), (-0.4, 1 + half), (-0.95, 1.1 - sag)], 1
    )
    middle = (donor.middle + donor.nose[0]) / 2
    patch = donor.cut(
        (middle - 0.85, 0.45, middle + 0.85, 1.65), place, (-1, 1 - half, 1, 1 + half)
    )
    tone = np.clip((canvas.skin().max() + 20) / 200, 0.3, 1.1) * draw(0.7, 1.2)
    canvas.paint(canvas.blurred(cover, 0.03), patch * np.float32(tone), draw(0, 0.5))
