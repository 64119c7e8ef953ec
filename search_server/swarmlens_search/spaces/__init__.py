"""Spaces turn a point of the unit cube into a network and its training settings."""

from swarmlens_search.spaces.compact import CompactSpace
from swarmlens_search.spaces.conv_dense import ConvDenseSpace
from swarmlens_search.spaces.sections import SectionsSpace
from swarmlens_search.spaces.space import Space

SPACES: dict[str, type[Space]] = {
    "compact": CompactSpace,
    "conv-dense": ConvDenseSpace,
    "sections": SectionsSpace,
}
