"""Draws a mask on a bare face, worn well or in one of the usual wrong ways."""

import math
from typing import cast

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane, coloured
from swarmlens_search.recipes.masks.cloth import any_colour, fabric, photographed_cloth
from swarmlens_search.recipes.masks.hands import hand

Outline = list[tuple[float, float]]

_EAR = 1.12  # from the middle of the head


class Dresser:
    """`donor` is a photographed face in a mask. Without one, the cloth is drawn as well."""

    def __init__(self, canvas: Canvas, donor: Canvas | None = None) -> None:
        self._canvas, self._donor, self._skin = canvas, donor, canvas.skin()

    def well(self) -> None:
        draw = self._canvas.between
        top = draw(0.05, 0.72) * self._canvas.nose_tip
        self._across(self._canvas, top, draw(0.05, 0.45), draw(1.55, 2.1))

    def wrongly(self) -> None:
        shares = {
            self.under_nose: 0.33,
            self.on_chin: 0.17,
            self.under_jaw: 0.13,
            self.above_chin: 0.14,
            self.over_eyes: 0.05,
            self.on_forehead: 0.05,
            self.from_one_ear: 0.07,
            self.in_hand: 0.06,
        }
        list(shares)[self._canvas.rng.choice(len(shares), p=list(shares.values()))]()

    def under_nose(self) -> None:
        canvas, draw = self._canvas, self._canvas.between
        self._across(canvas, canvas.nose_tip + draw(0.1, 0.3), draw(-0.25, 0.1), draw(1.7, 2.1))

    def on_chin(self) -> None:
        draw = self._canvas.between
        self._across(self._canvas, draw(1.0, 1.4), draw(-0.5, -0.15), draw(1.8, 2.2))

    def under_jaw(self) -> None:
        draw = self._canvas.between
        top, reach = draw(1.4, 1.62), draw(0.75, 0.95)
        self._across(self._canvas, top, draw(-0.6, -0.3), top + draw(0.35, 0.7), reach)

    def above_chin(self) -> None:
        """It covers the nose, and leaves the chin or even the lips bare."""
        draw = self._canvas.between
        self._across(self._canvas, draw(0.02, 0.3), draw(0, 0.25), draw(0.82, 1.24))

    def over_eyes(self) -> None:
        draw = self._canvas.between
        self._across(self._canvas, draw(-0.85, -0.3), draw(0, 0.2), draw(0.4, 0.95))

    def on_forehead(self) -> None:
        draw = self._canvas.between
        bottom = draw(-0.35, -0.12)
        self._across(self._canvas, bottom - draw(0.55, 1.0), draw(0.1, 0.3), bottom, draw(0.85, 1))

    def from_one_ear(self) -> None:
        canvas, draw, side = self._canvas, self._canvas.between, self._canvas.either_side()
        ear, angle = canvas.middle + side * _EAR, side * draw(-1.7, -0.9)
        hanging = canvas.moved(ear - side * draw(-0.1, 0.35), draw(1.3, 1.7), angle, draw(0.8, 1))
        half = draw(0.25, 0.55)
        self._across(hanging, 1 - half, draw(0, 0.15), 1 + half, draw(0.8, 0.95))

    def in_hand(self) -> None:
        canvas, draw, side = self._canvas, self._canvas.between, self._canvas.either_side()
        held = canvas.moved(side * draw(0, 0.9), draw(1.5, 1.9), draw(-0.5, 0.5), draw(0.85, 1.15))
        self._across(held, draw(0.45, 0.65), draw(-0.1, 0.2), draw(1.5, 1.7), draw(0.8, 1))
        hand(held, self._skin, (canvas.either_side() * draw(0.3, 0.9), draw(0.9, 1.4)))

    def _across(
        self, canvas: Canvas, top: float, droop: float, bottom: float, reach: float = 0
    ) -> None:
        """`droop` is how much lower the upper edge is at the cheeks than in the middle."""
        draw, middle, nose = canvas.between, canvas.middle, canvas.nose[0]
        is_cone = not reach and canvas.chance(0.25)  # FFP2, which is narrower and comes to a point
        reach = reach or (draw(0.75, 0.98) if is_cone else draw(0.88, 1.1))
        peak, side_top = nose * draw(0.6, 1), top + droop + 0.15 * is_cone
        side_bottom = max(side_top + 0.3, bottom - draw(0.3, 0.5) * (bottom - top))
        outline: Outline = [(peak, top - math.copysign(0.06, droop))]
        loops: list[Outline] = []
        for side in (1, -1):
            # In profile, the mask stands out beyond the nose, and ends well before the near ear.
            towards = min(max(side * (nose - middle), -1), 1)
            own = max(reach * (1 + 0.35 * min(0, towards)), towards + 0.25)
            corner = (middle + side * own * draw(0.95, 1.08), side_top + draw(-0.06, 0.06))
            jaw = (middle + side * own * draw(0.82, 0.98), side_bottom)
            cheek = (peak + (corner[0] - peak) * draw(0.3, 0.5), top + droop * draw(0.3, 0.9))
            chin = (peak / 2 + side * (draw(0.15, 0.4) if is_cone else draw(0.35, 0.6)), bottom)
            outline += [cheek, corner, corner, jaw, chin][::side]
            if towards < 0.3:
                loops += [
                    [corner, (middle + side * _EAR, draw(-0.05, 0.25))],
                    [jaw, (middle + side * _EAR * 0.95, draw(0.6, 0.85))],
                ]
        self._paint(canvas, outline, loops, is_cone)

    def _paint(self, canvas: Canvas, outline: Outline, loops: list[Outline], is_cone: bool) -> None:
        draw, cover = canvas.between, canvas.shape(outline, 2 if canvas.chance(0.7) else 1)
        (left, top), (right, bottom) = np.min(outline, 0).tolist(), np.max(outline, 0).tolist()
        if self._donor:
            cloth = photographed_cloth(self._donor, canvas, (left, top, right, bottom))
            cloth *= coloured(1 - np.float32(draw(0, 0.4)) * (1 - canvas.blurred(cover, 0.2)))
        else:
            cloth = fabric(canvas, _shading(canvas, cover, top, bottom, is_cone))
        # A face in dim light does not wear a glaring mask, nor one of another light's colour.
        tint = (self._skin + 20) / (self._skin.mean() + 20) / np.array([1.2, 0.95, 0.85])
        cloth *= coloured(
            np.ones_like(cover),
            min(1.05, 0.4 + float(self._skin.max()) / 300) * tint ** draw(0, 0.7),
        )
        if loops and canvas.chance(0.85):
            colour = np.full(3, draw(170, 240), np.float32) if canvas.chance(0.5) else cloth
            canvas.paint(canvas.strokes(list(loops), draw(0.025, 0.07)), colour)
        canvas.paint(cover, cloth, shadow=draw(0, 0.5))
        if canvas.chance(0.3):  # a hem
            hem = cover * np.clip(2 - 2 * canvas.blurred(cover, draw(0.04, 0.1)), 0, 1)
            canvas.paint(hem * np.float32(draw(0.3, 1)), any_colour(canvas))
        if canvas.chance(0.35 if is_cone else 0.08):  # a valve, which must not pass for a mouth
            u, v = draw(-0.6, 0.6), (top + bottom) / 2
            valve = canvas.strokes([[(u, v), (u, v + 0.05)]], draw(0.25, 0.4))
            canvas.paint(valve * cover, any_colour(canvas), shadow=0.4)


def _shading(canvas: Canvas, cover: Plane, top: float, bottom: float, is_cone: bool) -> Plane:
    draw = canvas.between
    across, down = canvas.u - float(canvas.nose[0]), (canvas.v - float(top)) / float(bottom - top)
    light = 1.05 - draw(0, 0.3) * down + draw(-0.2, 0.2) * across
    light -= draw(0, 0.5) * (1 - canvas.blurred(cover, 0.25))  # it curves away at its edges
    crumpled = 2 if top > 1 else 1  # pulled down, it bunches up
    light += canvas.noise(draw(0.3, 1), draw(0.12, 0.4) / crumpled) * draw(0.01, 0.09) * crumpled
    if top < canvas.nose_tip < bottom:  # the nose lifts it, and shades what lies below
        below = canvas.v - np.float32(canvas.nose_tip)
        light -= draw(0, 0.5) * np.tanh(3 * below) * np.exp(-5 * (across * across + below * below))
    if is_cone or canvas.chance(0.25):  # a seam down the middle
        light += np.tanh(across * 15) * draw(-0.12, 0.12)
    elif canvas.chance(0.7):  # pleats, which fan out over the nose
        folds = (down - 0.5) * draw(3, 6) * (1 + draw(0, 0.6) * across * across) + draw(0, 1)
        light += (folds - np.floor(folds) - 0.5) * draw(0.05, 0.3)
    return cast(Plane, light.astype(np.float32))
