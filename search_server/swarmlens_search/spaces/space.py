"""What every space and every candidate is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens_search import settings

LANES = 8  # floats in an AVX2 register

Shape = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Candidate(ABC):
    """A network and how to train it. Equal candidates give equal trials."""

    image_size: int
    epochs: int
    batch_size: int
    learning_rate: float

    def probed_images(self, classes: int, validation_images: int) -> int:
        """About how many a trial classifies after training, besides the validation images."""
        return 0

    @property
    def shape(self) -> Shape:
        return self.image_size, self.image_size

    @abstractmethod
    def hyperparameters(self) -> dict[str, float]: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def layers(self) -> list[str]:
        """In words, without the input and the output layer."""

    @abstractmethod
    def multiply_adds(self) -> int:
        """Of classifying one image, without the output layer."""

    @abstractmethod
    def work_per_image(self) -> float:
        """The cost of training on one image, in multiply-adds or their equivalent in time."""


class Space(ABC):
    class Settings(settings.Settings):
        face_scale: float = Field(1.0, ge=0.5, le=3)
        least_face: int = Field(0, ge=0)

    genes: tuple[str, ...]

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = settings or self.Settings()
        # What the dataset's images have detail for, once they have been looked at.
        self.largest_input: Shape = (512, 512)

    def shapes(self) -> list[Shape]:
        """Every input that a candidate may have, smallest first."""
        return [(self.settings.image_size, self.settings.image_size)]

    @abstractmethod
    def decode(self, point: Sequence[float]) -> Candidate:
        """Every point of the unit cube gives a valid candidate."""

    def typical_candidates(self) -> list[Candidate]:
        return [
            self.decode(point) for point in np.random.default_rng(0).random((64, len(self.genes)))
        ]

    def smallest_candidates(self) -> list[Candidate]:
        """If none of these is within a limit of size or latency, no candidate is."""
        return [self.decode([0.0] * len(self.genes))]
