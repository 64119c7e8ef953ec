"""Optuna's samplers, asked for a generation at a time."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler
from pydantic import Field, model_validator

from swarmlens.system.extras import require_extra
from swarmlens_search.methods.method import Array, Axis, Method, best_and_latest

# A sampler that reads the whole history for each proposal has it cut back to this now and then.
_BEST_KEPT, _LATEST_KEPT, _MOST_KEPT = 100, 400, 600

optuna.logging.set_verbosity(optuna.logging.WARNING)


class OptunaSampler(Method):
    """Subclass it with `sampler` to run any of Optuna's. Categories reach it as categories."""

    reads_history = True

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self._axes = {f"x{n}": self.distribution(axis) for n, axis in enumerate(self.problem.axes)}
        self._binned = np.array([not isinstance(d, FloatDistribution) for d in self._axes.values()])
        self._study, self._told = self._new_study(), 0
        self._asked: list[optuna.Trial] = []

    @abstractmethod
    def sampler(self, seed: int) -> BaseSampler: ...

    def distribution(self, axis: Axis) -> BaseDistribution:
        if not axis.levels:
            return FloatDistribution(0, 1)
        if axis.ordered:
            return IntDistribution(0, axis.levels - 1)
        return CategoricalDistribution(range(axis.levels))

    def ask(self, progress: float) -> Array:
        self._asked = [self._study.ask(self._axes) for _ in range(self.settings.agents)]
        params = (trial.params for trial in self._asked)
        values = np.array([[one[axis] for axis in self._axes] for one in params], float)
        return np.where(self._binned, (values + 0.5) / self.problem.levels.clip(1), values)

    def tell(self, points: Array, errors: Array) -> None:
        rows = np.where(self._binned, self.problem.bins(points), points).tolist()
        for row, error in zip(rows, errors.tolist(), strict=True):
            values = (int(x) if binned else x for x, binned in zip(row, self._binned, strict=True))
            params = dict(zip(self._axes, values, strict=True))
            if self._asked and self._asked[0].params == params:
                self._study.tell(self._asked.pop(0), error)
            else:  # a search that another release began has stored other points
                made = optuna.create_trial(params=params, distributions=self._axes, value=error)
                self._study.add_trial(made)
        while self._asked:
            self._study.tell(self._asked.pop(), state=optuna.trial.TrialState.FAIL)
        self._told += len(points)
        if self.reads_history and self._told > _MOST_KEPT:
            self._cut_history()

    def _new_study(self) -> optuna.Study:
        return optuna.create_study(sampler=self.sampler(int(self.rng.integers(2**32))))

    def _cut_history(self) -> None:
        trials = self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        kept = best_and_latest(np.array([t.value for t in trials]), _BEST_KEPT, _LATEST_KEPT)
        self._study, self._told = self._new_study(), len(kept)
        self._study.add_trials(trials[number] for number in kept)


class Tpe(OptunaSampler):
    title = "Optuna's tree-structured Parzen estimator"

    class Settings(Method.Settings):
        startup_trials: int = Field(10, ge=0, le=_LATEST_KEPT)
        ei_candidates: int = Field(24, ge=1, le=10_000)

    def sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.TPESampler(
            n_startup_trials=self.settings.startup_trials,
            n_ei_candidates=self.settings.ei_candidates,
            constant_liar=True,  # spreads a generation out
            seed=seed,
        )


class CmaEs(OptunaSampler):
    title = "Optuna's CMA-ES"
    reads_history = False

    class Settings(Method.Settings):
        agents: int = Field(10, ge=2, le=1000)

    def sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.CmaEsSampler(
            popsize=self.settings.agents,
            warn_independent_sampling=False,
            seed=seed,
        )

    def distribution(self, axis: Axis) -> BaseDistribution:
        """It would draw categories at random, so it gets the bare cube, as the swarms do."""
        return FloatDistribution(0, 1)


class GaussianProcess(OptunaSampler):
    title = "Optuna's Gaussian process"
    default_iterations = 29

    class Settings(Method.Settings):
        agents: int = Field(1, ge=1, le=1000)
        startup_trials: int = Field(10, ge=1, le=_LATEST_KEPT)

        @model_validator(mode="after")
        def _is_installed(self) -> Self:
            require_extra("optuna-gp", "Optuna's Gaussian process")
            return self

    def sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.GPSampler(n_startup_trials=self.settings.startup_trials, seed=seed)
