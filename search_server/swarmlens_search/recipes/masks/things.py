"""Makes pictures that show no face, for the network to be unsure of.

A detector takes many round things with spots for faces. These pictures are made of real photos'
colours and textures, so that only the missing face tells them from the rest.
"""

import math
from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from swarmlens_search.recipes.masks.canvas import Canvas, Plane
from swarmlens_search.recipes.masks.cloth import any_colour, fabric
from swarmlens_search.recipes.masks.hands import hand


def replace_by_things(canvas: Canvas, any_photo: Callable[[], Canvas]) -> None:
    draw = canvas.between
    canvas.pixels = _texture(canvas, any_photo())
    for _ in range(int(draw(0, 5))):
        is_plain = canvas.chance(0.4)
        light = 1 + canvas.noise(*[draw(0.1, 1.5)] * 2) * np.float32(draw(0.03, 0.25))
        filling = fabric(canvas, light) if is_plain else _texture(canvas, any_photo())
        canvas.paint(blob(canvas), filling, shadow=draw(0, 0.6))
    if canvas.chance(0.3):  # Fingers are skin without a face.
        hand(canvas, any_photo().skin(), (draw(-0.8, 0.8), draw(-0.3, 1.2)))
    for _ in range(int(draw(0, 5)) * canvas.chance(0.4)):  # spots, which may pass for eyes
        u, v = draw(-0.8, 0.8), draw(-0.3, 1.2)
        spot = canvas.strokes([[(u, v), (u + draw(0, 0.3), v + draw(-0.2, 0.2))]], draw(0.1, 0.5))
        canvas.paint(canvas.blurred(spot, 0.04), any_colour(canvas) * np.float32(draw(0.1, 1)))


def _texture(canvas: Canvas, photo: Canvas) -> Plane:
    """Turns, enlarges or twists a photo until no upright face is left in it."""
    draw, size = canvas.between, canvas.size
    centre, way = (draw(0.1, 0.9) * size, draw(0.1, 0.9) * size), canvas.rng.random()
    zoom = math.exp(draw(-1, 1.4)) if way < 0.8 else draw(0.25, 0.8)
    matrix = cv2.getRotationMatrix2D(centre, draw(110, 250), zoom)
    if way < 0.8:
        xs, ys = np.indices((size, size), np.float32)[::-1]
        xs += canvas.noise(1, 1) * np.float32(size * draw(0, 0.12))
        ys += canvas.noise(1, 1) * np.float32(size * draw(0, 0.12))
    else:  # around the middle, again and again
        angle = np.arctan2(canvas.v - 0.4, canvas.u) / np.float32(math.pi)
        xs, ys = angle * np.float32(size * draw(0.3, 2)), np.hypot(canvas.u, canvas.v - 0.4) * 8
    sources = cv2.transform(cv2.merge([xs, ys]), cv2.invertAffineTransform(matrix))
    pixels = cv2.remap(photo.pixels, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    if canvas.chance(0.55):
        mixing = np.eye(3)[canvas.rng.permutation(3)] * np.exp(canvas.rng.normal(0, 0.45, 3))
        pixels = np.minimum(cv2.transform(pixels, mixing * draw(0.9, 1.6)), 255)
    return cast(Plane, pixels)


def blob(canvas: Canvas) -> Plane:
    """Its outline is round, angular or spiky."""
    draw, corners = canvas.between, int(canvas.between(3, 30))
    angles = np.linspace(0, 2 * math.pi, corners, endpoint=False) + draw(0, 2)
    radii = draw(0.4, 1.7) * (1 - draw(0, 0.7) * canvas.rng.random(corners))
    outline = np.column_stack([np.cos(angles), np.sin(angles) * draw(0.7, 1.4)]) * radii[:, None]
    return canvas.shape(outline + np.array([draw(-0.6, 0.6), draw(-0.2, 1.1)]), int(draw(0, 3)))
