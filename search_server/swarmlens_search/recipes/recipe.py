"""A recipe adds knowledge of one task to the training of a family that accepts recipes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.records import Visibility
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes, Examples

# Given a count, it makes that many training images, with the classes equally likely.
Synthesiser = Callable[[int], tuple[Pixels, Classes]]


class TaskRecipe:
    """This base class is the recipe that adds nothing."""

    # The locator that its images need, if they need a certain one.
    locator = ""
    visibility: Visibility | None = None

    def check_labels(self, of_model: Sequence[str], of_images: Sequence[str]) -> None:
        """Raises if the recipe cannot work with these labels."""

    def synthesiser(
        self, images: Pixels, marks: NDArray[np.float32], train: Examples, rng: np.random.Generator
    ) -> Synthesiser | None:
        return None

    def work_per_image(self, pixels: int) -> float:
        """What synthesising one image costs, as multiply-adds that would take as long."""
        return 0

    def sure_thresholds(self, probabilities: NDArray[np.floating], classes: Classes) -> list[float]:
        """They replace the usual thresholds, unless the list is empty."""
        return []
