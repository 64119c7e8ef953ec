"""Fine-tunes a large network first, and then lets it teach a small one from scratch."""

import math
import time
from dataclasses import replace
from typing import Any

from pydantic import Field

from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.compact.space import CompactSpace
from swarmlens_search.families.fine_tuned.space import FineTunedSpace
from swarmlens_search.families.pretrained.space import bodies_in
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.with_recipes import RecipeSpace
from swarmlens_search.plans.ladder import ALL_EPOCHS, UNTIMED_THREADS, Ladder
from swarmlens_search.plans.ladder_budget import sized_for
from swarmlens_search.plans.plan import Context
from swarmlens_search.store.ranking import TEACHER, ranked

DISTIL, USUAL_TEACHER = "distil", "dinov2-small@112"

_MOST_SHARE_OF_TIME_FOR_TEACHER = 0.3
# A teacher should keep what it knew of real photos, so it learns gently.
_TEACHER_SETTINGS = {"learning_rate": "0.001", "slowing": "0.7", "augmentation": "0.5"}


class Distilling(Ladder):
    """The pupil is the ladder's final network, without the search before it."""

    class Settings(Ladder.Settings):
        teacher_images: int = Field(6000, ge=32)

    def __init__(self, space: CompactSpace, own: Any, seed: int, trials: int | None) -> None:
        if trials not in (None, 2):
            raise InvalidInputError(f"{DISTIL} has 2 trials: the teacher and its pupil")
        super().__init__(space, own, seed, 2)
        self._teacher_space = _teacher_space(space)

    def ordinary_candidate(self) -> Candidate:
        return replace(super().ordinary_candidate(), teacher="")  # type: ignore[call-arg]

    async def run(self, context: Context) -> Trial | None:
        context.tracked.update(activity="fine-tuning the teacher", planned_trials=2)
        forecast = context.forecast
        epochs = self.settings.teacher_images / forecast.train_images
        space = self._teacher_space.with_settings(epochs=math.ceil(epochs))
        left = forecast.seconds_left()
        until = left and time.monotonic() + _MOST_SHARE_OF_TIME_FOR_TEACHER * left
        proposal = Proposal(
            space.plain_point(), epochs / math.ceil(epochs), self.seed, UNTIMED_THREADS
        )
        pupil = sized_for(
            ALL_EPOCHS,
            self._starts(context)[0],
            self._space,
            forecast.train_images,
            UNTIMED_THREADS,
        )
        later = left or forecast.seconds(self._nearest(pupil), 1, UNTIMED_THREADS)
        allowance = Allowance(until, later, may_overstay=False)
        trials = await context.evaluator.within(space).evaluate(TEACHER, 0, [proposal], allowance)
        if not ranked(trials):
            if trials[0].error:
                raise SwarmlensError(f"the teacher could not be trained: {trials[0].error}")
            return None
        weights = await context.tracked.weights_of(trials[0])
        evaluator = context.evaluator.with_data(teacher=(space.candidate_of(trials[0]), weights))
        return await self.train_final(context._replace(evaluator=evaluator))


def _teacher_space(pupil: CompactSpace) -> FineTunedSpace:
    settings = pupil.settings
    (network, *others), *more = bodies_in(settings.teacher)
    if others or more:
        raise InvalidInputError(f"{DISTIL} fine-tunes one network: name one as its teacher")
    shared = (*RecipeSpace.Settings.model_fields, "label_smoothing")
    own: dict[str, Any] = {key: getattr(settings, key) for key in shared} | _TEACHER_SETTINGS
    own |= {"backbone": network.name, "side": str(network.side)}
    own |= {"input_side": pupil.shapes()[-1][0], "mirror": bool(settings.mirror.low)}
    return FineTunedSpace(FineTunedSpace.Settings(**own))
