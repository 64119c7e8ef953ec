"""Random changes to training images."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.spaces.compact import MIRROR, RECOLOUR, ROTATE, Compact
from swarmlens_search.spaces.sections import Sections

# The most that each change does at a strength of 1.
_SHIFT = 0.2  # of the side
_DEGREES = 25
_ZOOM, _STRETCH = 0.3, 0.12  # logarithms, as are the next three
_BRIGHTNESS, _SATURATION, _CAST = 0.5, 0.7, 0.15
_OFFSET = 40  # grey levels
# Variety pays only once images come round again, so the strength grows up to this many epochs.
_EPOCHS_FOR_FULL_STRENGTH = 40
_TO_GREY = np.full((3, 3), (0.299, 0.587, 0.114))


def shifted_and_flipped(images: Pixels, candidate: Sections, rng: np.random.Generator) -> Pixels:
    images = _shifted(images, candidate.shift, "constant", rng)
    if candidate.flip:
        flipped = rng.random((len(images), 1, 1, 1)) < 0.5
        images = np.where(flipped, images[:, :, ::-1], images)
    return images


class Variety:
    """The augmentation of the space `compact`, for one training."""

    def __init__(
        self, candidate: Compact, epochs: float, view_rows: int, rng: np.random.Generator
    ) -> None:
        growth = math.log(max(1, epochs), _EPOCHS_FOR_FULL_STRENGTH)
        self._strength = candidate.augmentation * min(1.0, growth)
        self._changes, self._rng = candidate.changes, rng
        # An image takes its orientations in turn, which gives more variety than chance does.
        self._turns = rng.integers(0, 8, view_rows, np.uint8)

    def __call__(self, images: Pixels, rows: NDArray[np.int32]) -> Pixels:
        """May change `images` in place."""
        strength, rng = self._strength, self._rng
        self._turns[rows] += 1
        turns = self._turns[rows]
        if MIRROR in self._changes:
            images[turns % 2 == 1] = images[turns % 2 == 1, :, ::-1]
            turns = turns // 2
        if ROTATE in self._changes:
            images = rotated(images, turns)
        # Warping blurs a little, so many images are only shifted, by whole pixels.
        for index in np.flatnonzero(rng.random(len(images)) < strength):
            images[index] = _warped(images[index], strength * rng.uniform(-1, 1, 3))
        shift = round(strength * _SHIFT * min(images.shape[1:3]))
        images = _shifted(images, shift, "reflect", rng)
        return recoloured(images, strength, rng) if RECOLOUR in self._changes else images


def rotated(images: Pixels, turns: NDArray[np.integer]) -> Pixels:
    """By quarter turns, or by half turns if the images are not square."""
    quarters = (turns if images.shape[1] == images.shape[2] else 2 * turns) % 4
    images = images.copy()
    for count in set(quarters.tolist()) - {0}:
        images[quarters == count] = np.rot90(images[quarters == count], count, axes=(1, 2))
    return images


def recoloured(images: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    """Other light, and more or less colour. Hues stay, and so does grey."""

    def draw(most: float, count: int = 1) -> NDArray[np.float64]:
        return strength * rng.uniform(-most, most, (len(images), count, 1))

    saturation = _TO_GREY + np.exp(draw(_SATURATION)) * (np.eye(3) - _TO_GREY)
    has_colour = (images[:, ::4, ::4, 0] != images[:, ::4, ::4, 2]).any(axis=(1, 2))
    gains = np.exp(draw(_BRIGHTNESS) + draw(_CAST, 3) * has_colour[:, None, None])
    matrices = np.concatenate([gains * saturation, draw(_OFFSET).repeat(3, axis=1)], axis=2)
    return np.stack([cv2.transform(*pair) for pair in zip(images, matrices, strict=True)])


def _shifted(images: Pixels, shift: int, border: str, rng: np.random.Generator) -> Pixels:
    if not shift:
        return images
    count, height, width, channels = images.shape
    padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)), border)  # type: ignore[call-overload]
    windows = np.lib.stride_tricks.sliding_window_view(padded, (1, height, width, channels))
    tops, lefts = rng.integers(0, 2 * shift + 1, (2, count))
    return np.asarray(windows[np.arange(count), tops, lefts, 0, 0])


def _warped(image: Pixels, amounts: NDArray[np.float64]) -> Pixels:
    (height, width), (turn, zoom, stretch) = image.shape[:2], amounts
    centre = np.array([width - 1, height - 1]) / 2
    # A long strip would swing out of its frame.
    degrees = _DEGREES * turn * min(height, width) / max(height, width)
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, math.exp(_ZOOM * zoom))
    matrix[0] *= math.exp(_STRETCH * stretch)
    matrix[:, 2] = centre - matrix[:, :2] @ centre
    return np.asarray(cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
