"""Finds copies of a photo that were resized or saved again, so that a split keeps them together."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from swarmlens_core.pictures import Picture, Pixels, resize

_SIDE = 8
_GREY_LEVELS_APART = 2.0  # root mean square
# More images than this that look alike are a plain scene or a fixed camera, not copies.
_MOST_COPIES = 8


def thumbnail(picture: Picture) -> Pixels:
    # From well above the thumbnail's size, where a reduced JPEG's rounded edge no longer shows.
    grey = cv2.cvtColor(picture.resized(8 * _SIDE, 8 * _SIDE), cv2.COLOR_RGB2GRAY)
    return resize(cast(Pixels, grey), _SIDE, _SIDE)


def find_lookalikes(thumbnails: Sequence[Pixels | None]) -> list[int]:
    """A number for each image, shared by its copies."""
    clusters = np.arange(len(thumbnails))
    present = np.array([i for i, small in enumerate(thumbnails) if small is not None], np.intp)
    if len(present):
        found = components(len(present), _close_pairs(np.array([thumbnails[i] for i in present])))
        few = np.bincount(found)[found] <= _MOST_COPIES
        clusters[present[few]] = len(thumbnails) + found[few]
    return clusters.tolist()


def components(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Numbers `count` things so that those linked by `pairs`, two rows of indices, share one."""
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _close_pairs(thumbnails: Pixels) -> NDArray[np.intp]:
    spectra = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho")
    reach = _GREY_LEVELS_APART * _SIDE
    # A tree is quick only in few dimensions. The lowest frequencies never overstate a distance.
    coarse = spectra[:, :3, :3].reshape(len(spectra), -1)
    _, nearest = KDTree(coarse).query(coarse, k=_MOST_COPIES + 1, distance_upper_bound=reach)
    first, rank = np.nonzero(nearest < len(coarse))
    second = nearest[first, rank]
    close = np.linalg.norm(spectra[first] - spectra[second], axis=(1, 2)) <= reach
    return np.array([first[close], second[close]])
