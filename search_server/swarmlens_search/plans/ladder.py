"""Cheap short trials from scratch, the best of them for longer, then one network on every core."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from swarmlens.api.records import Trial
from swarmlens_search import settings
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.compact.space import Compact, CompactSpace
from swarmlens_search.families.space import Candidate
from swarmlens_search.plans.final import run_final
from swarmlens_search.plans.ladder_budget import (
    DEFAULT_TRIALS,
    PROMOTION,
    Budget,
    fit_budget,
    is_clearly_better,
    sized_for,
)
from swarmlens_search.plans.plan import Context, Rival
from swarmlens_search.store.ranking import ranked

SHORT, PROMOTED = "scout", "promoted"

_START = Compact(48, 1, 32, learning_rate=0.05, width=32, depth=1, decay=2, augmentation=0.6)
# What short trials try on the best so far, most promising first. Each value is a factor.
_MOVES: tuple[dict[str, float], ...] = (
    {"depth": 2},
    {"learning_rate": 0.5},
    {"augmentation": 1.5},
    {"learning_rate": 2},
    {"decay": 3},
    {"augmentation": 0.4},
    {"decay": 0.3},
    {"depth": 0},
)
_SHORT_TRIALS_AT_ONCE = 4
_LEAST_SIZE = 28  # smaller inputs are tried only to meet a limit
_MOST_THREADS, UNTIMED_THREADS = 8, 2
_LEAST_IMAGES_PER_THREAD = 16_000
ALL_EPOCHS = 1e18  # This is more work than any training takes.
# A short trial that sees each image less often cannot judge the recipe, or its augmentation.
_LEAST_EPOCHS_FOR_MOVES, _LEAST_EPOCHS_FOR_VARIETY = 2, 4
# The final is given more images than should fit, and its schedule is hurried. Before any trial,
# the machine's speed is known less well.
_HEADROOM, _HEADROOM_UNTRIED = 1.4, 2.0
_PROOF_OF_PERFECTION = 1000  # validation images, as `Forecast.effective_validation` counts them
_WORK_AFTER_PERFECTION = 12  # times that of the trial that made no mistake


class Ladder(Rival):
    class Settings(settings.Settings):
        stop_when_perfect: bool = True

    def __init__(self, space: CompactSpace, own: Any, seed: int, trials: int | None) -> None:
        self._space, self._trials = space, trials
        super().__init__(self._space, own, seed, DEFAULT_TRIALS if trials is None else trials)

    def ordinary_candidate(self) -> Candidate:
        return self._nearest(_START)

    def possible_winners(self) -> list[Candidate]:
        return []  # the final holds back the time for its own scoring

    async def run(self, context: Context) -> Trial | None:
        tracked, forecast = context.tracked, context.forecast
        budget = await tracked.schedule(Budget, lambda: self._fit_budget(context))
        exploring = forecast.costs.seconds_for(budget.short_work) / forecast.workers
        exploring *= budget.short_trials + PROMOTION * budget.promoted
        later = forecast.seconds_left() or forecast.costs.seconds_for(budget.final_work) / 2
        tracked.update(
            activity="scouting",
            planned_trials=budget.short_trials + budget.promoted + 1,
            estimated_seconds=forecast.seconds_left() or exploring + later,
        )
        # This only guards against a machine that has slowed since it was measured.
        until = forecast.deadline and time.monotonic() + 0.5 * (forecast.seconds_left() or 0)
        allowance = Allowance(until, later, may_overstay=False)

        trials = await self._try_briefly(context, budget, allowance)
        if budget.promoted and trials and not self._is_perfect(trials):
            tracked.update(activity="training the best for longer")
            trials = await self._promote(context, budget, trials, allowance) or trials
        best = trials[0] if trials else None
        if (
            best
            and self._is_perfect(trials)
            and forecast.effective_validation >= _PROOF_OF_PERFECTION
        ):
            return best
        final = await self.train_final(context, budget.final_work, best)
        if not final:
            tracked.update(cuts=("the final network gave no result, so a short trial has won",))
        if not (final and best):
            return final or best or tracked.search.best
        # The final has had far more training, so it loses only to more than luck.
        is_beaten = is_clearly_better(best.score, final.score, forecast.effective_validation)
        return best if is_beaten else final

    async def proposal_for(self, context: Context, work: float) -> Proposal | None:
        sized = sized_for(
            work, self._starts(context)[0], self._space, context.forecast.train_images
        )
        candidate = await self._within_limits(context, sized)
        if candidate is None:
            return None
        return self._proposal(context, candidate, work / candidate.work_per_image())

    def _fit_budget(self, context: Context) -> Budget:
        forecast = context.forecast
        budget = fit_budget(forecast, self._trials, forecast.costs.overhead(self._nearest(_START)))
        if self._trials or not (forecast.deadline and budget.short_trials):
            return budget
        starts, images = self._equalised(context, self._starts(context), budget.short_work)
        if images >= _LEAST_EPOCHS_FOR_MOVES * forecast.train_images:
            return budget
        # With so much data for the time, the final gains more from it than further trials would.
        promoted = budget.promoted if len(starts) > 1 else 0
        return replace(
            budget, short_trials=min(budget.short_trials, len(starts) + 1), promoted=promoted
        )

    def _starts(self, context: Context) -> list[Compact]:
        return [replace(self._nearest(_START), image_size=size) for size in self._sizes(context)]

    async def _try_briefly(
        self, context: Context, budget: Budget, allowance: Allowance
    ) -> list[Trial]:
        """Tries each input size, and then one change at a time to the best. Returns them ranked."""
        if not budget.short_trials:
            return []
        forecast, starts, moves = context.forecast, self._starts(context), self._moves()
        if len(starts) == 1:  # A lone trial would leave every other worker waiting.
            starts.append(_moved(starts[0], next(moves)))
        starts, images = self._equalised(context, starts[: budget.short_trials], budget.short_work)
        trials = await self._evaluate(context, SHORT, 0, starts, images, allowance)
        if images < _LEAST_EPOCHS_FOR_VARIETY * forecast.train_images:
            moves = (move for move in moves if "augmentation" not in move)
        at_once = max(_SHORT_TRIALS_AT_ONCE, forecast.workers if forecast.deadline else 0)
        for generation, done in enumerate(range(len(starts), budget.short_trials, at_once), 1):
            if not ranked(trials) or self._is_perfect(ranked(trials)):
                break
            best = self._space.candidate_of(ranked(trials)[0])
            some = islice(moves, min(at_once, budget.short_trials - done))
            moved = [_moved(best, move) for move in some]
            trials += await self._evaluate(context, SHORT, generation, moved, images, allowance)
        return ranked(trials)

    async def _promote(
        self, context: Context, budget: Budget, short_trials: Sequence[Trial], allowance: Allowance
    ) -> list[Trial]:
        best, *others = map(self._space.candidate_of, short_trials)
        # A short trial flatters small inputs and lucky moves, so it is checked against both.
        unmoved = replace(self._nearest(_START), image_size=best.image_size)
        larger = [replace(best, image_size=s) for s in self._space.sizes() if s > best.image_size]
        alike = (
            replace(one, width=best.width, batch_size=best.batch_size)
            for one in (best, unmoved, *larger[:1], *others)
        )
        chosen = list(dict.fromkeys(alike))[: budget.promoted]
        candidates, images = self._equalised(context, chosen, PROMOTION * budget.short_work)
        promoted = ranked(await self._evaluate(context, PROMOTED, 0, candidates, images, allowance))
        # One that the clock cut short knows less than the short trials did. The next best cannot
        # stand in for it, as only the best of a stage is sure to keep its weights.
        return promoted if promoted and promoted[0].epochs >= short_trials[0].epochs else []

    async def train_final(
        self, context: Context, untimed_work: float = ALL_EPOCHS, best: Trial | None = None
    ) -> Trial | None:
        """Trains one network like `best` on every core, for the time that is left."""
        forecast = context.forecast
        threads = (
            min(forecast.most_threads, _MOST_THREADS) if forecast.deadline else UNTIMED_THREADS
        )
        like = self._starts(context)[0]
        # Each thread makes the batch larger, and so leaves a small dataset fewer steps.
        threads = min(
            threads, max(2, like.epochs * forecast.train_images // _LEAST_IMAGES_PER_THREAD)
        )
        most = math.inf if forecast.deadline else untimed_work
        if best:
            like = replace(self._space.candidate_of(best), transforms=best.tolerates)
            spent = best.epochs * forecast.train_images * like.work_per_image()
            if self._is_perfect([best]):
                most = min(most, _WORK_AFTER_PERFECTION * spent)
        sized = like
        for _ in range(2):  # scoring a network takes its time from training, by its size
            left = forecast.seconds_left() or math.inf
            seconds = max(
                left / 4, left - forecast.costs.overhead(sized) - forecast.costs.testing(sized)
            )
            work = max(1, min(most, seconds * threads * forecast.costs.work_per_second))
            sized = sized_for(work, like, self._space, forecast.train_images, threads)
        if (candidate := await self._within_limits(context, sized)) is None:
            return None
        context.tracked.update(
            activity="training the final network", planned_trials=context.tracked.search.trials + 1
        )
        images = work / candidate.work_per_image()
        if forecast.deadline:
            images *= _HEADROOM if best else _HEADROOM_UNTRIED
        until = forecast.deadline and forecast.deadline - forecast.costs.testing(candidate)
        proposal = self._proposal(context, candidate, images)._replace(threads=threads)
        return await run_final(context, proposal, until)

    async def _evaluate(
        self,
        context: Context,
        stage: str,
        generation: int,
        candidates: Sequence[Compact],
        images: float,
        allowance: Allowance,
    ) -> list[Trial]:
        fitting = await asyncio.gather(*(self._within_limits(context, one) for one in candidates))
        if not any(fitting) and not generation:
            fitting = [self._space.decode([0] * len(self._space.genes))]
        proposals = [self._proposal(context, one, images) for one in dict.fromkeys(fitting) if one]
        return await context.evaluator.evaluate(stage, generation, proposals, allowance)

    async def _within_limits(self, context: Context, candidate: Compact) -> Compact | None:
        """Makes the network narrower, then shallower, then smaller in input, until it fits."""
        while (excess := await context.limits.excess(candidate := self._nearest(candidate))) > 1:
            # Size and latency grow with about the square of the width.
            narrower = [width for width in self._space.widths() if width < candidate.width]
            enough = [width for width in narrower if width <= candidate.width / math.sqrt(excess)]
            if narrower:
                candidate = replace(candidate, width=max(enough, default=narrower[0]))
            elif candidate.depth > self._space.settings.depth.low:
                candidate = replace(candidate, depth=candidate.depth - 1)
            elif smaller := [size for size in self._space.sizes() if size < candidate.image_size]:
                candidate = replace(candidate, image_size=smaller[-1])
            else:
                return None
        return candidate

    def _equalised(
        self, context: Context, candidates: Sequence[Compact], work: float
    ) -> tuple[list[Compact], float]:
        """Gives all one width, batch size and number of images, so that their scores compare."""
        sized = (
            sized_for(work, one, self._space, context.forecast.train_images) for one in candidates
        )
        least = min(sized, key=lambda one: one.width)
        alike = [replace(one, width=least.width, batch_size=least.batch_size) for one in candidates]
        return alike, work / fmean(self._nearest(one).work_per_image() for one in alike)

    def _sizes(self, context: Context) -> list[int]:
        """The likeliest to win first."""
        sizes = self._space.sizes()
        if not context.limits.are_tight:
            sizes = [size for size in sizes if size >= _LEAST_SIZE] or sizes[-1:]
        return sorted(sizes, key=lambda size: abs(math.log(size / (_START.image_size + 8))))

    def _moves(self) -> Iterator[dict[str, float]]:
        yield from _MOVES
        rng = np.random.default_rng(self.seed)
        while True:
            genes = rng.permutation(["depth", "learning_rate", "decay", "augmentation"])[:2]
            yield {str(gene): math.exp(rng.normal(0, 0.6)) for gene in genes}

    def _proposal(self, context: Context, candidate: Compact, images: float) -> Proposal:
        effort = min(1.0, images / (candidate.epochs * context.forecast.train_images))
        return Proposal(self._space.encode(candidate.hyperparameters()), effort, self.seed)

    def _nearest(self, candidate: Compact) -> Compact:
        return self._space.decode(self._space.encode(candidate.hyperparameters()))

    def _is_perfect(self, best_first: Sequence[Trial]) -> bool:
        return bool(self.settings.stop_when_perfect and best_first[0].score == 1)


def _moved(candidate: Compact, move: dict[str, float]) -> Compact:
    return replace(candidate, **{gene: getattr(candidate, gene) * by for gene, by in move.items()})
