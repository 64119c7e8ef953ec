"""The bees paper's space: three sections of batch-normalised convolutions, trained by SGD."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Annotated

from pydantic import Field

from swarmlens_search.families.bounds import Bounds, Interval, between, within
from swarmlens_search.families.factors import FactorSpace
from swarmlens_search.families.space import LANES, Candidate, Space

SECTION_COUNT = 3
# One for each section, and one for the dense layer.
RATE_FACTOR_GENES = tuple(f"rate_factor_{layer}" for layer in range(1, SECTION_COUNT + 2))
L2_FACTOR_GENES = tuple(f"l2_factor_{layer}" for layer in range(1, SECTION_COUNT + 2))

_UNCHANGED = (1.0,) * (SECTION_COUNT + 1)
_WORK_PER_ACTIVATION = 60


@dataclass(frozen=True)
class Sections(Candidate):
    depth: int
    momentum: float
    l2: float
    flip: bool = False
    shift: int = 4
    rate_factors: tuple[float, ...] = _UNCHANGED
    l2_factors: tuple[float, ...] = _UNCHANGED

    @property
    def filters(self) -> tuple[int, ...]:
        first = round(16 / sqrt(self.depth))
        return tuple(first << section for section in range(SECTION_COUNT))

    def hyperparameters(self) -> dict[str, float]:
        own = ("depth", "learning_rate", "momentum", "l2", "epochs", "batch_size")
        factors = zip(
            RATE_FACTOR_GENES + L2_FACTOR_GENES, self.rate_factors + self.l2_factors, strict=True
        )
        return {name: getattr(self, name) for name in own} | {n: f for n, f in factors if f != 1}

    def describe(self) -> str:
        text = (
            f"depth {self.depth}, rate {self.learning_rate:.3g}, momentum {self.momentum:.3g}, "
            f"L2 {self.l2:.2g}, {self.epochs} epochs"
        )
        for name, factors in (("rate", self.rate_factors), ("L2", self.l2_factors)):
            if factors != _UNCHANGED:
                text += f", {name} factors {' '.join(f'{factor:.3f}' for factor in factors)}"
        return text

    def layers(self) -> list[str]:
        described = []
        for section, filters in enumerate(self.filters):
            described += ["3×3 max pool, stride 2"] if section else []
            described += [f"3×3 convolution of {filters} filters, batch norm, ReLU"] * self.depth
        return [*described, "global average pool"]

    def multiply_adds(self) -> int:
        side, channels, total = self.image_size, 3, 0
        for filters in self.filters:
            total += side * side * 9 * filters * (channels + (self.depth - 1) * filters)
            side, channels = ceil(side / 2), filters
        return total

    def work_per_image(self) -> float:
        side, channels, work = self.image_size, 3, 0.0
        for filters in self.filters:
            for _ in range(self.depth):
                padded = ceil(filters / LANES) * LANES
                work += side * side * padded * (3 * 9 * channels + _WORK_PER_ACTIVATION)
                channels = padded
            side = ceil(side / 2)
        return work


class SectionsSpace(FactorSpace):
    class Settings(Space.Settings):
        image_size: int = Field(32, ge=8, le=512)
        depth: Annotated[Bounds, within(1, 10)] = Bounds(1, 3)
        learning_rate: Annotated[Interval, between(1e-9, 100)] = Interval(1e-2, 1)
        momentum: Annotated[Interval, between(0, 0.9999)] = Interval(0.8, 0.98)
        l2: Annotated[Interval, between(1e-30, 1)] = Interval(1e-10, 1e-2)
        epochs: int = Field(60, ge=1, le=10_000)
        batch_size: int = Field(256, ge=2, le=1024)
        flip: bool = False
        shift: int = Field(4, ge=0, le=64)
        rate_factor: Annotated[Interval, between(0, 100)] = Interval(0.9, 1.1)
        l2_factor: Annotated[Interval, between(0, 100)] = Interval(0.9, 1.1)

    candidate_type = Sections
    genes: tuple[str, ...] = ("depth", "learning_rate", "momentum", "l2")
    own_genes = genes
    rate_factor_genes, l2_factor_genes = RATE_FACTOR_GENES, L2_FACTOR_GENES

    def plain_point(self) -> list[float]:
        """This is the best run of the paper's screening."""
        return self.encode(3, 0.1, 0.9, 1e-10)

    def decode(self, point: Sequence[float]) -> Sections:
        s, genes = self.settings, dict(zip(self.genes, point, strict=True))
        return Sections(
            image_size=s.image_size,
            epochs=s.epochs,
            batch_size=s.batch_size,
            learning_rate=s.learning_rate.logarithmic(genes["learning_rate"]),
            depth=s.depth.integer(genes["depth"]),
            momentum=s.momentum.linear(genes["momentum"]),
            l2=s.l2.logarithmic(genes["l2"]),
            flip=s.flip,
            shift=s.shift,
            rate_factors=self.factors(RATE_FACTOR_GENES, genes),
            l2_factors=self.factors(L2_FACTOR_GENES, genes),
        )

    def encode(self, depth: float, learning_rate: float, momentum: float, l2: float) -> list[float]:
        """The point of these values, with every factor 1. Outside the bounds it leaves the cube."""
        s = self.settings
        own = [
            (depth - s.depth.low + 0.5) / (s.depth.high - s.depth.low + 1),
            s.learning_rate.logarithmic_gene(learning_rate),
            s.momentum.linear_gene(momentum),
            s.l2.logarithmic_gene(l2),
        ]
        return own + self.neutral_factors()
