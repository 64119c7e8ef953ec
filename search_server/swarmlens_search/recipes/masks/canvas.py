"""One face crop to paint on, in the face's own coordinates."""

import copy
import math
from functools import cache
from typing import Self, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmlens_core.pictures import Pixels

Plane = NDArray[np.float32]
# Its left, top, right and bottom are in the coordinates of a face.
Box = tuple[float, float, float, float]

_SUBPIXEL_BITS = 4
_NOISE_SIDE = 512


class Canvas:
    """The origin is between the eyes. `v` is 1 at the mouth, and `u` runs across at that scale."""

    def __init__(self, image: Pixels, marks: NDArray[np.float32], rng: np.random.Generator) -> None:
        self.pixels: Plane = image.astype(np.float32)
        self.rng, self.size = rng, len(image)
        points = marks.astype(np.float64) * self.size
        self._origin = points[:2].mean(axis=0)
        down = points[3:].mean(axis=0) - self._origin
        self.unit = max(float(np.hypot(*down)), self.size / 10)
        down = down / np.hypot(*down) if down[1] > 1 else np.array([0.0, 1.0])
        self._axes = self.unit * np.array([[down[1], -down[0]], down])
        to_face = self._axes.T / self.unit**2
        self.nose: tuple[float, float] = tuple(((points[2] - self._origin) @ to_face).tolist())
        self.nose_tip = min(max(float(self.nose[1]), 0.35), 0.75)
        # Whether the landmarks span as much of the crop as those of a face seen from the front.
        self.is_clear = min(self.unit, float(np.hypot(*(points[0] - points[1])))) > self.size / 6
        # A turned head's features move aside, while its outline stays in the crop's middle.
        self.middle = float(((self.size / 2 - self._origin) @ to_face)[0])
        self._lay_out()

    def moved(self, u: float, v: float, angle: float = 0.0, scale: float = 1.0) -> Self:
        """Gives a canvas on the same pixels, whose mouth lies at (u, v) and is turned that much."""
        other, cosine, sine = copy.copy(self), math.cos(angle), math.sin(angle)
        other._axes = scale * np.array([[cosine, sine], [-sine, cosine]]) @ self._axes
        other._origin = self._origin + np.array([u, v]) @ self._axes - other._axes[1]
        other.unit, other.middle, other.nose = self.unit * scale, 0.0, (0.0, self.nose_tip)
        other._lay_out()
        return other

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def either_side(self) -> int:
        return 1 if self.chance(0.5) else -1

    def shape(self, outline: ArrayLike, rounding: int = 2) -> Plane:
        """How much of each pixel lies within these (u, v) points, with their corners rounded."""
        points = np.asarray(outline, np.float64)
        for _ in range(rounding):  # Chaikin's corner cutting
            following = np.concatenate([points[1:], points[:1]])
            points = np.hstack([3 * points + following, points + 3 * following]).reshape(-1, 2) / 4
        cover = np.zeros((self.size, self.size), np.uint8)
        cv2.fillPoly(cover, [self._fixed(points)], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
        return cover.astype(np.float32) * np.float32(1 / 255)

    def strokes(self, lines: list[ArrayLike], width: float) -> Plane:
        cover = np.zeros((self.size, self.size), np.uint8)
        pixels = width * self.unit
        thickness, ink = max(1, round(pixels)), 255 * min(1, pixels)
        fixed = [self._fixed(line) for line in lines]
        cv2.polylines(cover, fixed, False, ink, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        return cover.astype(np.float32) * np.float32(1 / 255)

    def blurred(self, plane: Plane, reach: float) -> Plane:
        side = 2 * max(1, round(reach * self.unit)) + 1
        return cast(Plane, cv2.blur(plane, (side, side)))

    def noise(self, across: float, down: float) -> Plane:
        """Returns smooth noise of unit spread, with features of about these sizes."""
        width, height = (int(min(max(self.size / self.unit / s, 2), 128)) for s in (across, down))
        left, top = self.rng.integers(0, _NOISE_SIDE - 128, 2)
        patch = _white_noise()[top : top + height, left : left + width]
        return cast(Plane, cv2.resize(patch, (self.size, self.size), interpolation=cv2.INTER_CUBIC))

    def grain(self) -> Plane:
        """Returns noise of unit spread for each pixel and channel."""
        left, top = self.rng.integers(0, _NOISE_SIDE, 2)
        if self.pixels.size >= _NOISE_SIDE**2:
            return self.rng.standard_normal(self.pixels.shape, np.float32)
        start = int(top * _NOISE_SIDE + left) % (_NOISE_SIDE**2 - self.pixels.size)
        return _white_noise().ravel()[start : start + self.pixels.size].reshape(self.pixels.shape)

    def skin(self) -> Plane:
        """Its colour, from the cheeks and the forehead."""
        spots = self._fixed([(-0.45, 0.4), (0.45, 0.4), (0, -0.35), (0, 0.1), self.nose])
        xs, ys = np.clip(spots >> _SUBPIXEL_BITS, 0, self.size - 1).T
        return cast(Plane, np.sort(self.pixels[ys, xs], axis=0)[2])

    def paint(self, cover: Plane, colour: Plane, shadow: float = 0.0) -> None:
        """`colour` is one, or one for each pixel."""
        if shadow:
            self.scale(1 - shadow * self.blurred(cover, 0.1))
        self.pixels += (colour - self.pixels) * coloured(cover)

    def scale(self, plane: Plane) -> None:
        self.pixels *= coloured(plane)

    def aligned(self, other: "Canvas", lower: float) -> Plane:
        """The other's pixels, with its face where this one is, or that much lower."""
        linear = np.linalg.solve(other._axes, self._axes).T
        shift = self._origin + lower * self._axes[1] - linear @ other._origin
        matrix, size = np.column_stack([linear, shift]), (self.size, self.size)
        return cast(
            Plane, cv2.warpAffine(other.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        )

    def cut(self, box: Box, onto: "Canvas", place: Box) -> Plane:
        """Gives pixels for the other canvas, with this box stretched over that place."""
        (a, b, c, d), (e, f, g, h) = box, place
        across, down = np.float32((c - a) / (g - e)), np.float32((d - b) / (h - f))
        u = np.clip((onto.u - np.float32(e)) * across + np.float32(a), a, c)
        v = np.clip((onto.v - np.float32(f)) * down + np.float32(b), b, d)
        matrix = np.column_stack([self._axes.T, self._origin - 0.5])
        sources = cv2.transform(cv2.merge([u, v]), matrix)
        cut = cv2.remap(self.pixels, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return cast(Plane, cut)

    def push(self, plane: Plane, across: float, down: float) -> None:
        """Moves each pixel by this much times the plane's value there."""
        xs, ys = _grid(self.size) - np.float32(0.5)
        sources = (
            xs - plane * np.float32(across * self.unit),
            ys - plane * np.float32(down * self.unit),
        )
        moved = cv2.remap(self.pixels, *sources, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        self.pixels = cast(Plane, moved)

    def _lay_out(self) -> None:
        to_face = (self._axes.T / self.unit**2).astype(np.float32)
        xs, ys = _grid(self.size) - self._origin.astype(np.float32)[:, None, None]
        self.u: Plane = xs * to_face[0, 0] + ys * to_face[1, 0]
        self.v: Plane = xs * to_face[0, 1] + ys * to_face[1, 1]

    def _fixed(self, points: ArrayLike) -> NDArray[np.int32]:
        placed = np.asarray(points) @ self._axes + self._origin - 0.5
        return cast(NDArray[np.int32], (placed * 2**_SUBPIXEL_BITS).astype(np.int32))


def coloured(plane: Plane, colour: ArrayLike = (1, 1, 1)) -> Plane:
    """The plane times a colour. numpy is ten times slower to broadcast over three channels."""
    return cast(Plane, cv2.transform(plane, np.asarray(colour, np.float32).reshape(3, 1)))


@cache
def _grid(size: int) -> Plane:
    return np.indices((size, size), np.float32)[::-1] + np.float32(0.5)


@cache
def _white_noise() -> Plane:
    return np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)
