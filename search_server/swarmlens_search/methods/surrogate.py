"""A Gaussian process over mixed axes that is fitted in about a millisecond.

Unlike scikit-learn's, it goes on from its last fit, and needs no derivative of the whole kernel.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from swarmlens_search.methods.method import Array, Problem

# The parameters are the logarithms of these three variances, and of a weight for each feature.
_VARIANCES, _VARIANCE_SPREADS = (1.0, 1.0, 0.02), (1.0, 1.5, 1.5)  # bumps, trend and noise
_ALL_WEIGHTS = 4.2
_STEPS_OF_A_FIT, _FIRST_STEP = 5, 0.3
_CATEGORY_SCALE = 0.45
_JITTER = 1e-6


class Forecast(NamedTuple):
    features: Array
    trend: Array
    # The covariance with the known points, divided by their Cholesky factor.
    whitened: Array
    means: Array
    variances: Array


class Surrogate:
    """The kernel is a constant, plus a quadratic trend in each axis, plus Matérn 5/2 bumps."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        # An ordered axis is one feature, and each category is another.
        columns = [
            (number, axis.levels, category)
            for number, axis in enumerate(problem.axes)
            for category in ([-1] if axis.ordered else range(axis.levels))
        ]
        self._axis, self._levels, self._category = np.array(columns).T
        weights = np.full(len(columns), _ALL_WEIGHTS / len(problem.axes))
        self._prior = self._parameters = np.log([*_VARIANCES, *weights])
        self._spreads = np.append(_VARIANCE_SPREADS, np.ones(len(columns)))

    def fit(self, points: Array, values: Array) -> None:
        """Takes a few steps of resilient propagation on the posterior, from the last fit."""
        self._known, self._known_trend = self._features(points)
        self._values = (values - values.mean()) / values.std()
        trend = self._known_trend @ self._known_trend.T
        steps, last = np.full(len(self._prior), _FIRST_STEP), np.zeros(len(self._prior))
        for _ in range(_STEPS_OF_A_FIT):
            signs = np.sign(self._gradient(trend, *self._factorise(trend)))
            steps *= np.where(signs * last < 0, 0.5, 1.2)
            self._parameters, last = self._parameters + steps * signs, signs
        self._factorise(trend)

    def denoised(self) -> Array:
        return np.asarray(self._values - self._noise * self._duals)

    def left_out(self) -> Array:
        """What the other points predict for each known one."""
        return np.asarray(self._values - self._duals / (self._whitener**2).sum(axis=0))

    def forecast(self, points: Array) -> Forecast:
        features, trend = self._features(points)
        covariance = self._covariance(features, trend, self._known, self._known_trend)
        whitened = covariance @ self._whitener.T
        variances = 1 + self._bump + self._slope * (trend**2).sum(axis=1) - (whitened**2).sum(1)
        return Forecast(features, trend, whitened, covariance @ self._duals, variances)

    def gains(self, forecast: Forecast) -> Array:
        """The expected improvement on the best known point, once its noise is taken out."""
        return expected_improvement(
            forecast.means, np.sqrt(forecast.variances.clip(0)), self.denoised().min()
        )

    def after_trying(self, forecast: Forecast, number: int) -> Forecast:
        """The forecast once this point of it has scored just as expected."""
        features, trend, whitened, means, variances = forecast
        one = slice(number, number + 1)
        shared = self._covariance(features, trend, features[one], trend[one])[:, 0]
        column = shared - whitened @ whitened[number]
        column /= np.sqrt(max(variances[number], 0) + self._noise)
        whitened = np.column_stack([whitened, column])
        return Forecast(features, trend, whitened, means, variances - column**2)

    def _features(self, points: Array) -> tuple[Array, Array]:
        bins, levels = self._problem.bins(points)[:, self._axis], self._levels
        evenly = (bins - (levels - 1) / 2) / (levels - 1).clip(1)
        ordered = np.where(levels, evenly, points[:, self._axis] - 0.5)
        chosen = _CATEGORY_SCALE * ((bins == self._category) - 1 / levels.clip(1))
        features = np.where(self._category < 0, ordered, chosen)
        # The factors give the straight and the square terms about unit spread.
        squares = 8 * (features[:, self._category < 0] ** 2 - 1 / 12)
        return features, np.hstack([3 * features, squares]) / np.sqrt(len(self._problem.axes))

    def _matern(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Its values, and their derivative by the weighted squared distance."""
        weighted = first * self._weights
        squares = (weighted * first).sum(axis=1)[:, None] + second**2 @ self._weights
        r = np.sqrt(5 * (squares - 2 * weighted @ second.T).clip(0))
        decay = np.exp(-r)
        return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay

    def _covariance(self, first: Array, trend: Array, second: Array, other_trend: Array) -> Array:
        bumps, _ = self._matern(first, second)
        return np.asarray(1 + self._bump * bumps + self._slope * trend @ other_trend.T)

    def _factorise(self, trend: Array) -> tuple[Array, Array]:
        self._bump, self._slope, noise = np.exp(self._parameters[:3])
        self._noise, self._weights = noise + _JITTER, np.exp(self._parameters[3:])
        bumps, slopes = self._matern(self._known, self._known)
        kernel = 1 + self._bump * bumps + self._slope * trend + self._noise * np.eye(len(trend))
        self._whitener = lapack.dtrtri(np.linalg.cholesky(kernel), lower=True)[0]
        self._duals = self._whitener.T @ (self._whitener @ self._values)
        return bumps, slopes

    def _gradient(self, trend: Array, bumps: Array, slopes: Array) -> Array:
        """Rasmussen and Williams's equation 5.9, with a normal prior on the parameters."""
        misfit = np.outer(self._duals, self._duals) - self._whitener.T @ self._whitener
        pulls, x = self._bump * misfit * slopes, self._known
        by_weight = 2 * self._weights * (pulls.sum(axis=1) @ x**2 - (pulls @ x * x).sum(axis=0))
        by_variance = (
            self._bump * np.vdot(misfit, bumps),
            self._slope * np.vdot(misfit, trend),
            self._noise * misfit.trace(),
        )
        prior = (self._parameters - self._prior) / self._spreads**2
        return np.asarray(np.append(by_variance, by_weight) / 2 - prior)


def expected_improvement(means: Array, spreads: Array, best: float) -> Array:
    z = (best - means) / np.maximum(spreads, 1e-12)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray((best - means) * ndtr(z) + spreads * density)
