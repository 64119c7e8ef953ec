"""A short record of what a model has seen, so that a later search tests on nothing like it.

A fingerprint is an image's mean level, and the signs of 40 of its lowest frequencies. It survives
resizing, saving again and a camera's noise, and is too short to show what the picture was of.
"""

import base64
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.copies import have_same_light, spectra_of

_BYTES, _CHARACTERS = 6, 8
_ROWS, _COLUMNS = np.array(sorted(np.ndindex(9, 9), key=sum)[1:41]).T
# Random signs come this close about once in a million pairs.
_MOST_SIGNS_APART = 5
_PAIRS_AT_ONCE = 4_000_000


def fingerprints_of(thumbnails: Sequence[Pixels | None]) -> list[str]:
    """An image without a thumbnail gets an empty one."""
    if not (present := [small for small in thumbnails if small is not None]):
        return [""] * len(thumbnails)
    spectra = spectra_of(np.array(present))
    signs = np.packbits(spectra[:, _ROWS, _COLUMNS] > 0, axis=1)
    rows = iter(np.column_stack([spectra[:, 0, 0].astype(np.uint8), signs]))
    return [
        "" if s is None else base64.b64encode(next(rows).tobytes()).decode() for s in thumbnails
    ]


def joined(fingerprints: Iterable[str], earlier: str = "") -> str:
    starts = range(0, len(earlier), _CHARACTERS)
    return "".join(sorted({*fingerprints, *(earlier[at : at + _CHARACTERS] for at in starts)}))


def like_any(fingerprints: Sequence[str], record: str) -> set[int]:
    """The indices of the images that look like one in the record."""
    indices = np.flatnonzero([bool(one) for one in fingerprints])
    (means, signs), (old_means, old_signs) = _decoded("".join(fingerprints)), _decoded(record)
    found, step = set(), max(1, _PAIRS_AT_ONCE // max(1, len(old_signs)))
    for start in range(0, len(signs), step):
        apart = np.bitwise_count(signs[start : start + step, None] ^ old_signs)
        new, old = np.nonzero(apart <= _MOST_SIGNS_APART)
        found.update(
            indices[start + new[have_same_light(means[start + new], old_means[old])]].tolist()
        )
    return found


def _decoded(text: str) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    rows = np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, _BYTES)
    return rows[:, 0], np.pad(rows[:, 1:], ((0, 0), (0, 3))).view(np.uint64).ravel()
