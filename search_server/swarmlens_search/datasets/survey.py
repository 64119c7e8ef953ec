"""Looks at a few of a dataset's files, to find the largest input that they support."""

import math
from contextlib import suppress
from statistics import median

from swarmlens.errors import InvalidInputError
from swarmlens.records import TEST
from swarmlens_core.faces import FaceDetector
from swarmlens_core.pictures import Picture
from swarmlens_search.datasets.decoding import faces_of
from swarmlens_search.datasets.library import StoredDataset

_FILES = 48
_NEARLY_SQUARE = 1.15
_MOST_STRETCHED = 8
# Of the largest size's pixels. The smaller sizes together take about as much again.
_MOST_BYTES = 2e9


def largest_input(dataset: StoredDataset, detector: FaceDetector | None) -> tuple[int, int]:
    """Height and width of the median image, or face; less if the view would be too large."""
    # Files are ordered by a hash of their content, so the first ones are a fair sample.
    photos = {file.sha256: file for file in dataset.files if file.record.part != TEST}
    sample = list(photos.values())[:_FILES]
    sizes: list[tuple[float, float]] = []
    with dataset.pack() as pack:
        for file in sample:
            with suppress(InvalidInputError):  # the view will name it
                picture = Picture(pack[file.offset : file.offset + file.size])
                if detector is None:
                    sizes.append((picture.height, picture.width))
                else:
                    faces = filter(None, faces_of(picture, detector, [file.record]))
                    sizes += [(face.side, face.side) for face in faces]
    sizes = sizes or [(64, 64)]
    area = min(median(h * w for h, w in sizes), _MOST_BYTES / 3 / dataset.summary.images)
    aspect = min(max(median(w / h for h, w in sizes), 1 / _MOST_STRETCHED), _MOST_STRETCHED)
    if 1 / _NEARLY_SQUARE < aspect < _NEARLY_SQUARE:
        aspect = 1
    return math.ceil(math.sqrt(area / aspect)), math.ceil(math.sqrt(area * aspect))
