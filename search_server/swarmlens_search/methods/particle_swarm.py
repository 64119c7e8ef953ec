"""Particle swarm optimisation. Equation numbers are the mask paper's."""

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Swarm


class ParticleSwarm(Swarm):
    title = "particle swarm optimisation"

    class Settings(Swarm.Settings):
        c1: float = Field(2.0, ge=0)
        c2: float = Field(2.0, ge=0)
        inertia_start: float = Field(0.9, ge=0)
        inertia_end: float = Field(0.4, ge=0)
        max_velocity: float = Field(0.2, gt=0)

    def move(self, progress: float) -> Array:
        s = self.settings
        inertia = (s.inertia_start - s.inertia_end) * (1 - progress) + s.inertia_end  # eq. 3
        velocities = (  # eq. 2
            inertia * self.velocities
            + s.c1 * self.draw() * (self.own_best - self.positions)
            + s.c2 * self.draw() * (self.leaders[0] - self.positions)
        )
        self.velocities: Array = np.clip(velocities, -s.max_velocity, s.max_velocity)
        return np.asarray(self.positions + self.velocities)  # eq. 1

    def settle(self, points: Array, errors: Array) -> None:
        if not len(self.positions):
            self.velocities = np.zeros_like(points)
            self.own_best: Array = points
            self._own_best_errors: Array = errors
        improved = errors < self._own_best_errors
        self.own_best = np.where(improved[:, None], points, self.own_best)
        self._own_best_errors = np.minimum(errors, self._own_best_errors)
        self.positions = points
