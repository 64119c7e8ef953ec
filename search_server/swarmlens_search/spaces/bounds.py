"""The range of a gene, written `LOW..HIGH` or as one fixed value."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator


class Bounds(NamedTuple):
    low: int
    high: int

    def integer(self, gene: float) -> int:
        return pick(range(self.low, self.high + 1), gene)


def pick(choices: Sequence[int], gene: float) -> int:
    """Equal-width bins: rounding would give the two ends half the chance of the rest."""
    return choices[min(int(gene * len(choices)), len(choices) - 1)]


def within(least: int, most: int) -> PlainValidator:
    def read(text: Any) -> Bounds:
        match = re.fullmatch(r"\s*(\d+)\s*(?:(?:\.\.|[-–:,])\s*(\d+)\s*)?", str(text))
        if not match:
            raise ValueError("write a whole number, or two as LOW..HIGH")
        bounds = Bounds(int(match[1]), int(match[2] or match[1]))
        if not least <= bounds.low <= bounds.high <= most:
            raise ValueError(f"it must lie within {least}..{most}, with the lower end first")
        return bounds

    return PlainValidator(read)


Layers = Annotated[Bounds, within(1, 5)]
Filters = Annotated[Bounds, within(1, 512)]
Neurons = Annotated[Bounds, within(1, 4096)]
Epochs = Annotated[Bounds, within(1, 10_000)]
BatchSizes = Annotated[Bounds, within(1, 1024)]
