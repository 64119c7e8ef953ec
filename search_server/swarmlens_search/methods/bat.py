"""The bat algorithm. Equation numbers are the mask paper's, which misprints 15 and 17."""

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Swarm


class Bat(Swarm):
    title = "the bat algorithm"

    class Settings(Swarm.Settings):
        frequency_min: float = 0.0
        frequency_max: float = 2.0
        loudness: float = Field(0.5, ge=0, le=1)
        pulse_rate: float = Field(0.5, ge=0, le=1)
        walk_step: float = Field(0.3, ge=0)

    def move(self, progress: float) -> Array:
        s, best = self.settings, self.leaders[0]
        frequencies = s.frequency_min + (s.frequency_max - s.frequency_min) * self.draw()  # eq. 15
        self.velocities: Array = self.velocities + (self.positions - best) * frequencies  # eq. 16
        flown = self.positions + self.velocities  # eq. 17
        walked = best + (2 * self.draw() - 1) * s.walk_step * s.loudness  # eq. 18
        walks = self.rng.random((len(self.positions), 1)) > s.pulse_rate
        return np.asarray(np.where(walks, walked, flown))

    def settle(self, points: Array, errors: Array) -> None:
        if not len(self.positions):
            self.positions, self.velocities = points, np.zeros_like(points)
            self._errors: Array = errors
            return
        heard = self.rng.random(len(points)) < self.settings.loudness
        accepted = heard & (errors <= self._errors)
        self.positions = np.where(accepted[:, None], points, self.positions)
        self._errors = np.where(accepted, errors, self._errors)
