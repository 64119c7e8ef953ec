"""The Bees Algorithm: recruits search around the best sites while scouts look elsewhere."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from swarmlens_search import settings
from swarmlens_search.methods.method import Array, Method


@dataclass
class _Site:
    point: Array
    error: float
    reach: float
    failures: int = 0


class Bees(Method):
    title = "the Bees Algorithm"

    class Settings(settings.Settings):
        scouts: int = Field(6, ge=1, le=1000)  # n
        sites: int = Field(3, ge=1)  # m
        elite_sites: int = Field(1, ge=0)  # e
        elite_recruits: int = Field(6, ge=1, le=1000)  # nep
        site_recruits: int = Field(3, ge=1, le=1000)  # nsp
        neighbourhood: float = Field(0.1, gt=0, le=1)  # ngh
        variant: Literal["basic", "shrinking", "abandoning"] = "basic"
        shrink: float = Field(0.8, gt=0, le=1)
        patience: int = Field(3, ge=1)

        @model_validator(mode="after")
        def _are_nested(self) -> Self:
            if not self.elite_sites <= self.sites <= self.scouts:
                raise ValueError("elite_sites cannot exceed sites, nor sites exceed scouts")
            return self

        def recruits(self) -> list[int]:
            """How many bees go to each site, best first."""
            others = self.sites - self.elite_sites
            return [self.elite_recruits] * self.elite_sites + [self.site_recruits] * others

    default_iterations = 7

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self.sites: list[_Site] = []

    @classmethod
    def points_in(cls, iterations: int, settings: Any) -> int:
        each = sum(settings.recruits()) + settings.scouts - settings.sites
        return int(settings.scouts + iterations * each)

    def ask(self, progress: float) -> Array:
        recruits = [
            self._near(site)
            for site, count in zip(self.sites, self.settings.recruits(), strict=False)
            for _ in range(count)
        ]
        scouts = self.rng.random((self.settings.scouts - len(self.sites), self.dimensions))
        return np.vstack([*recruits, scouts])

    def tell(self, points: Array, errors: Array) -> None:
        s, start, kept = self.settings, 0, []
        for site, count in zip(self.sites, s.recruits(), strict=False):
            best = start + int(errors[start : start + count].argmin())
            start += count
            if errors[best] < site.error:
                site.point, site.error, site.failures = points[best], errors[best], 0
            elif s.variant != "basic":
                site.reach *= s.shrink
                site.failures += 1
            if s.variant != "abandoning" or site.failures < s.patience:
                kept.append(site)
        found = zip(points[start:], errors[start:], strict=True)
        kept += [_Site(point, error, s.neighbourhood) for point, error in found]
        self.sites = sorted(kept, key=lambda site: site.error)[: s.sites]

    def _near(self, site: _Site) -> Array:
        point = site.point.copy()
        point[self.rng.integers(self.dimensions)] += self.rng.uniform(-site.reach, site.reach)
        return point.clip(0, 1)
