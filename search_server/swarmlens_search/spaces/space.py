"""What every space and every candidate is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens_search import settings

LANES = 8  # floats in an AVX2 register


@dataclass(frozen=True)
class Candidate(ABC):
    """A network and how to train it. Equal candidates give equal trials."""

    image_size: int
    epochs: int
    batch_size: int
    learning_rate: float

    @abstractmethod
    def hyperparameters(self) -> dict[str, float]: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def layers(self) -> list[str]:
        """In words, without the input and the output layer."""

    @abstractmethod
    def work_per_image(self) -> float:
        """The cost of training on one image, in multiply-adds or their equivalent in time."""


class Space(ABC):
    class Settings(settings.Settings):
        image_size: int = Field(100, ge=8, le=512)

    genes: tuple[str, ...]

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = settings or self.Settings()

    @abstractmethod
    def decode(self, point: Sequence[float]) -> Candidate:
        """Every point of the unit cube gives a valid candidate."""

    def typical_candidates(self) -> list[Candidate]:
        return [
            self.decode(point) for point in np.random.default_rng(0).random((64, len(self.genes)))
        ]
