"""Our swarm: its leaders draft hundreds of moves, and a surrogate picks the few worth a trial."""

from collections.abc import Hashable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from swarmlens_search.methods.method import Array, Method, best_and_latest

if TYPE_CHECKING:
    from swarmlens_search.methods.surrogate import Surrogate

_PULLED, _SCOUTING = 0.4, 0.2  # shares of the moves
_LEAST_STEP, _MOST_STEP = 0.02, 0.5
_KEPT_MOVES, _REFINED_MOVES = 60, 15
_BEST_KEPT, _LATEST_KEPT = 100, 60  # a fit grows with the cube of their number
_LAST_RESORTS = 200
_LOG_OFFSET_QUANTILE = 0.8


class GuidedSwarm(Method):
    title = "swarmlens's guided swarm"
    default_iterations = 25

    class Settings(Method.Settings):
        agents: int = Field(4, ge=1, le=1000)
        startup_trials: int = Field(10, ge=2, le=1000)
        leaders: int = Field(5, ge=1, le=_BEST_KEPT)
        moves: int = Field(300, ge=1, le=10_000)

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        from swarmlens_search.methods.surrogate import Surrogate  # scipy would slow every start

        super().__init__(dimensions, rng, settings)
        self._points, self._errors = np.empty((0, dimensions)), np.empty(0)
        self._tried: set[Hashable] = set()
        self._surrogates = Surrogate(self.problem), Surrogate(self.problem)
        self._is_category = np.array([not axis.ordered for axis in self.problem.axes])
        self._bin_widths = np.array([axis.levels and 1 / axis.levels for axis in self.problem.axes])

    @classmethod
    def points_in(cls, iterations: int, settings: Any) -> int:
        return int(settings.startup_trials + iterations * settings.agents)

    def ask(self, progress: float) -> Array:
        s = self.settings
        if len(np.unique(self._errors[np.isfinite(self._errors)])) < 2:
            return self._spread_out(s.agents if len(self._errors) else s.startup_trials)

        surrogate = self._better_surrogate()
        leaders = self._points[np.argsort(surrogate.denoised(), kind="stable")[: s.leaders]]
        drafts = self._moves(leaders, leaders)
        promising = drafts[np.argsort(-surrogate.gains(surrogate.forecast(drafts)), kind="stable")]
        refined = self._moves(promising[:_REFINED_MOVES], leaders)
        moves = np.vstack([promising[:_KEPT_MOVES], refined])

        forecast, chosen = surrogate.forecast(moves), []
        waiting = np.arange(len(moves))
        for _ in range(s.agents):
            waiting = waiting[np.argsort(-surrogate.gains(forecast)[waiting], kind="stable")]
            place, point = self._first_untried(moves[number] for number in waiting)
            chosen.append(point)
            if place < len(waiting):  # the next agent looks elsewhere
                forecast = surrogate.after_trying(forecast, int(waiting[place]))
            waiting = waiting[place + 1 :]
        return np.array(chosen)

    def tell(self, points: Array, errors: Array) -> None:
        self._tried.update(map(self.problem.identify, points))
        points, errors = np.vstack([self._points, points]), np.append(self._errors, errors)
        kept = best_and_latest(errors, _BEST_KEPT, _LATEST_KEPT)
        self._points, self._errors = points[kept], errors[kept]

    def _spread_out(self, count: int) -> Array:
        """A Latin hypercube."""
        strata = self.rng.permuted(np.tile(np.arange(count), (self.dimensions, 1)), axis=1).T
        points = self.problem.centred((strata + self.rng.random(strata.shape)) / count)
        return np.array([self._first_untried([point])[1] for point in points])

    def _first_untried(self, points: Iterable[Array]) -> tuple[int, Array]:
        """Random points follow these. One repeats only if the space is all but used up."""
        draws = (self.rng.random(self.dimensions) for _ in range(_LAST_RESORTS))
        for found in enumerate(chain(points, map(self.problem.centred, draws))):
            if (key := self.problem.identify(found[1])) not in self._tried:
                break
        self._tried.add(key)
        return found

    def _better_surrogate(self) -> "Surrogate":
        """Ranks suit noisy or stepped errors, and logarithms smooth ones. The data decide."""
        finite = self._errors[np.isfinite(self._errors)]
        above = np.minimum(self._errors, finite.max()) - finite.min()
        logs = np.log(above + np.quantile(above[above > 0], _LOG_OFFSET_QUANTILE))
        ranks = _ranks(self._errors)
        for surrogate, values in zip(self._surrogates, (ranks, logs), strict=True):
            surrogate.fit(self._points, values)
        return min(self._surrogates, key=lambda one: ((_ranks(one.left_out()) - ranks) ** 2).sum())

    def _moves(self, starts: Array, leaders: Array) -> Array:
        """Each is drawn towards a leader or not, then changes some genes. A few go anywhere."""
        rng, count = self.rng, self.settings.moves
        shape, each = (count, self.dimensions), (count, 1)
        points, others = (some[rng.integers(len(some), size=count)] for some in (starts, leaders))
        pulls = rng.random(shape) * (rng.random(each) < _PULLED)
        crossed = np.where(rng.random(shape) < pulls, others, points)
        points = np.where(self._is_category, crossed, points + pulls * (others - points))

        changes = rng.random(shape) < (0.5 / self.dimensions) ** rng.random(each)
        changes[np.arange(count), rng.integers(self.dimensions, size=count)] = True
        sizes = _LEAST_STEP * (_MOST_STEP / _LEAST_STEP) ** rng.random(each)
        sizes = np.maximum(sizes, self._bin_widths)
        anywhere = rng.random(shape)
        changed = np.where(self._is_category, anywhere, points + sizes * rng.normal(size=shape))
        points = np.where(changes, changed, points).clip(0, 1)
        return self.problem.centred(np.where(rng.random(each) < _SCOUTING, anywhere, points))


def _ranks(values: Array) -> Array:
    """Equal values share a rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
