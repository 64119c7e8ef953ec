"""What every benchmark is."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

from pydantic import Field

from swarmlens_search import settings
from swarmlens_search.methods.method import Array, Axis


class Benchmark(ABC):
    """One run's view of a benchmark. All methods with the same seed meet the same noise."""

    class Settings(settings.Settings):
        # For each trial of the budget, this many proposals of a known point cost nothing.
        free_repeats: int = Field(10, ge=0, le=100)

    axes: tuple[Axis, ...]

    def __init__(self, name: str, settings: Settings, seed: int) -> None:
        self.name, self.settings, self.seed = name, settings, seed

    @classmethod
    @abstractmethod
    def in_words(cls, name: str, settings: Settings) -> str:
        """Says what the benchmark is, and what its regret measures."""

    @abstractmethod
    def keys(self, points: Array) -> Sequence[Hashable]:
        """Points that give the same network get equal keys."""

    @abstractmethod
    def evaluate(self, point: Array) -> tuple[float, float]:
        """The noisy error that a method sees, and the true mean error less the least there is."""

    @abstractmethod
    def describe(self, point: Array) -> str: ...
