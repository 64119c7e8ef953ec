"""Finds copies of a photo and frames of one scene, so that a split keeps them together."""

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

_SIDE = 16
# The lowest frequencies are a thumbnail's layout, and the others are its detail.
_LAYOUT_SIDE = 8
# These were fitted so that shaken, noisy bursts of photos hold together, while unrelated digits,
# patches of concrete and CIFAR-10 images stay apart. Levels are root mean squares, of 255.
_LEVELS_APART, _SHARE_OF_CONTRAST_APART = 2.0, 0.12
_MEANS_APART = 3.0  # The same scene in other light counts as another scene.
_DETAIL_LEVELS_APART, _SHARE_OF_DETAIL_APART = 0.5, 0.6
_NEIGHBOURS = 8
_PAIRS_AT_ONCE = 50_000


def thumbnail(picture: Picture) -> Pixels:
    # It starts well above the thumbnail's size, where a reduced JPEG's edge no longer shows.
    grey = cv2.cvtColor(picture.resized(4 * _SIDE, 4 * _SIDE), cv2.COLOR_RGB2GRAY)
    return resize(cast(Pixels, grey), _SIDE, _SIDE)


def find_lookalikes(thumbnails: Sequence[Pixels | None]) -> list[int]:
    """A number for each image, shared by all that a chain of lookalikes joins."""
    clusters = np.arange(len(thumbnails))
    present = np.array([i for i, small in enumerate(thumbnails) if small is not None], np.intp)
    if len(present):
        pairs = _close_pairs(np.array([thumbnails[i] for i in present]))
        clusters[present] = len(thumbnails) + components(len(present), pairs)
    return clusters.tolist()


def components(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Numbers `count` things so that those linked by `pairs`, two rows of indices, share one."""
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _close_pairs(thumbnails: Pixels) -> NDArray[np.intp]:
    # On this scale, the distance between two spectra is in grey levels.
    spectra = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho") / _SIDE
    # A tree is quick only in few dimensions. The lowest frequencies never overstate a distance.
    coarse = spectra[:, :3, :3].reshape(len(spectra), -1)
    found, order = [], np.random.default_rng(0).permutation(len(spectra))
    # A run of equal frames fills each one's list of neighbours, so ever fewer are looked at again.
    while len(order):
        _, nearest = KDTree(coarse[order]).query(
            coarse[order], _NEIGHBOURS + 1, distance_upper_bound=_SHARE_OF_CONTRAST_APART * 128
        )
        first, rank = np.nonzero(nearest < len(order))
        pairs = order[np.array([first, nearest[first, rank]])]
        for some in np.array_split(pairs, 1 + pairs.shape[1] // _PAIRS_AT_ONCE, axis=1):
            found.append(some[:, _look_alike(spectra[some[0]], spectra[some[1]])])
        order = order[: len(order) // 3]
    return np.concatenate(found, axis=1)


def _look_alike(one: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Two plain surfaces share their layout, so the detail has to agree as well."""

    def layout_and_detail(spectra: NDArray[np.float32]) -> NDArray[np.float32]:
        low = spectra[:, :_LAYOUT_SIDE, :_LAYOUT_SIDE]
        layout, whole = (np.einsum("ijk,ijk->i", part, part) for part in (low, spectra))
        return np.sqrt([layout, np.maximum(whole - layout, 0)])

    apart, detail_apart = layout_and_detail(one - other)
    has_same_light = np.abs(one[:, 0, 0] - other[:, 0, 0]) <= _MEANS_APART
    one[:, 0, 0] = other[:, 0, 0] = 0  # the mean is no contrast
    (contrast, detail), (other_contrast, other_detail) = map(layout_and_detail, (one, other))
    reach = _SHARE_OF_CONTRAST_APART * np.minimum(contrast, other_contrast)
    detail_reach = _SHARE_OF_DETAIL_APART * np.hypot(detail, other_detail)
    return np.asarray(
        has_same_light
        & (apart <= np.maximum(_LEVELS_APART, reach))
        & (detail_apart <= np.maximum(_DETAIL_LEVELS_APART, detail_reach))
    )
