"""Puts the lower half of one photographed face on another.

Nearly every real mask in a dataset is worn well, so a network could take "real" for "worn well".
A graft shows real cloth under the nose or on the chin. Every class gets them, for the seams' sake.
"""

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane

_MOST_TURNED = 0.3  # how far aside the nose may be


def can_be_grafted(*faces: Canvas) -> bool:
    return all(abs(face.nose[0]) < _MOST_TURNED and face.is_clear for face in faces)


def graft_whole(canvas: Canvas, donor: Canvas) -> None:
    """Grafts everything under the eyes, so that the donor's label holds."""
    below = np.clip((canvas.v - np.float32(canvas.between(0, 0.12))) * 8, 0, 1)
    _graft(canvas, donor, below, lower=0, shadow=0)


def graft_pulled_down(canvas: Canvas, masked: Canvas) -> None:
    draw = canvas.between
    if canvas.chance(0.65):  # under the nose
        top, rise = canvas.nose_tip + draw(0.08, 0.28), draw(-0.05, 0.25)
    else:
        top, rise = draw(1.05, 1.45), draw(0.15, 0.5)
    across = canvas.u - np.float32(canvas.nose[0])
    edge = top - rise * across * across + draw(-0.08, 0.08) * across
    below = np.clip((canvas.v - edge) * np.float32(canvas.unit) + 0.5, 0, 1)
    _graft(canvas, masked, below, lower=draw(0.05, 0.3), shadow=draw(0, 0.4))


def graft_pulled_up(canvas: Canvas, masked: Canvas) -> None:
    """The mask ends above the face's own chin."""
    draw = canvas.between
    edge = draw(0.85, 1.22) - draw(0.1, 0.4) * canvas.u * canvas.u + draw(-0.08, 0.08) * canvas.u
    above = np.clip((edge - canvas.v) * np.float32(canvas.unit) + 0.5, 0, 1)
    _graft(canvas, masked, above * np.clip(canvas.v * 8, 0, 1), -draw(0, 0.15), draw(0, 0.4))


def _graft(canvas: Canvas, donor: Canvas, below: Plane, lower: float, shadow: float) -> None:
    pixels = canvas.aligned(donor, lower)
    eyes = (np.abs(canvas.u) < 0.8) & (np.abs(canvas.v + 0.2) < 0.3)
    gain = (canvas.pixels[eyes].sum() + 1) / (pixels[eyes].sum() + 1)
    head = np.hypot((canvas.u - canvas.middle) / 1.35, (canvas.v - 0.9 - lower) / 1.4)
    cover = below * np.clip(6 - 6 * head, 0, 1)
    canvas.paint(cover.astype(np.float32), pixels * np.float32(np.clip(gain, 0.6, 1.25)), shadow)
