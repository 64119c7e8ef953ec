"""A method of your own: the firefly algorithm, in which each firefly flies to the brighter ones.

swarmlens-check-method examples/firefly.py:Firefly
swarmlens compare photos --method examples/firefly.py:Firefly --method pso
"""

import numpy as np

from swarmlens_search.methods import Array, Method


class Firefly(Method):
    # Each field becomes a key for --set. `agents` is inherited.
    class Settings(Method.Settings):
        attraction: float = 0.6
        absorption: float = 1.0
        jitter: float = 0.3

    positions: Array | None = None
    errors: Array

    def ask(self, progress: float) -> Array:
        if self.positions is None:
            return self.uniform_points()
        s, moved = self.settings, self.positions.copy()
        for other in np.argsort(-self.errors, kind="stable"):  # the brightest pulls last
            offsets = self.positions[other] - moved
            pull = s.attraction * np.exp(-s.absorption * (offsets**2).mean(axis=1))
            moved += (pull * (self.errors[other] < self.errors))[:, None] * offsets
        # Chance comes only from self.rng, so that a search can be repeated and resumed.
        moved += s.jitter * (1 - progress) * self.rng.uniform(-0.5, 0.5, moved.shape)
        return moved.clip(0, 1)

    def tell(self, points: Array, errors: Array) -> None:
        self.positions, self.errors = points, errors
