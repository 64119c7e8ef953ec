"""What skin, light, pose and a cheap camera do to a face."""

import math
from typing import cast

import cv2
import numpy as np

from swarmlens_core.pictures import Pixels, resize
from swarmlens_search.recipes.masks.canvas import Canvas, Plane

_LEAST_DETAIL = 24  # pixels across the crop
_LEAST_LEVEL = 55.0  # of the skin: a camera would raise its exposure


def expose(canvas: Canvas) -> None:
    """A webcam brightens a scene that a photographer may leave dark."""
    brightest = max(float(canvas.pixels[::5, ::5].max()), 1.0)
    canvas.pixels *= np.float32(min(max(canvas.between(200, 280) / brightest, 1), 2.5))


def darken_skin(canvas: Canvas) -> None:
    """It runs before any mask is drawn, so that dark skin is seen with masks of every shade."""
    level = max(float(canvas.skin().max()), 1.0)
    gain = min(1.0, canvas.between(55, 130) / level)
    head = np.hypot((canvas.u - canvas.middle) / 1.3, (canvas.v - 0.7) / 2.2)
    tint = np.diag(gain * np.array([1, canvas.between(0.85, 1), canvas.between(0.78, 1)]))
    canvas.paint(np.clip(5 - 4 * head, 0, 1), cast(Plane, cv2.transform(canvas.pixels, tint)))


def light(canvas: Canvas) -> None:
    draw = canvas.between
    least_gain = _LEAST_LEVEL / max(float(canvas.skin().max()), _LEAST_LEVEL)
    if canvas.chance(0.5):  # from one side
        slope = canvas.u * draw(-0.4, 0.4) + (canvas.v - 0.5) * draw(-0.3, 0.3)
        canvas.scale(np.exp(slope))
    if canvas.chance(0.3):  # uneven, as under a lamp or behind a blind
        canvas.scale(
            np.exp(canvas.noise(draw(0.3, 1.5), draw(0.3, 1.5)) * np.float32(draw(0, 0.2)))
        )
    gain, haze = math.exp(draw(-0.3, 0.3)), 0.0
    if canvas.chance(0.25):  # a dim room
        gain = draw(0.3, 0.7)
    elif canvas.chance(0.12):  # a lamp close by
        gain = draw(1.2, 1.7)
    elif canvas.chance(0.15):  # a window behind
        outside = np.hypot((canvas.u - canvas.middle) / 1.25, (canvas.v - 0.9) / 2.3)
        glare = np.clip(outside * 5 - 5, 0, 1) * np.float32(draw(0.3, 1))
        gain, haze = draw(0.35, 0.8), draw(5, 45)
        canvas.paint(glare, np.full(3, 255 / gain, np.float32))
    cast_ = np.exp(canvas.rng.normal(0, 0.2 if canvas.chance(0.2) else 0.06, 3))
    saturation = draw(0, 0.3) if canvas.chance(0.05) else draw(0.55, 1.25)
    mixing = (max(gain, least_gain) * cast_)[:, None] * (
        saturation * np.eye(3) + (1 - saturation) / 3
    )
    matrix = np.column_stack([mixing, np.full(3, haze + draw(-10, 15))])
    canvas.pixels = cast(Plane, cv2.transform(canvas.pixels, matrix))


def turn_head(canvas: Canvas) -> None:
    """Portraits look straight into the lens. What is nearest to it moves most as a head turns."""
    across, down = (canvas.u - canvas.middle) / 1.3, (canvas.v - 0.5) / 1.8
    nearness = np.maximum(1 - across * across - down * down, 0)
    canvas.push(nearness, canvas.between(-0.55, 0.55), canvas.between(-0.3, 0.45))


def photograph(canvas: Canvas) -> Pixels:
    draw, size, pixels = canvas.between, canvas.size, canvas.pixels
    if canvas.chance(0.15):  # movement
        pixels = cast(Plane, cv2.blur(pixels, (round(draw(2, size / 14 + 2)), round(draw(1, 2.5)))))
    if canvas.chance(0.5):
        pixels = pixels + canvas.grain() * np.float32(draw(0, 8))
    if canvas.chance(0.15):  # a telephone's sharpening
        pixels = pixels + (pixels - cv2.blur(pixels, (3, 3))) * np.float32(draw(0.3, 1.5))
    image = np.clip(pixels, 0, 255).astype(np.uint8)
    if canvas.chance(0.4):
        curve = 255 * np.linspace(0, 1, 256) ** math.exp(draw(-0.5, 0.4))
        image = cast(Pixels, cv2.LUT(image, curve.round().astype(np.uint8)))
    if canvas.chance(0.35):  # distance
        side = round(draw(min(_LEAST_DETAIL, size), size))
        image = resize(image, side, side)
    if canvas.chance(0.3):
        _, file = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, round(draw(35, 90))])
        image = cast(Pixels, cv2.imdecode(file, cv2.IMREAD_COLOR))
    return resize(image, size, size)
