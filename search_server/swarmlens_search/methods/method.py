"""What every method is, and what the swarms have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from swarmlens.errors import InvalidInputError
from swarmlens_search import settings

Array = NDArray[np.float64]


class Axis(NamedTuple):
    """One side of the cube. It is cut into `levels` equal bins, or is continuous if that is 0."""

    levels: int = 0
    # Categories have no order: neighbouring bins are no more alike than any others.
    ordered: bool = True


@dataclass(frozen=True)
class Problem:
    """What a method may know before its first trial. The papers' methods use none of it."""

    axes: tuple[Axis, ...]
    trials: int = 110
    # Points that give the same network get equal values.
    identify: Callable[[Any], Hashable] = tuple

    @cached_property
    def levels(self) -> NDArray[np.intp]:
        return np.array([axis.levels for axis in self.axes])

    @cached_property
    def _last_bins(self) -> Array:
        return np.asarray(np.maximum(self.levels - 1.0, 0))

    def bins(self, points: Array) -> NDArray[np.intp]:
        """The bin of each coordinate, which is 0 on a continuous axis."""
        return np.minimum(points * self.levels, self._last_bins).astype(np.intp)

    def centred(self, points: Array) -> Array:
        """Moves each coordinate to the middle of its bin."""
        return np.where(self.levels, (self.bins(points) + 0.5) / (self._last_bins + 1), points)


class Method(ABC):
    """Minimises an error over [0, 1]^dimensions, one generation at a time.

    All chance must come from `rng`: a search resumes by telling a new instance the old errors.
    """

    class Settings(settings.Settings):
        agents: int = Field(10, ge=1, le=1000)

    default_iterations = 10
    # Reports call it this.
    title = ""
    problem: Problem

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        self.dimensions = dimensions
        self.rng = rng
        self.settings: Any = settings or self.Settings()
        vars(self).setdefault("problem", Problem((Axis(),) * dimensions))

    @classmethod
    def on(cls, problem: Problem, rng: np.random.Generator, settings: Any = None) -> Self:
        """Sets `problem` first, so that a subclass's `__init__` can read it without taking it."""
        method = cls.__new__(cls)
        method.problem = problem
        cls.__init__(method, len(problem.axes), rng, settings)
        return method

    @classmethod
    def points_in(cls, iterations: int, settings: Any) -> int:
        """The budget of a first generation and this many more."""
        return int(settings.agents * (iterations + 1))

    @abstractmethod
    def ask(self, progress: float) -> Array:
        """The next generation, a point a row. `progress` is the papers' t / t_max."""

    @abstractmethod
    def tell(self, points: Array, errors: Array) -> None:
        """The errors of the generation just asked for. A failed trial's is infinite."""

    def uniform_points(self) -> Array:
        return self.rng.random((self.settings.agents, self.dimensions))


def checked_points(method: Method, asked: object) -> Array:
    points = np.array(asked, np.float64)
    is_table = points.ndim == 2 and len(points) > 0 and points.shape[1] == method.dimensions
    if not (is_table and points.min() >= 0 and points.max() <= 1):
        raise InvalidInputError(
            f"{type(method).__name__}.ask must return one or more rows of {method.dimensions} "
            "numbers from 0 to 1"
        )
    return points


def best_and_latest(errors: Array, best: int, latest: int) -> NDArray[np.intp]:
    """The numbers of the trials that a method with a bounded memory keeps, in order."""
    return np.union1d(np.argsort(errors, kind="stable")[:best], np.arange(len(errors))[-latest:])


class Swarm(Method):
    """Agents that start anywhere and then move, led by the best points ever seen."""

    leader_count = 1

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self.positions = np.empty((0, dimensions))
        self.leaders = np.empty((0, dimensions))
        self._leader_errors = np.empty(0)

    def ask(self, progress: float) -> Array:
        return np.clip(self.move(progress), 0, 1) if len(self.leaders) else self.uniform_points()

    def tell(self, points: Array, errors: Array) -> None:
        self.settle(points, errors)
        seen = np.concatenate([self.leaders, points])
        seen_errors = np.concatenate([self._leader_errors, errors])
        best = np.argsort(seen_errors, kind="stable")[: self.leader_count]
        self.leaders, self._leader_errors = seen[best], seen_errors[best]

    @abstractmethod
    def move(self, progress: float) -> Array:
        """Where each agent goes next, before clipping."""

    def settle(self, points: Array, errors: Array) -> None:
        self.positions = points

    def draw(self) -> Array:
        """A number in [0, 1) for each agent and dimension."""
        return self.rng.random(self.positions.shape)
