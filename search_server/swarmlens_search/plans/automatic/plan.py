"""Searches frozen networks first, and then lets networks that must be trained challenge them."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError
from swarmlens_search import settings
from swarmlens_search.families.pretrained.space import BODIES, PretrainedSpace
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.automatic import by_folds, by_validation
from swarmlens_search.plans.automatic.contenders import Contender, folds_of
from swarmlens_search.plans.automatic.frozen import search_frozen
from swarmlens_search.plans.automatic.slower import ADVICE, advice_on_limits
from swarmlens_search.plans.plan import Context, Plan, Rival
from swarmlens_search.recipes.presets import DEFAULT_SECONDS

AUTO, DEFAULT_POINTS = "auto", 110
RIVALS = ("compact", "fine-tuned")

# With little data, a training gets this many seconds, and more only if the user gives more time.
_SECONDS_OF_A_TRAINING, _SECONDS_OF_A_TRAINING_WITHOUT_RIVAL = 6.0, 15.0
_SHARE_OF_MORE_TIME = 0.12
_SECONDS_FOR_FINE_TUNING = 20
# With less time than this left, starting TensorFlow and training cannot pay.
_LEAST_SECONDS_FOR_A_CHALLENGE = 20
# Nothing is left to gain once a rival could not show a lead of more than this many images.
_FEWEST_MISTAKES = 2
# Fine-tuning pays when the frozen networks have learnt from at most this share of the images.
_MOST_SHARE_LEARNT = 0.5
_TEACHER = BODIES[4]


def _checked_rivals(text: str) -> str:
    if not set(text.split(",")) <= {*RIVALS, "none"}:
        raise ValueError(f"name some of {', '.join(RIVALS)}, or none")
    return text


class Automatic(Plan):
    class Settings(settings.Settings):
        swarm: str = "guided"
        rivals: Annotated[str, AfterValidator(_checked_rivals)] = ",".join(RIVALS)

    rehearses = False

    def __init__(
        self,
        space: PretrainedSpace,
        own: Any,
        seed: int,
        points: int | None,
        method: type[Method],
        rival_named: Callable[[str, dict[str, str]], Rival],
    ) -> None:
        self._space, self._method, self._rival_named = space, method, rival_named
        super().__init__(space, own, seed, DEFAULT_POINTS if points is None else points)

    async def run(self, context: Context) -> Trial | None:
        search, outcome = context.search, context.search.outcome
        names = [name for name in RIVALS if name in self.settings.rivals.split(",")]
        points, has_rivals = self.planned_trials, bool(names and search.deadline)
        frozen = await search_frozen(
            context, self._space, self._method, points, self.seed, has_rivals=has_rivals
        )
        if search.fetcher.failure:
            lacking = (
                "a weaker pretrained network was used" if frozen else "it was trained from scratch"
            )
            outcome.warnings.append(f"{lacking}, because {search.fetcher.failure}")
            names = [name for name in names if name == RIVALS[0]]
        if not (frozen or names):
            raise InvalidInputError(
                search.fetcher.failure
                or "no pretrained network fits the limits: raise "
                "--max-size or --max-latency, or leave out --space"
            )
        if not frozen:
            return await self._choose(context, names[:1], None)
        if earlier := await search.earlier_contest():
            outcome.warnings += [text for text in earlier.warnings if text.startswith(ADVICE)]
            return await self._choose(context, [], frozen)
        if not self._may_be_beaten(context, frozen):
            names = []
        advice = asyncio.create_task(
            advice_on_limits(context, self._space, frozen) if has_rivals else asyncio.sleep(0, "")
        )
        try:
            winner = await self._choose(context, names, frozen)
            if winner == frozen.trial and (text := await advice):
                outcome.warnings.append(text)
        finally:
            advice.cancel()
            await asyncio.gather(advice, return_exceptions=True)
        return winner

    def _may_be_beaten(self, context: Context, frozen: Contender) -> bool:
        """Without a time limit, the number of trials is the whole budget."""
        left = (context.forecast.seconds_left() or 0) - frozen.closing_seconds
        judged = frozen.held_out.any(axis=1).sum()
        mistakes = round((1 - frozen.trial.score) * judged)
        has_room = mistakes >= _FEWEST_MISTAKES or frozen.trial.effort < 1
        return bool(left >= _LEAST_SECONDS_FOR_A_CHALLENGE and has_room)

    async def _choose(
        self, context: Context, names: Sequence[str], frozen: Contender | None
    ) -> Trial | None:
        choose = self._choose_by_validation if context.data.folds is None else self._choose_by_folds
        try:
            return await choose(context, names, frozen)
        except TimeoutError:  # A rival could not even get ready.
            return await choose(context, [], frozen)

    async def _choose_by_validation(
        self, context: Context, names: Sequence[str], frozen: Contender | None
    ) -> Trial | None:
        outcome = context.search.outcome
        scratch, tuning = (self._rival_named(n, {}) if n in names else None for n in RIVALS)
        has_more_time = (context.tracked.search.spec.time_limit_seconds or 0) > DEFAULT_SECONDS
        if frozen and frozen.trial.effort > _MOST_SHARE_LEARNT and not has_more_time:
            tuning = None
        if tuning and not await context.search.fetcher.has(tuning.space.backbones()):
            tuning = None
        winner = await by_validation.contest(context, scratch, tuning, frozen)
        if frozen and winner == frozen.trial:
            outcome.held_out = frozen.held_out
        return winner

    async def _choose_by_folds(
        self, context: Context, names: Sequence[str], frozen: Contender | None
    ) -> Trial | None:
        search, contenders = context.search, [frozen] if frozen else []
        more = max(0, (context.tracked.search.spec.time_limit_seconds or 0) - DEFAULT_SECONDS)
        seconds = _SECONDS_OF_A_TRAINING if frozen else _SECONDS_OF_A_TRAINING_WITHOUT_RIVAL
        seconds += _SHARE_OF_MORE_TIME * more
        # If the limits shut out every frozen network, one can still teach a smaller network.
        own = {} if frozen or search.fetcher.failure else {"teacher": _TEACHER}
        for name in names[: 1 + (seconds >= _SECONDS_FOR_FINE_TUNING)]:
            rival = self._rival_named(name, own)
            if not await search.fetcher.has(rival.space.backbones()):
                rival = self._rival_named(RIVALS[0], {})
                if own:
                    failure = search.fetcher.failure
                    search.outcome.warnings.append(f"it had no teacher, because {failure}")
            holder = by_folds.chosen(contenders, context.data.train) if contenders else None
            its = await search.context_for(rival, frozen.closing_seconds if frozen else 0)
            contenders += filter(None, [await by_folds.challenge(its, rival, seconds, holder)])
        if not contenders:
            return None
        winner, outcome = by_folds.chosen(contenders, context.data.train), search.outcome
        outcome.held_out = winner.held_out
        outcome.scored = by_folds.honest_logits(context, contenders)
        outcome.folds = len((folds_of if winner is frozen else by_folds.quarters_of)(context))
        outcome.weights = winner.weights
        context.tracked.update(cuts=winner.cuts)
        return winner.trial
