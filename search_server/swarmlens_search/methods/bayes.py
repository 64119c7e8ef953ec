"""Bayesian optimisation: a Gaussian process, and expected improvement."""

import warnings
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Method

_WIDE_CANDIDATES = 1000
_LOCAL_SPREADS = (0.02, 0.06, 0.2)
_LOCAL_CANDIDATES = 300
_MOST_POINTS = 300  # the best are kept, since fitting grows with the cube of their number


class Bayes(Method):
    title = "Bayesian optimisation with a Gaussian process"

    class Settings(Method.Settings):
        agents: int = Field(4, ge=1, le=1000)
        startup_trials: int = Field(6, ge=2, le=1000)

    default_iterations = 6

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self._points, self._errors = np.empty((0, dimensions)), np.empty(0)

    @classmethod
    def points_in(cls, iterations: int, settings: Any) -> int:
        return int(settings.startup_trials + iterations * settings.agents)

    def ask(self, progress: float) -> Array:
        # These are imported here, since they would double the server's start-up time.
        from scipy.stats import qmc
        from sklearn.gaussian_process import GaussianProcessRegressor

        from swarmlens_search.methods.surrogate import expected_improvement

        if not len(self._points):
            design = qmc.LatinHypercube(self.dimensions, seed=int(self.rng.integers(2**32)))
            return np.asarray(design.random(self.settings.startup_trials))
        if len(np.unique(self._errors[np.isfinite(self._errors)])) < 2:
            return self.uniform_points()

        points, values = self._points, _normalised(self._errors)
        kernel = self._fitted_kernel(points, values)
        for _ in range(self.settings.agents):
            # The noise belongs to the observations, not to the function whose gain is sought.
            process = GaussianProcessRegressor(
                kernel.k1, alpha=kernel.k2.noise_level, optimizer=None
            )
            process.fit(points, values)
            candidates = self._candidates()
            means, spreads = process.predict(candidates, return_std=True)
            best = int(expected_improvement(means, spreads, process.predict(points).min()).argmax())
            # The rest of the generation believes this prediction, and so looks elsewhere.
            points, values = np.vstack([points, candidates[best]]), np.append(values, means[best])
        return points[len(self._points) :]

    def tell(self, points: Array, errors: Array) -> None:
        seen_errors = np.concatenate([self._errors, errors])
        best = np.argsort(seen_errors, kind="stable")[:_MOST_POINTS]
        self._points, self._errors = np.vstack([self._points, points])[best], seen_errors[best]

    def _fitted_kernel(self, points: Array, values: Array) -> Any:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        scales = kernels.Matern(np.full(self.dimensions, 0.5), (0.05, 10), nu=2.5)
        kernel = kernels.ConstantKernel(1, (0.05, 50)) * scales + kernels.WhiteKernel(
            0.01, (1e-5, 1)
        )
        warnings.simplefilter("ignore", ConvergenceWarning)  # a gene without effect hits its bound
        return GaussianProcessRegressor(kernel).fit(points, values).kernel_

    def _candidates(self) -> Array:
        shape = (_LOCAL_CANDIDATES, self.dimensions)
        near_best = [self._points[0] + self.rng.normal(0, s, shape) for s in _LOCAL_SPREADS]
        anywhere = self.rng.random((_WIDE_CANDIDATES, self.dimensions))
        return np.vstack([anywhere, *near_best]).clip(0, 1)


def _normalised(errors: Array) -> Array:
    """Evens out the long tail that diverged trials give. Failed ones count as the worst seen."""
    finite = errors[np.isfinite(errors)]
    above = np.minimum(errors, finite.max()) - finite.min()
    logs = np.log(above + np.median(above[above > 0]))
    return np.asarray((logs - logs.mean()) / logs.std())
