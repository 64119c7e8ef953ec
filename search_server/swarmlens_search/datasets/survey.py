"""Looks at a few of a dataset's files, to find their size and the range of their values."""

import math
from contextlib import suppress
from itertools import islice
from statistics import median

import numpy as np

from swarmlens.api.limits import MAX_IMAGE_PIXELS
from swarmlens.api.records import TEST
from swarmlens.datasets.overlap import in_pixels
from swarmlens.errors import InvalidInputError
from swarmlens_core.deep_images import Levels, deep_size, read_values, value_range
from swarmlens_core.locators import Locator
from swarmlens_core.pictures import Picture, upright_size
from swarmlens_search.datasets.library import StoredDataset, StoredFile

_FILES = 48
_FILES_FOR_EACH_ODD_ONE = 20
_NEARLY_SQUARE = 1.15
_MOST_STRETCHED = 8
# This limits the pixels of the largest size. The smaller sizes take about as much again.
_MOST_BYTES = 2e9


def levels_of(dataset: StoredDataset) -> Levels:
    """The range of the values in its images of over 8 bits a channel. It is empty without any."""
    ranges: list[tuple[float, float]] = []
    with dataset.pack() as pack:
        files = (pack[file.offset : file.offset + file.size] for file in _photos(dataset))
        deep = (data for data in files if 0 < math.prod(deep_size(data) or [0]) <= MAX_IMAGE_PIXELS)
        for data in islice(deep, _FILES):
            with suppress(InvalidInputError):  # the decoding will name it
                ranges += filter(None, [value_range(read_values(data))])
    if not ranges:
        return ()
    # One blank or glaring frame must not flatten all the others.
    lows, highs = np.sort(ranges, axis=0).T
    odd = len(ranges) // _FILES_FOR_EACH_ODD_ONE
    black, white = float(lows[odd]), float(highs[-1 - odd])
    return (black, white) if black < white else ()


def largest_input(dataset: StoredDataset, levels: Levels, locator: Locator) -> tuple[int, int]:
    """Returns the median image's or face's shape, or less if decoding would take too much disk."""
    sizes: list[tuple[float, float]] = []
    with dataset.pack() as pack:
        for file in _photos(dataset)[:_FILES]:
            data = pack[file.offset : file.offset + file.size]
            with suppress(InvalidInputError):  # the decoding will name it
                if locator.has_boxes:
                    places = locator.find_labelled(Picture(data, levels), [file.record.box])
                    sizes += [(place.side, place.side) for place in places if place]
                elif file.record.box:
                    *_, width, height = in_pixels(file.record.box, *upright_size(data))
                    sizes.append((max(1, height), max(1, width)))
                else:
                    region = locator.region_in(*upright_size(data))
                    sizes.append((region.height, region.width))
    sizes = sizes or [(64, 64)]
    area = min(median(h * w for h, w in sizes), _MOST_BYTES / 3 / dataset.summary.images)
    aspect = min(max(median(w / h for h, w in sizes), 1 / _MOST_STRETCHED), _MOST_STRETCHED)
    if 1 / _NEARLY_SQUARE < aspect < _NEARLY_SQUARE:
        aspect = 1
    return math.ceil(math.sqrt(area / aspect)), math.ceil(math.sqrt(area * aspect))


def _photos(dataset: StoredDataset) -> list[StoredFile]:
    """They are ordered by a hash of their content, so the first ones are a fair sample."""
    return list({file.sha256: file for file in dataset.files if file.record.part != TEST}.values())
