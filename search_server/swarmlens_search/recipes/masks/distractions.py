"""What covers a face and is no mask: scarves, collars, beards, cups, hats and glasses."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from swarmlens_search.recipes.masks.canvas import Canvas, Plane, coloured
from swarmlens_search.recipes.masks.cloth import any_colour, fabric


def scarf(canvas: Canvas) -> None:
    """Draws a scarf or a collar, which is wider than the head and reaches the shoulders."""
    draw = canvas.between
    top, rise = draw(1.15, 1.7) if canvas.chance(0.4) else draw(1.7, 2.3), draw(0, 0.6)
    edge = [(u, top - rise * min(1, abs(u)) + draw(-0.07, 0.07)) for u in (-1.3, -0.6, 0, 0.6, 1.3)]
    outline = np.array([(-1.7, top + 0.3), *edge, (1.7, top + 0.3), (3, 3), (0, 5), (-3, 3)])
    folds = canvas.noise(draw(0.8, 2), draw(0.12, 0.3)) * np.float32(draw(0.05, 0.2))
    knit = canvas.noise(0.06, 0.06) * np.float32(draw(0, 0.1))
    cover = canvas.shape(outline + np.array([canvas.middle, 0]))
    canvas.paint(cover, fabric(canvas, 1 + folds + knit, patterned=0.5), shadow=0.3)


def beard(canvas: Canvas) -> None:
    draw, middle = canvas.between, canvas.middle
    reach, length = draw(0.95, 1.05) if canvas.chance(0.6) else 0.55, draw(1.7, 2.2)
    half = [(0.35, 0.72), (0.65 * reach, draw(0.7, 1)), (reach, 0.2 if reach > 0.9 else 1.0)]
    half += [(reach, 1.2), (0.5 * reach, length)]
    outline = [(middle * u + side * u, v) for side in (1, -1) for u, v in half[::side]]
    lips = canvas.shape([(-0.45, 1), (-0.2, 0.86), (0.2, 0.86), (0.45, 1), (0.2, 1.2), (-0.2, 1.2)])
    if canvas.chance(0.2):  # a moustache alone
        outline = [(-0.55, draw(0.9, 1.2)), (-0.3, 0.68), (0.3, 0.68), (0.55, draw(0.9, 1.2))]
    elif canvas.chance(0.2):  # a beard along the jaw
        lips = np.maximum(lips, canvas.shape([(-0.8, 0.3), (0.8, 0.3), (0.6, 1.4), (-0.6, 1.4)]))
    hairs = canvas.noise(0.05, 0.12)
    cover = canvas.blurred(canvas.shape(outline), 0.08) * (1 - canvas.blurred(lips, 0.03))
    cover = np.clip(cover * (draw(0.6, 1.2) + 0.15 * hairs), 0, 1)
    shade = draw(10, 70) if canvas.chance(0.8) else draw(90, 190)
    colour = shade * np.array([1, draw(0.75, 1), draw(0.6, 0.95)])
    canvas.paint(cover, coloured(1 + np.float32(0.22) * hairs, colour))


def cup(canvas: Canvas, skin: Plane) -> None:
    """Draws a cup or a telephone, with the fingers that hold it."""
    draw = canvas.between
    u, top, width, lean = draw(-0.4, 0.4), draw(0.6, 1.15), draw(0.35, 0.65), draw(-0.5, 0.5)
    bottom = top + draw(1.2, 2)
    outline = [(u - width, top), (u + width, top), (u + lean + width * 0.8, bottom)]
    cover = canvas.shape([*outline, (u + lean - width * 0.8, bottom)], 0)
    gloss = 1 + canvas.noise(0.25, 3) * np.float32(draw(0.05, 0.25))
    canvas.paint(cover, fabric(canvas, gloss), shadow=0.3)
    if canvas.chance(0.5):  # a rim, or the base of a cup that is tipped up
        v, half = top + draw(0, 0.7), width * draw(0.3, 1.3)
        ring = [(u - width, v - half), (u + width, v - half), (u + width, v + half)]
        canvas.paint(canvas.shape([*ring, (u - width, v + half)]), fabric(canvas, gloss, 0), 0.3)
    side, first = canvas.either_side(), top + draw(0.3, 0.7)
    rows = (first + 0.28 * finger for finger in range(4))
    fingers: list[ArrayLike] = [
        [(u + side * draw(0, 0.3), v), (u + side * 1.5, v + 0.3)] for v in rows
    ]
    canvas.paint(canvas.strokes(fingers, 0.2), skin * np.float32(draw(0.8, 1.1)), shadow=0.3)


def hat(canvas: Canvas) -> None:
    """Draws a hat. Unlike a mask on the forehead, it goes over the top of the head."""
    draw = canvas.between
    brim, reach = draw(-0.7, -0.3), draw(1.15, 1.4)
    half = [(0.6, -2.1), (reach, -1.3), (reach, brim + 0.25), (reach, brim + 0.25), (0.5, brim)]
    outline = [(canvas.middle + side * u, v) for side in (1, -1) for u, v in half[::side]]
    light = 1 + canvas.noise(0.15, 0.6) * np.float32(draw(0, 0.15))
    canvas.paint(canvas.shape(outline), fabric(canvas, light), shadow=0.4)


def glasses(canvas: Canvas) -> None:
    draw = canvas.between
    high, low = draw(-0.25, -0.15), draw(0.2, 0.36)
    lens = [(0.1, high), (0.92, high - 0.03), (0.88, low), (0.16, low)]
    lenses = cast(Plane, sum(canvas.shape([(s * u, v) for u, v in lens]) for s in (1, -1)))
    rims = np.minimum(1, 3 * np.abs(lenses - canvas.blurred(lenses, 0.03)))
    rims = np.maximum(rims, canvas.strokes([[(-0.15, -0.05), (0.15, -0.05)]], 0.05))
    if canvas.chance(0.3):  # tinted, fogged or mirroring a screen
        canvas.paint(lenses * np.float32(draw(0.2, 0.9)), any_colour(canvas))
    canvas.paint(rims * np.float32(draw(0.5, 1)), np.full(3, draw(10, 90), np.float32))
