"""The recipe for face masks, which turns a dataset's faces into those that a camera will see."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.records import FACES, Visibility
from swarmlens.errors import InvalidInputError
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.recipes.masks.synthesis import BARE, LABELS, FaceSynthesiser
from swarmlens_search.recipes.recipe import Photos, Synthesiser, TaskRecipe

# These were fitted to timings at 32, 64 and 112 pixels, with each drawing used three times.
_WORK_PER_PIXEL, _WORK_PER_FACE = 3400, 2.7e7
# What matters at a door is how many wrong or missing masks get a green light. The floor
# was chosen on maskedface and on pictures of vehicles and animals, which nothing trains on.
_FALSE_SHARE, _LEAST_FOR_A_LIGHT, _WITH_A_CLASS_ABSENT = 0.02, 0.8, 0.95


class MaskRecipe(TaskRecipe):
    locator = FACES
    # The detector gives 0.8 to 19 of 20 training faces whose nose or mouth shows, and seldom to a
    # thing. A good mask hides too much to be held to that.
    visibility = Visibility(
        least_side=20, least_brightness=30, least_eye_gap=0.15, least_detector_scores=(0.8, 0, 0.8)
    )

    def check_labels(self, of_model: Sequence[str], of_images: Sequence[str]) -> None:
        if tuple(of_model) != LABELS:
            raise InvalidInputError(
                f"drawing masks needs the labels {', '.join(LABELS)}, and the data has "
                f"{', '.join(of_model)}: rename them with --label OLD=NEW"
            )
        if BARE not in of_images:
            raise InvalidInputError(
                f"without {BARE} frames, nothing would check that a bare face stays red: add some"
            )

    def synthesiser(self, photos: Photos, rng: np.random.Generator) -> Synthesiser:
        return FaceSynthesiser(photos, rng)

    def work_per_image(self, pixels: int) -> float:
        return _WORK_PER_FACE + pixels * _WORK_PER_PIXEL

    def sure_thresholds(self, probabilities: NDArray[np.floating], classes: Classes) -> list[float]:
        """Finds a confidence for each label that few images of the other classes reach for it."""
        if len(set(classes)) < len(LABELS):  # the absent class may reach any confidence
            return [_WITH_A_CLASS_ABSENT] * len(LABELS)
        others = (probabilities[classes != label, label] for label in range(len(LABELS)))
        return [max(_LEAST_FOR_A_LIGHT, float(np.quantile(p, 1 - _FALSE_SHARE))) for p in others]
