"""The 24 shifted and rotated test functions of BBOB, computed by COCO's own library."""

import zlib
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens_search.benchmarks.benchmark import Benchmark
from swarmlens_search.methods.method import Array, Axis

_TITLES = (
    *("sphere", "separable ellipsoid", "separable Rastrigin", "Büche-Rastrigin", "linear slope"),
    *("attractive sector", "step ellipsoid", "Rosenbrock", "rotated Rosenbrock", "ellipsoid"),
    *("discus", "bent cigar", "sharp ridge", "different powers", "Rastrigin", "Weierstrass"),
    *("Schaffer's F7", "ill-conditioned Schaffer's F7", "Griewank-Rosenbrock", "Schwefel"),
    *("Gallagher's 101 peaks", "Gallagher's 21 peaks", "Katsuura", "Lunacek bi-Rastrigin"),
)
NAMES = [f"bbob/f{number}" for number in range(1, len(_TITLES) + 1)]

_INSTANCES = 100_000  # COCO seeds each with 10,000 times its number, which must fit 31 bits


class Function(Benchmark):
    class Settings(Benchmark.Settings):
        dimensions: int = Field(10, ge=2, le=40)
        # A method sees the height above the optimum times a log-normal factor of this spread.
        noise: float = Field(0.01, ge=0, le=2)

    settings: Settings

    def __init__(self, name: str, settings: Settings, seed: int) -> None:
        import cocoex

        super().__init__(name, settings, seed)
        self.axes = (Axis(),) * settings.dimensions
        number, instance = NAMES.index(name) + 1, seed % _INSTANCES + 1
        self._function = cocoex.BareProblem("bbob", number, settings.dimensions, instance)
        self._least = self._function.best_value()

    @classmethod
    def in_words(cls, name: str, settings: Any) -> str:
        return (
            f"BBOB's {_TITLES[NAMES.index(name)]} function in {settings.dimensions} dimensions, "
            f"another instance in each run, seen with noise of {settings.noise:g}; regret is the "
            "height above its optimum"
        )

    def keys(self, points: Array) -> list[bytes]:
        return [point.tobytes() for point in points]

    def evaluate(self, point: Array) -> tuple[float, float]:
        regret, noise = float(self._function(_in_box(point)) - self._least), self.settings.noise
        rng = np.random.default_rng([self.seed, zlib.crc32(point.tobytes())])
        return regret * rng.lognormal(-(noise**2) / 2, noise), regret

    def describe(self, point: Array) -> str:
        return " ".join(f"{x:.4g}" for x in _in_box(point))


def _in_box(point: Array) -> Array:
    return 10 * point - 5
