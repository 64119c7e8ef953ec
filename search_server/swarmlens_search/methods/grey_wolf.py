"""The grey wolf optimiser. Equation numbers are the mask paper's."""

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Swarm


class Encircling(Swarm):
    """The way that wolves and whales both close in on their prey."""

    class Settings(Swarm.Settings):
        a_start: float = Field(2.0, ge=0)
        a_end: float = Field(0.0, ge=0)
        c_max: float = Field(2.0, ge=0)

    def coefficients(self, progress: float) -> tuple[Array, Array]:
        """A and C, for each agent and dimension."""
        s = self.settings
        a = s.a_start + (s.a_end - s.a_start) * progress  # eq. 8
        return 2 * a * self.draw() - a, s.c_max * self.draw()  # eq. 6 and 7

    def encircle(self, prey: Array, a: Array, c: Array) -> Array:
        distance: Array = np.abs(c * prey - self.positions)  # eq. 4
        return prey - a * distance  # eq. 5


class GreyWolf(Encircling):
    title = "the grey wolf optimiser"
    leader_count = 3

    def move(self, progress: float) -> Array:
        # eq. 9 and 10
        pulls = [self.encircle(leader, *self.coefficients(progress)) for leader in self.leaders]
        return np.asarray(np.mean(pulls, axis=0))  # eq. 11
