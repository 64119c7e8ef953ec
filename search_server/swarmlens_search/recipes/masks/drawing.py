"""Draws a mask on a bare face, worn well or in one of the usual wrong ways."""

import math
from typing import cast

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane
from swarmlens_search.recipes.masks.cloth import any_colour, fabric

Outline = list[tuple[float, float]]

_EAR = 1.12  # from the middle of the head


def wear_well(canvas: Canvas) -> None:
    top = canvas.between(0.12, 0.7) * canvas.nose_tip
    _across(canvas, top, canvas.between(0.05, 0.45), canvas.between(1.6, 2.0))


def wear_wrongly(canvas: Canvas) -> None:
    draw, way = canvas.between, canvas.rng.random()
    if way < 0.45:  # under the nose
        top = canvas.nose_tip + draw(0.1, 0.3)
        _across(canvas, top, draw(-0.25, 0.1), draw(1.7, 2.1))
    elif way < 0.68:  # on the chin
        _across(canvas, draw(1.05, 1.4), draw(-0.5, -0.15), draw(1.8, 2.2))
    elif way < 0.84:  # under it
        top = draw(1.4, 1.62)
        _across(canvas, top, draw(-0.6, -0.3), top + draw(0.4, 0.7), reach=draw(0.75, 0.95))
    elif way < 0.92:
        _on_forehead(canvas)
    else:
        _from_one_ear(canvas)


def _across(canvas: Canvas, top: float, droop: float, bottom: float, reach: float = 0) -> None:
    """`droop` is how much lower the upper edge is at the cheeks than in the middle."""
    draw, middle = canvas.between, canvas.middle
    is_cone = not reach and canvas.chance(0.25)  # FFP2, which is narrower and comes to a point
    reach = reach or (draw(0.75, 0.98) if is_cone else draw(0.9, 1.1))
    peak, side_top = canvas.nose[0] * draw(0.5, 1), top + droop + 0.15 * is_cone
    side_bottom = max(side_top + 0.3, bottom - draw(0.45, 0.75))
    outline: Outline = [(peak, top - math.copysign(0.06, droop))]
    lines: list[Outline] = []
    for side in (1, -1):
        corner = (middle + side * reach * draw(0.95, 1.08), side_top + draw(-0.06, 0.06))
        jaw = (middle + side * reach * draw(0.82, 0.98), side_bottom)
        cheek = (peak + (corner[0] - peak) * draw(0.3, 0.5), top + droop * draw(0.3, 0.9))
        chin = (peak / 2 + side * (draw(0.15, 0.4) if is_cone else draw(0.35, 0.6)), bottom)
        outline += [cheek, corner, corner, jaw, chin][::side]
        lines += [
            [corner, (middle + side * _EAR, draw(-0.05, 0.25))],
            [jaw, (middle + side * _EAR * 0.95, draw(0.6, 0.85))],
        ]
    _paint(canvas, outline, lines, top, bottom, is_cone)


def _on_forehead(canvas: Canvas) -> None:
    draw, middle = canvas.between, canvas.middle
    bottom, reach = draw(-0.35, -0.12), draw(0.85, 1.08)
    top = bottom - draw(0.55, 1.0)
    half = [(0.4, top), (reach * 0.92, top + 0.15), (reach, bottom), (reach, bottom), (0.4, bottom)]
    outline = [(middle + side * u, v) for side in (1, -1) for u, v in half[::side]]
    lines = [[(middle + s * reach, bottom - 0.3), (middle + s * _EAR, 0.6)] for s in (1, -1)]
    _paint(canvas, outline, lines, top, bottom, is_cone=False)


def _from_one_ear(canvas: Canvas) -> None:
    draw, side = canvas.between, canvas.either_side()
    ear, top, width = canvas.middle + side * _EAR, draw(0.55, 1.0), draw(0.25, 0.5)
    centre, swing, bottom = (
        ear - side * draw(-0.1, 0.25),
        side * draw(-0.5, 0.2),
        top + draw(1.3, 1.7),
    )
    corners = [(centre - width * 0.8, top), (centre + width * 0.8, top + draw(-0.15, 0.15))]
    low = [(centre + swing + width * 1.2, bottom), (centre + swing - width * 1.2, bottom)]
    lines = [[corner, (ear, 0.1)] for corner in corners]
    _paint(canvas, [*corners, *low], lines, top, bottom, canvas.chance(0.25), rounding=1)


def _paint(
    canvas: Canvas,
    outline: Outline,
    loops: list[Outline],
    top: float,
    bottom: float,
    is_cone: bool,
    rounding: int = 2,
) -> None:
    cover = canvas.shape(outline, rounding)
    cloth = fabric(canvas, _shading(canvas, cover, top, bottom, is_cone))
    # A face in dim light does not wear a glaring mask.
    cloth *= np.float32(min(1.05, 0.45 + float(canvas.skin().max()) / 350))
    if canvas.chance(0.8):
        colour = np.full(3, 215, np.float32) if canvas.chance(0.5) else cloth
        canvas.paint(canvas.strokes(list(loops), canvas.between(0.025, 0.07)), colour)
    canvas.paint(cover, cloth, shadow=canvas.between(0, 0.5))
    if canvas.chance(0.35 if is_cone else 0.08):  # a valve, which is not to be taken for a mouth
        u, v = canvas.between(-0.6, 0.6), (top + bottom) / 2
        valve = canvas.strokes([[(u, v), (u, v + 0.05)]], canvas.between(0.25, 0.4))
        canvas.paint(valve * cover, any_colour(canvas), shadow=0.4)


def _shading(canvas: Canvas, cover: Plane, top: float, bottom: float, is_cone: bool) -> Plane:
    draw = canvas.between
    across, down = canvas.u - float(canvas.nose[0]), (canvas.v - float(top)) / float(bottom - top)
    light = 1.05 - draw(0, 0.3) * down + draw(-0.2, 0.2) * across
    light -= draw(0, 0.5) * (1 - canvas.blurred(cover, 0.25))  # it curves away at its edges
    crumpled = 2 if top > 1 else 1  # pulled down, it bunches up
    light += canvas.noise(draw(0.3, 1), draw(0.12, 0.4) / crumpled) * draw(0.01, 0.09) * crumpled
    if is_cone or canvas.chance(0.25):  # a seam down the middle
        light += np.tanh(across * 15) * draw(-0.12, 0.12)
    elif canvas.chance(0.7):  # pleats, which fan out over the nose
        folds = (down - 0.5) * draw(3, 6) * (1 + draw(0, 0.6) * across * across) + draw(0, 1)
        light += (folds - np.floor(folds) - 0.5) * draw(0.05, 0.3)
    return cast(Plane, light.astype(np.float32))
