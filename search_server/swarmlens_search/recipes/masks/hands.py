"""Draws a hand, which is what most often covers a mouth and is no mask."""

import math

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane, coloured

# Each finger has its place across the knuckles, and its length.
_FINGERS = ((-0.42, 0.75), (-0.14, 0.98), (0.14, 1.05), (0.42, 0.95))
_PALM = ((0.15, -0.6), (0.15, 0.6), (-1, 0.62), (-1.3, 0.4), (-3, 0.5), (-3, -0.5), (-1.2, -0.4))


def hand(canvas: Canvas, skin: Plane, at: tuple[float, float]) -> None:
    """It comes from below or from the side, open or as a fist, and covers that point."""
    draw = canvas.between
    angle = draw(-1.7, 1.7) if abs(at[0]) < 0.5 else -math.copysign(draw(0, 1.3), at[0])
    along = np.array([math.sin(angle), -math.cos(angle)]) * draw(0.85, 1.4)
    across = np.array([-along[1], along[0]]) * canvas.either_side()
    knuckles = np.array(at) - along * draw(0.1, 0.5)
    # A hand is nearer to the lamp than the face is, and often paler.
    tone = (skin + draw(0, 25)) * draw(0.75, 1.25) * (1, draw(0.93, 1.05), draw(0.9, 1.08))
    light = 1 + canvas.noise(0.6, 0.6) * np.float32(draw(0.02, 0.12))
    light += canvas.noise(0.1, 0.1) * np.float32(draw(0, 0.04))

    def paint(cover: Plane, reach: float, shadow: float) -> None:
        """Skin is darker and redder where it curves away."""
        edge = 1 - canvas.blurred(cover, reach)
        colour = coloured(light, tone) - coloured(edge, tone * curving * (0.8, 1, 1.05))
        canvas.paint(cover, colour, shadow)

    curving, shadow = draw(0.1, 0.7), draw(0, 0.5)
    thumb = knuckles - 0.8 * along + 0.5 * across
    paint(
        canvas.strokes([[thumb, thumb + 0.7 * along + draw(0.1, 0.7) * across]], 0.3), 0.1, shadow
    )
    paint(canvas.shape([knuckles + a * along + b * across for a, b in _PALM], 1), 0.25, shadow)
    spread, curl, width = draw(0, 0.7) ** 2, draw(0.25, 1.2), float(np.hypot(*along))
    for offset, length in _FINGERS:
        root = knuckles + offset * across
        tip = root + (along + (offset * spread + draw(-0.04, 0.04)) * across) * length * curl
        paint(canvas.strokes([[root, tip]], width * draw(0.21, 0.28)), 0.08, shadow / 3)
