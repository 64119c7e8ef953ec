"""A recipe adds knowledge of one task to the training of a family that accepts recipes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.records import Visibility
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes, Examples

# These are the probabilities of the classes that a network should learn to give.
Targets = NDArray[np.float32]


class Photos(NamedTuple):
    """A recipe makes its pictures from these. The rows of `train` index the images and marks."""

    images: Pixels
    marks: NDArray[np.float32]
    train: Examples
    # This is the file of the detector that found the faces, if the images are faces.
    detector: bytes


class Synthesiser(ABC):
    """Makes ever new training pictures, with the classes equally likely."""

    @abstractmethod
    def new(self) -> tuple[Pixels, Targets | None]:
        """Without targets, only a teacher can say what the picture shows."""

    def new_for_teacher(self) -> tuple[Pixels, Targets | None]:
        """A teacher can also label pictures that no rule could, and it passes most on there."""
        return self.new()

    def false_finds(self, count: int, face_scale: float) -> list[Pixels]:
        """Gives about so many crops that the locator would offer by mistake, if it can err."""
        return []

    def varied(self, picture: Pixels) -> Pixels:
        """A picture is used several times, and gets these quick changes anew each time."""
        return picture


class TaskRecipe:
    """This base class is the recipe that adds nothing."""

    # The locator that its images need, if they need a certain one.
    locator = ""
    visibility: Visibility | None = None

    def check_labels(self, of_model: Sequence[str], of_images: Sequence[str]) -> None:
        """Raises if the recipe cannot work with these labels."""

    def synthesiser(self, photos: Photos, rng: np.random.Generator) -> Synthesiser | None:
        return None

    def work_per_image(self, pixels: int) -> float:
        """What synthesising one image costs, as multiply-adds that would take as long."""
        return 0

    def sure_thresholds(self, probabilities: NDArray[np.floating], classes: Classes) -> list[float]:
        """They replace the usual thresholds, unless the list is empty."""
        return []
