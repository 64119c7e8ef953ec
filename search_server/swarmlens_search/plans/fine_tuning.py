"""Trains a finished model a little further on new images, and keeps it if that does not help."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from swarmlens.api.records import Model, SearchSpec, Trial, locator_name
from swarmlens.errors import InvalidInputError
from swarmlens_search import settings
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families import space_name
from swarmlens_search.families.compact.space import CompactSpace
from swarmlens_search.families.fine_tuned.space import FineTunedSpace
from swarmlens_search.plans.plan import Context, Plan
from swarmlens_search.store.ranking import ranked

FINE_TUNE = "fine-tune"
BEFORE, AFTER = "before", "after"

# For each space, these are the learning rates that are tried and the settings that they need.
_RATES = {"compact": (1e-4, 3e-4, 1e-3), "fine-tuned": (1e-3,)}
_BOUNDS = {
    "learning_rate": "1e-5..1e-2",
    "batch_size": "32",
    "epochs": "10000",
    "augmentation": "0.4",
    # The model is calibrated, and keeps its thresholds: smoothing would put it under them.
    "label_smoothing": "0",
}


def space_of(model: Model) -> str:
    return model.recipe.settings.get("space", "compact") if model.recipe else "compact"


def tuning_spec(spec: SearchSpec, model: Model) -> SearchSpec:
    """The request, with all that the model fixes written into it."""
    assert model.recipe is not None, "restoring its weights has checked that"
    if spec.method not in ("", FINE_TUNE) or spec.space or spec.preset or spec.trials is not None:
        raise InvalidInputError("fine-tuning takes no --method, --space, --preset or --trials")
    fixes = {key: value for key, value in model.recipe.settings.items() if key != "space"}
    if fixed := sorted(set(spec.settings) & set(fixes) - {"least_face"}):
        raise InvalidInputError(f"the model fixes {fixed[0]}: leave it out")
    if spec.region not in ((), model.crop.region):
        raise InvalidInputError("the model fixes the region: leave out --region")
    if spec.faces and not model.crop.faces:
        raise InvalidInputError("the model was trained on whole images: leave out --faces")
    # A model of format 1 has no `least_face`, but it is never sure of a face below this size.
    least_face = {"least_face": f"{model.visibility.least_side:.0f}"} if model.visibility else {}
    bounds = _BOUNDS if space_of(model) in _RATES else {}
    return replace(
        spec,
        method=FINE_TUNE,
        space=space_of(model),
        locator=locator_name(model.crop),
        region=model.crop.region,
        settings=bounds | least_face | fixes | spec.settings,
    )


class FineTuning(Plan):
    class Settings(settings.Settings):
        images: int = Field(6000, ge=1)

    most_references = 1

    def __init__(self, space: CompactSpace | FineTunedSpace, own: Any, seed: int) -> None:
        self._space, self._rates = space, _RATES[space_name(space)]
        super().__init__(self._space, own, seed, 1 + len(self._rates))

    async def run(self, context: Context) -> Trial | None:
        forecast, allowance = context.forecast, Allowance(context.forecast.deadline)
        like = self._space.decode([0.5] * len(self._space.genes))
        images = max(self.settings.images, 3 * forecast.train_images)
        effort = min(1.0, images / (like.epochs * forecast.train_images))
        values = like.hyperparameters()
        points = [self._space.encode(values | {"learning_rate": rate}) for rate in self._rates]
        rounds = math.ceil(len(points) / forecast.workers)
        context.tracked.update(
            activity="fine-tuning", estimated_seconds=rounds * forecast.seconds(like, effort)
        )
        trials = await context.evaluator.evaluate(
            BEFORE, 0, [Proposal(points[0], 0, self.seed)], allowance
        )
        proposals = [Proposal(point, effort, self.seed) for point in points]
        trials += await context.evaluator.evaluate(AFTER, 0, proposals, allowance)
        return next(iter(ranked(trials)), None)

    def references(self, trials: Sequence[Trial]) -> list[tuple[str, Trial]]:
        best = {trial.stage: trial for trial in reversed(ranked(trials))}
        return [(role, best[role]) for role in (BEFORE, AFTER) if role in best]
