"""Draws a hand, which is what most often covers a mouth and is no mask."""

import math

import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane, coloured

# Each finger has its place across the knuckles, and its length.
_FINGERS = ((-0.42, 0.75), (-0.14, 0.98), (0.14, 1.05), (0.42, 0.95))
_PALM = ((0.15, -0.6), (0.15, 0.6), (-1, 0.62), (-1.3, 0.4), (-3, 0.5), (-3, -0.5), (-1.2, -0.4))
# These parts of a bare face are mostly skin: a cheek, the forehead, and the chin with the neck.
_SKIN = ((0.25, 0.25, 0.85, 1.0), (-0.6, -0.8, 0.6, -0.25), (-0.6, 1.3, 0.6, 2.0))


def hand(canvas: Canvas, skin: Plane, at: tuple[float, float]) -> None:
    """It comes from below or from the side, open or as a fist, and covers that point."""
    draw = canvas.between
    angle = draw(-1.7, 1.7) if abs(at[0]) < 0.5 else -math.copysign(draw(0, 1.3), at[0])
    along = np.array([math.sin(angle), -math.cos(angle)]) * draw(0.8, 1.5)
    across = np.array([-along[1], along[0]]) * canvas.either_side()
    knuckles = np.array(at) - along * draw(0.1, 0.5)
    tone = _tone(canvas, skin)
    light = 1 + canvas.noise(0.6, 0.6) * np.float32(draw(0.02, 0.16))
    light += canvas.noise(0.1, 0.1) * np.float32(draw(0, 0.08))

    def paint(cover: Plane, reach: float, shadow: float) -> None:
        """Skin is darker and redder where it curves away."""
        edge = 1 - canvas.blurred(cover, reach)
        colour = coloured(light, tone) - coloured(edge, tone * curving * (0.8, 1, 1.05))
        canvas.paint(cover, colour, shadow)

    curving, shadow = draw(0.1, 1.1), draw(0, 0.5)
    thumb = knuckles - 0.8 * along + 0.5 * across
    paint(
        canvas.strokes([[thumb, thumb + 0.7 * along + draw(0.1, 0.7) * across]], 0.3), 0.1, shadow
    )
    paint(canvas.shape([knuckles + a * along + b * across for a, b in _PALM], 1), 0.25, shadow)
    spread, curl, width = draw(0, 1) ** 2, draw(0.25, 1.4), float(np.hypot(*along))
    for offset, length in _FINGERS:
        root = knuckles + offset * across
        tip = root + (along + (offset * spread + draw(-0.04, 0.04)) * across) * length * curl
        paint(canvas.strokes([[root, tip]], width * draw(0.18, 0.28)), 0.08, shadow / 3)


def textured_hand(canvas: Canvas, donor: Canvas) -> None:
    """A drawn hand, or just a lump, gets the light and the creases of real skin."""
    draw, before, skin = canvas.between, canvas.pixels.copy(), canvas.skin()
    at = (draw(-0.7, 0.7), draw(0.5, 1.7))
    turned = canvas.moved(*at, draw(0, 2 * math.pi), draw(0.7, 1.3))
    patch = donor.cut(_SKIN[canvas.rng.integers(len(_SKIN))], turned, (-1.2, -0.2, 1.2, 2.2))
    shading = patch / (patch.mean(axis=(0, 1)) + 1)
    if canvas.chance(0.7):
        hand(canvas, skin, at)
        cover = np.minimum(1, np.abs(canvas.pixels - before).max(axis=2) / 6)
        canvas.paint(canvas.blurred(cover, 0.04), canvas.pixels * shading)
        return
    ridges = np.abs(np.sin(turned.u * np.float32(draw(7, 14)) + canvas.noise(1, 1) * 0.6))
    light = 1 - np.float32(draw(0, 0.5)) * (1 - ridges) ** 3 * np.clip(turned.v - 0.5, 0, 1)
    lump = turned.shape([(-0.65, 2), (0.65, 2), (0.75, 0.6), (0.4, -2), (-0.4, -2), (-0.75, 0.6)])
    canvas.paint(
        canvas.blurred(lump, 0.03), shading * coloured(light, _tone(canvas, skin)), draw(0, 0.6)
    )


def _tone(canvas: Canvas, skin: Plane) -> Plane:
    """A hand is in other light than the face, and is often paler or more yellow."""
    draw, pale = canvas.between, skin.mean() * np.array([1.15, 1, 0.85])
    tone = (skin + (pale - skin) * draw(-0.2, 1) + draw(0, 30)) * draw(0.7, 1.3)
    return np.asarray(tone * (1, draw(0.92, 1.07), draw(0.85, 1.1)), np.float32)
