"""Random changes to training images."""

import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.spaces.sections import Sections
from swarmlens_search.spaces.space import Candidate


def augmented(images: Pixels, candidate: Candidate, rng: np.random.Generator) -> Pixels:
    if not isinstance(candidate, Sections):
        return images
    count, height, width, channels = images.shape
    if shift := candidate.shift:
        padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (1, height, width, channels))
        tops, lefts = rng.integers(0, 2 * shift + 1, (2, count))
        images = windows[np.arange(count), tops, lefts, 0, 0]
    if candidate.flip:
        flipped = rng.random((count, 1, 1, 1)) < 0.5
        images = np.where(flipped, images[:, :, ::-1], images)
    return images
