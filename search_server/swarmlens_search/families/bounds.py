"""The range of a gene, written `LOW..HIGH` or as one fixed value."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator


class Bounds(NamedTuple):
    low: int
    high: int

    def integer(self, gene: float) -> int:
        return pick(self.values(), gene)

    def values(self) -> Sequence[int]:
        return range(self.low, self.high + 1)

    def doublings(self) -> Sequence[int]:
        return [self.low << step for step in range((self.high // self.low).bit_length())]


class Interval(NamedTuple):
    """Values are rounded to six digits, so that one that was encoded decodes to itself."""

    low: float
    high: float

    def linear(self, gene: float) -> float:
        return float(f"{self.low + gene * (self.high - self.low):.6g}")

    def logarithmic(self, gene: float) -> float:
        return float(f"{self.low * (self.high / self.low) ** gene:.6g}")

    def linear_gene(self, value: float) -> float:
        if self.low == self.high:
            return 0.5 if value == self.low else math.inf
        return (value - self.low) / (self.high - self.low)

    def logarithmic_gene(self, value: float) -> float:
        return Interval(math.log(self.low), math.log(self.high)).linear_gene(math.log(value))


def between(least: float, most: float) -> PlainValidator:
    def read(text: Any) -> Interval:
        low, _, high = str(text).partition("..")
        try:
            interval = Interval(float(low), float(high or low))
        except ValueError:
            raise ValueError("write a number, or two as LOW..HIGH") from None
        _require_within(interval, least, most)
        return interval

    return PlainValidator(read)


def _require_within(ends: tuple[float, float], least: float, most: float) -> None:
    if not least <= ends[0] <= ends[1] <= most:
        raise ValueError(f"it must lie within {least}..{most}, with the lower end first")


def pick(choices: Sequence[int], gene: float) -> int:
    """Equal-width bins: rounding would give the two ends half the chance of the rest."""
    return choices[min(int(gene * len(choices)), len(choices) - 1)]


def gene_of(choices: Sequence[int], value: float) -> float:
    """The middle of the bin whose choice is nearest."""
    nearest = min(range(len(choices)), key=lambda index: abs(choices[index] - value))
    return (nearest + 0.5) / len(choices)


def within(least: int, most: int) -> PlainValidator:
    def read(text: Any) -> Bounds:
        match = re.fullmatch(r"\s*(\d+)\s*(?:(?:\.\.|[-–:,])\s*(\d+)\s*)?", str(text))
        if not match:
            raise ValueError("write a whole number, or two as LOW..HIGH")
        bounds = Bounds(int(match[1]), int(match[2] or match[1]))
        _require_within(bounds, least, most)
        return bounds

    return PlainValidator(read)


Layers = Annotated[Bounds, within(1, 5)]
Filters = Annotated[Bounds, within(1, 512)]
Neurons = Annotated[Bounds, within(1, 4096)]
Epochs = Annotated[Bounds, within(1, 10_000)]
BatchSizes = Annotated[Bounds, within(1, 1024)]
