"""Random transforms to training images."""

import math
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.compact.space import MIRROR, RECOLOUR, ROTATE

# The most that each transform does at a strength of 1.
_SHIFT = 0.2  # of the side
_DEGREES = 25
_ZOOM, _STRETCH = 0.3, 0.12  # logarithms, as are the next three
_BRIGHTNESS, _SATURATION, _CAST = 0.5, 0.7, 0.15
_OFFSET = 40  # grey levels
# Variety pays only once images come round again, so the strength grows up to this many epochs.
_EPOCHS_FOR_FULL_STRENGTH = 40
_TO_GREY = np.full((3, 3), (0.299, 0.587, 0.114))

Array = NDArray[np.float64]


class Varied(Protocol):
    @property
    def augmentation(self) -> float: ...

    @property
    def transforms(self) -> tuple[str, ...]: ...


class Augmentation:
    """The augmentation of one training."""

    def __init__(
        self, candidate: Varied, epochs: float, rows: int, rng: np.random.Generator
    ) -> None:
        growth = math.log(max(1, epochs), _EPOCHS_FOR_FULL_STRENGTH)
        self._strength = candidate.augmentation * min(1.0, growth)
        self._transforms, self._rng = candidate.transforms, rng
        # An image takes its orientations in turn, which gives more variety than chance does.
        self._turns = rng.integers(0, 8, rows, np.uint8)

    def __call__(self, images: Pixels, rows: NDArray[np.integer]) -> Pixels:
        strength, rng, (count, height, width, _) = self._strength, self._rng, images.shape
        self._turns[rows] += 1
        turns, mirrors = self._turns[rows], MIRROR in self._transforms
        # Warping blurs a little, so many images are only shifted, by whole pixels.
        turn, zoom, stretch = (
            strength * rng.uniform(-1, 1, (3, count)) * (rng.random(count) < strength)
        )
        # A long strip would swing out of its frame.
        angles = math.radians(_DEGREES) * turn * min(height, width) / max(height, width)
        if ROTATE in self._transforms:
            angles += quarter_turns(images, turns >> mirrors) * math.pi / 2
        scales = np.exp([_ZOOM * zoom + _STRETCH * stretch, _ZOOM * zoom])
        scales[0] *= np.where(mirrors & (turns % 2 == 1), -1, 1)
        most = round(strength * _SHIFT * min(height, width))
        images = warped(images, angles, scales.T, rng.integers(-most, most + 1, (count, 2)))
        return recoloured(images, strength, rng) if RECOLOUR in self._transforms else images


def quarter_turns(images: Pixels, turns: NDArray[np.integer]) -> NDArray[np.integer]:
    """Counts the quarter turns, which come in pairs if the images are not square."""
    return np.asarray((turns if images.shape[1] == images.shape[2] else 2 * turns) % 4)


def warped(images: Pixels, angles: Array, scales: Array, shifts: ArrayLike) -> Pixels:
    """Warps each image about its centre, with scales and shifts as (x, y). The edge repeats."""
    size = images.shape[2:0:-1]
    cosines, sines = np.cos(angles).round(12), np.sin(angles).round(12)
    linear = np.array([[cosines, sines], [-sines, cosines]]).transpose(2, 0, 1) * scales[:, None]
    centre = (np.array(size) - 1) / 2
    matrices = np.concatenate([linear, (centre - linear @ centre + shifts)[..., None]], axis=2)
    result = np.empty_like(images)
    for image, matrix, into in zip(images, matrices, result, strict=True):
        cv2.warpAffine(image, matrix, size, into, borderMode=cv2.BORDER_REPLICATE)
    return result


def recoloured(images: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    """Changes the light and the saturation. Hues stay, and so does grey."""

    def draw(most: float, count: int = 1) -> Array:
        return strength * rng.uniform(-most, most, (len(images), count, 1))

    saturation = _TO_GREY + np.exp(draw(_SATURATION)) * (np.eye(3) - _TO_GREY)
    has_colour = (images[:, ::8, ::8, 0] != images[:, ::8, ::8, 2]).any(axis=(1, 2))
    gains = np.exp(draw(_BRIGHTNESS) + draw(_CAST, 3) * has_colour[:, None, None])
    matrices = np.concatenate([gains * saturation, draw(_OFFSET).repeat(3, axis=1)], axis=2)
    result = np.empty_like(images)
    for image, matrix, into in zip(images, matrices.astype(np.float32), result, strict=True):
        cv2.transform(image, matrix, into)
    return result
