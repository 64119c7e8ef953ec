"""The whale optimisation algorithm. Equation numbers are the mask paper's."""

import numpy as np
from pydantic import Field

from swarmlens_search.methods.grey_wolf import Encircling
from swarmlens_search.methods.method import Array


class Whale(Encircling):
    title = "the whale optimisation algorithm"

    class Settings(Encircling.Settings):
        spiral_shape: float = Field(1.0, ge=-50, le=50)
        spiral_probability: float = Field(0.5, ge=0, le=1)

    def move(self, progress: float) -> Array:
        agents, best = len(self.positions), self.leaders[0]
        # A is drawn for each dimension. With one A a whale, this is no better than random search.
        a, c = self.coefficients(progress)
        others = self.positions[self.rng.integers(agents, size=agents)]
        encircled = self.encircle(np.where(np.abs(a) < 1, best, others), a, c)  # eq. 5, 13 and 14

        turn = 2 * self.draw() - 1
        coil = np.exp(self.settings.spiral_shape * turn) * np.cos(2 * np.pi * turn)
        spiralled = np.abs(best - self.positions) * coil + best  # eq. 12

        spirals = self.rng.random((agents, 1)) < self.settings.spiral_probability
        return np.where(spirals, spiralled, encircled)
