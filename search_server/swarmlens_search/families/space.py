"""What every space and every candidate is."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from swarmlens.api.conversion import from_plain
from swarmlens.api.records import SearchSpec, Trial
from swarmlens_search import settings
from swarmlens_search.families.backbones.catalogue import Backbone
from swarmlens_search.methods.method import Axis, Problem
from swarmlens_search.recipes.recipe import TaskRecipe

LANES = 8  # floats in an AVX2 register

Shape = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Candidate(ABC):
    """A network and how to train it. Equal candidates give equal trials."""

    image_size: int
    epochs: int
    batch_size: int
    learning_rate: float

    # See `Model.runs_singly`.
    runs_singly: ClassVar[bool] = False

    def probed_images(self, classes: int, validation_images: int) -> int:
        """Estimates how many images a trial classifies after training, besides validation's."""
        return 0

    @property
    def shape(self) -> Shape:
        return self.image_size, self.image_size

    @property
    def network_key(self) -> tuple[object, ...]:
        """Candidates with equal keys differ only in how they are trained."""
        return self.shape, *self.layers()

    @property
    def terms(self) -> str:
        """Names the terms of use of any weights that it takes from elsewhere."""
        return ""

    @abstractmethod
    def hyperparameters(self) -> dict[str, float]: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def layers(self) -> list[str]:
        """Describes the layers in words, without the input and the output layer."""

    @abstractmethod
    def multiply_adds(self) -> int:
        """Counts what classifying one image takes, without the output layer."""

    @abstractmethod
    def work_per_image(self) -> float:
        """The cost of training on one image, in multiply-adds or their equivalent in time."""


class Space(ABC):
    """Turns each point of the unit cube into a candidate. It never changes once it is made."""

    class Settings(settings.Settings):
        face_scale: float = Field(1.0, ge=0.5, le=3)
        least_face: int = Field(0, ge=0)

    genes: tuple[str, ...]
    candidate_type: type[Candidate]
    # A larger dataset gives a smaller share to validation by default, and more to training.
    most_images_at_default_share = math.inf
    # See `Trial.ranked_by_loss`.
    ranks_by_loss = False

    def __init__(self, settings: Any = None, largest_input: Shape = (512, 512)) -> None:
        """`largest_input` is what the dataset's images have detail for."""
        self.settings: Any = settings or self.Settings()
        self.largest_input = largest_input

    def with_settings(self, **changes: Any) -> Self:
        return type(self)(self.settings.model_copy(update=changes), self.largest_input)

    @property
    def recipe(self) -> TaskRecipe:
        return TaskRecipe()

    def backbones(self) -> list[Backbone]:
        """These are fetched before its first trial."""
        return []

    def checked(self, spec: SearchSpec) -> SearchSpec:
        """The request as it will be stored. Raises if this space cannot serve it."""
        return spec

    def fixed_settings(self, candidate: Any) -> dict[str, str]:
        """The settings that leave this network alone, or none if it cannot be fine-tuned."""
        return {}

    def candidate_of(self, trial: Trial) -> Any:
        """The stored candidate, since a later space may decode the trial's point otherwise."""
        if not trial.candidate:  # store format 1 kept only the point
            return self.decode(trial.point)
        return from_plain(self.candidate_type, json.loads(trial.candidate))

    def shapes(self) -> list[Shape]:
        """Every input that a candidate may have, smallest first."""
        return [(self.settings.image_size, self.settings.image_size)]

    @abstractmethod
    def decode(self, point: Sequence[float]) -> Candidate:
        """Every point of the unit cube gives a valid candidate."""

    def axes(self) -> tuple[Axis, ...]:
        """Tells methods which genes are whole numbers or categories."""
        return (Axis(),) * len(self.genes)

    def problem(self, trials: int) -> Problem:
        return Problem(self.axes(), trials, self.decode)

    def typical_candidates(self) -> list[Candidate]:
        points = np.random.default_rng(0).random((64, len(self.genes)))
        return [self.decode(point) for point in points.tolist()]

    def smallest_candidates(self) -> list[Candidate]:
        """If none of these is within a limit of size or latency, no candidate is."""
        return [self.decode([0.0] * len(self.genes))]
