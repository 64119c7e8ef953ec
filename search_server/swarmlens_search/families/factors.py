"""A space in which bees can tune a factor on the learning rate of each stage of a network."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

from swarmlens_search.families.bounds import Interval
from swarmlens_search.families.space import Space


class FactorSpace(Space):
    """Its settings have `rate_factor`, and `l2_factor` if it has such genes."""

    # These are its genes without any factor.
    own_genes: tuple[str, ...]
    rate_factor_genes: tuple[str, ...]
    l2_factor_genes: tuple[str, ...] = ()

    @abstractmethod
    def plain_point(self) -> list[float]:
        """The network that one would train without any search. It may lie outside the cube."""

    def with_factors(self, factor_genes: tuple[str, ...]) -> Self:
        space = type(self)(self.settings, self.largest_input)
        space.genes = self.own_genes + factor_genes
        return space

    def neutral_factors(self) -> list[float]:
        return [self._interval(name).linear_gene(1) for name in self.genes[len(self.own_genes) :]]

    def factors(self, names: tuple[str, ...], genes: Mapping[str, float]) -> tuple[float, ...]:
        return tuple(self._interval(n).linear(genes[n]) if n in genes else 1.0 for n in names)

    def _interval(self, gene: str) -> Interval:
        name = "rate_factor" if gene in self.rate_factor_genes else "l2_factor"
        interval: Interval = getattr(self.settings, name)
        return interval
