"""Optuna's tree-structured Parzen estimator, asked for a generation at a time."""

from typing import Any

import numpy as np
import optuna
from pydantic import Field

from swarmlens_search.methods.method import Array, Method

# Each proposal reads the whole history, which is therefore bounded.
_BEST_KEPT, _LATEST_KEPT = 100, 400

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Tpe(Method):
    class Settings(Method.Settings):
        startup_trials: int = Field(10, ge=0, le=_LATEST_KEPT)
        ei_candidates: int = Field(24, ge=1, le=10_000)

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self._axes: dict[str, optuna.distributions.BaseDistribution] = {
            f"x{axis}": optuna.distributions.FloatDistribution(0, 1) for axis in range(dimensions)
        }
        self._points, self._errors = np.empty((0, dimensions)), np.empty(0)

    def ask(self, progress: float) -> Array:
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=self.settings.startup_trials,
            n_ei_candidates=self.settings.ei_candidates,
            constant_liar=True,  # spreads a generation out
            seed=int(self.rng.integers(2**32)),
        )
        study = optuna.create_study(sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(
                params=dict(zip(self._axes, point, strict=True)),
                distributions=self._axes,
                value=error,
            )
            for point, error in zip(self._points.tolist(), self._errors.tolist(), strict=True)
        )
        asked = [study.ask(self._axes) for _ in range(self.settings.agents)]
        return np.array([[trial.params[axis] for axis in self._axes] for trial in asked])

    def tell(self, points: Array, errors: Array) -> None:
        points, errors = np.vstack([self._points, points]), np.append(self._errors, errors)
        best = np.argsort(errors, kind="stable")[:_BEST_KEPT]
        kept = np.union1d(best, np.arange(len(errors))[-_LATEST_KEPT:])
        self._points, self._errors = points[kept], errors[kept]
