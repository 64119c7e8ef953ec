"""Regularised evolution (Real, Aggarwal, Huang and Le, 2019): the oldest dies, not the worst."""

from collections import deque
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Method


class Evolution(Method):
    title = "regularised evolution"
    default_iterations = 21

    class Settings(Method.Settings):
        agents: int = Field(5, ge=1, le=1000)
        population: int = Field(20, ge=1, le=1000)
        tournament: int = Field(8, ge=1, le=1000)

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self.living: deque[tuple[float, Array]] = deque(maxlen=self.settings.population)
        self._mutable = [n for n, axis in enumerate(self.problem.axes) if axis.levels != 1] or [0]

    def ask(self, progress: float) -> Array:
        if len(self.living) < self.settings.population:
            return self.uniform_points()
        return np.array([self._mutated(self._parent()) for _ in range(self.settings.agents)])

    def tell(self, points: Array, errors: Array) -> None:
        self.living.extend(zip(errors, points, strict=True))

    def _parent(self) -> Array:
        drawn = self.rng.integers(len(self.living), size=self.settings.tournament)
        return min((self.living[number] for number in drawn), key=lambda one: one[0])[1]

    def _mutated(self, parent: Array) -> Array:
        """One gene gets a value from any other of its bins."""
        child, gene = parent.copy(), self._mutable[self.rng.integers(len(self._mutable))]
        if (levels := self.problem.axes[gene].levels) > 1:
            other = (self.problem.bins(parent)[gene] + self.rng.integers(1, levels)) % levels
            child[gene] = (other + 0.5) / levels
        else:
            child[gene] = self.rng.random()
        return child
