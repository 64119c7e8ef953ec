"""Finds copies of a photo and frames of one scene, so that a split keeps them together."""

from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from swarmlens_core.cores import usable_cores
from swarmlens_core.pictures import Picture, Pixels, resize

_SIDE = 16
# The lowest frequencies are a thumbnail's layout, and the others are its detail.
_LAYOUT_SIDE = 8
# These were fitted so that shaken, noisy bursts of photos hold together, while unrelated digits,
# patches of concrete and CIFAR-10 images stay apart. Levels are root mean squares, of 255.
_LEVELS_APART, _SHARE_OF_CONTRAST_APART = 2.0, 0.12
_DETAIL_LEVELS_APART, _SHARE_OF_DETAIL_APART = 0.5, 0.6
_SHARE_OF_CONTRAST_BEFORE_ALIGNING = 0.5
# A camera's exposure moves by less from frame to frame. Beyond this, it is another light.
_MOST_GAIN = 1.1
_NEIGHBOURS = 8
# In nine dimensions a search visits many leaves, so SciPy's small ones take thrice as long.
_POINTS_IN_A_LEAF = 48
_PAIRS_AT_ONCE = 20_000

Planes = NDArray[np.float32]


def thumbnail(picture: Picture, box: Sequence[float] = ()) -> Pixels:
    """`box` is the part that is looked at. What changes outside it makes no frame independent."""
    box = box or (0, 0, picture.width, picture.height)
    # It starts well above the thumbnail's size, where a reduced JPEG's edge no longer shows.
    grey = cv2.cvtColor(picture.rectangle(box, 4 * _SIDE, 4 * _SIDE), cv2.COLOR_RGB2GRAY)
    return resize(cast(Pixels, grey), _SIDE, _SIDE)


def find_lookalikes(thumbnails: Sequence[Pixels | None]) -> list[int]:
    """A number for each image, shared by all that a chain of lookalikes joins."""
    clusters = np.arange(len(thumbnails))
    present = np.array([i for i, small in enumerate(thumbnails) if small is not None], np.intp)
    if len(present):
        pairs = _close_pairs(np.array([small for small in thumbnails if small is not None]))
        clusters[present] = len(thumbnails) + components(len(present), pairs)
    return clusters.tolist()


def components(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Numbers `count` things so that those linked by `pairs`, two rows of indices, share one."""
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def spectra_of(planes: Pixels | Planes) -> Planes:
    """On this scale, the distance between two spectra is in grey levels."""
    return np.asarray(dctn(planes.astype(np.float32), axes=(1, 2), norm="ortho") / _SIDE)


def have_same_light(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Compares mean levels."""
    return np.asarray(np.maximum(one, other) <= np.minimum(one, other) * _MOST_GAIN + _LEVELS_APART)


def _close_pairs(thumbnails: Pixels) -> NDArray[np.intp]:
    # A tree is quick only in few dimensions, so it gets the lowest frequencies.
    coarse = spectra_of(thumbnails)[:, :3, :3].reshape(len(thumbnails), -1)
    means, contrasts = coarse[:, 0].copy(), thumbnails.std(axis=(1, 2), dtype=np.float32)
    coarse[:, 0] /= 4  # exposure may move the mean further than a shake moves the rest
    found, order = [], np.random.default_rng(0).permutation(len(thumbnails))
    # A run of equal frames fills each one's list of neighbours, so ever fewer are looked at again.
    while len(order) > 1:
        ranks = range(1, min(len(order), _NEIGHBOURS + 1) + 1)
        tree = KDTree(coarse[order], _POINTS_IN_A_LEAF)
        nearest = tree.query(coarse[order], list(ranks), workers=usable_cores())[1]
        pairs = np.array([np.repeat(order, len(ranks)), order[nearest.ravel()]])
        pairs = pairs[:, (pairs[0] != pairs[1]) & have_same_light(*means[pairs])]
        for some in np.array_split(pairs, 1 + pairs.shape[1] // _PAIRS_AT_ONCE, axis=1):
            one, other = thumbnails[some].astype(np.float32)
            one *= ((means[some[1]] + 1) / (means[some[0]] + 1))[:, None, None]
            contrast = contrasts[some].min(axis=0)
            reach = np.maximum(2 * _LEVELS_APART, _SHARE_OF_CONTRAST_BEFORE_ALIGNING * contrast)
            near = (one - other).std(axis=(1, 2)) <= reach
            found.append(some[:, near][:, _look_alike(one[near], other[near], contrast[near])])
        order = order[: len(order) // 3]
    return np.concatenate([np.empty((2, 0), np.intp), *found], axis=1)


def _look_alike(one: Planes, other: Planes, contrast: Planes) -> NDArray[np.bool_]:
    """Two plain surfaces share their layout, so the detail has to agree as well."""

    def layout_and_detail(planes: Planes) -> Planes:
        power = spectra_of(planes) ** 2
        layout = power[:, :_LAYOUT_SIDE, :_LAYOUT_SIDE].sum(axis=(1, 2))
        return np.sqrt(np.stack([layout, np.maximum(power.sum(axis=(1, 2)) - layout, 0)]))

    apart, detail_apart = layout_and_detail(_difference_without_shake(one, other))
    detail = np.hypot(layout_and_detail(one)[1], layout_and_detail(other)[1])
    return np.asarray(
        (apart <= np.maximum(_LEVELS_APART, _SHARE_OF_CONTRAST_APART * contrast))
        & (detail_apart <= np.maximum(_DETAIL_LEVELS_APART, _SHARE_OF_DETAIL_APART * detail))
    )


def _difference_without_shake(one: Planes, other: Planes) -> Planes:
    """Takes out what a small shift explains, by one step of Lucas and Kanade's method."""
    middle = (one + other) / 2
    slopes = np.stack([np.gradient(middle, axis=a) for a in (1, 2)], -1).reshape(-1, _SIDE**2, 2)
    difference, across = (one - other).reshape(-1, _SIDE**2, 1), slopes.transpose(0, 2, 1)
    shift = np.linalg.solve(across @ slopes + np.eye(2, dtype=np.float32), across @ difference)
    return np.asarray((difference - slopes @ shift).reshape(one.shape))
