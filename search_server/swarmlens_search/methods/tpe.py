"""Optuna's tree-structured Parzen estimator, asked for a generation at a time."""

from typing import Any

import numpy as np
import optuna
from pydantic import Field

from swarmlens_search.methods.method import Array, Method

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Tpe(Method):
    class Settings(Method.Settings):
        startup_trials: int = Field(10, ge=0)
        ei_candidates: int = Field(24, ge=1, le=10_000)

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=self.settings.startup_trials,
            n_ei_candidates=self.settings.ei_candidates,
            constant_liar=True,  # spreads a generation out
            seed=int(rng.integers(2**32)),
        )
        self._study = optuna.create_study(sampler=sampler)
        self._axes: dict[str, optuna.distributions.BaseDistribution] = {
            f"x{axis}": optuna.distributions.FloatDistribution(0, 1) for axis in range(dimensions)
        }
        self._asked: list[optuna.Trial] = []

    def ask(self, progress: float) -> Array:
        self._asked = [self._study.ask(self._axes) for _ in range(self.settings.agents)]
        return np.array([[trial.params[axis] for axis in self._axes] for trial in self._asked])

    def tell(self, points: Array, errors: Array) -> None:
        for trial, error in zip(self._asked, errors, strict=True):
            self._study.tell(trial, float(error))
