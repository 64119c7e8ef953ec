"""The default: cheap scouts, the best of them for longer, then one network on every core."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from swarmlens.records import Trial
from swarmlens_search import settings
from swarmlens_search.plans.ladder_budget import (
    DEFAULT_TRIALS,
    PROMOTION,
    Budget,
    fit_budget,
    is_clearly_better,
    sized_for,
)
from swarmlens_search.plans.plan import Plan
from swarmlens_search.plans.stages import FINAL
from swarmlens_search.spaces.compact import Compact, CompactSpace
from swarmlens_search.spaces.space import Candidate
from swarmlens_search.state.ranking import ranked
from swarmlens_search.trials.lab import Lab, Proposal

SCOUT, PROMOTED = "scout", "promoted"

_START = Compact(48, 1, 32, learning_rate=0.05, width=32, depth=1, decay=2, augmentation=0.6)
# What scouts try on the best so far, most promising first. Each value is a factor.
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
_SCOUTS_AT_ONCE = 4
_LEAST_SIZE = 28  # smaller inputs are tried only to meet a limit
_MOST_THREADS, _UNTIMED_THREADS = 8, 2
_LEAST_IMAGES_PER_THREAD = 16_000
# A scout that sees each image less often cannot judge the recipe, or its augmentation.
_LEAST_EPOCHS_FOR_MOVES, _LEAST_EPOCHS_FOR_VARIETY = 2, 4
# The final is given more images than should fit, and its schedule is hurried. Before any scout,
# the machine's speed is known less well.
_HEADROOM, _HEADROOM_UNSCOUTED = 1.4, 2.0
_PROOF_OF_PERFECTION = 1000  # validation images, as `Lab.effective_validation` counts them
_WORK_AFTER_PERFECTION = 12  # times that of the trial that made no mistake


class Ladder(Plan):
    class Settings(settings.Settings):
        stop_when_perfect: bool = True

    def __init__(self, for_space: Any, own: Any, seed: int, trials: int | None) -> None:
        self._space, self._trials = CompactSpace(for_space), trials
        super().__init__(self._space, own, seed, DEFAULT_TRIALS if trials is None else trials)

    def ordinary_candidate(self) -> Candidate:
        return self._nearest(_START)

    def possible_winners(self) -> list[Candidate]:
        return []  # the final holds back the time for its own scoring

    async def run(self, lab: Lab) -> Trial | None:
        tracked = lab.tracked
        budget = await tracked.schedule(Budget, lambda: self._fit_budget(lab))
        exploring = lab.costs.seconds_for(budget.scout_work) / lab.workers
        exploring *= budget.scouts + PROMOTION * budget.promoted
        lab.overstay_seconds = 0
        lab.later_seconds = lab.seconds_left() or lab.costs.seconds_for(budget.final_work) / 2
        tracked.update(
            activity="scouting",
            planned_trials=budget.scouts + budget.promoted + 1,
            estimated_seconds=lab.seconds_left() or exploring + lab.later_seconds,
        )
        # Only a guard, against a machine that has slowed since it was measured.
        until = lab.deadline and time.monotonic() + 0.5 * (lab.seconds_left() or 0)

        trials = await self._scout(lab, budget, until)
        if budget.promoted and trials and not self._is_perfect(trials):
            tracked.update(activity="training the best for longer")
            trials = await self._promote(lab, budget, trials, until) or trials
        best = trials[0] if trials else None
        if best and self._is_perfect(trials) and lab.effective_validation >= _PROOF_OF_PERFECTION:
            return best
        final = await self._finish(lab, budget, best)
        if not final:
            tracked.update(cuts=("the final network gave no result, so a short trial has won",))
        if not (final and best):
            return final or best or tracked.search.best
        # The final has had far more training, so it loses only to more than luck.
        is_beaten = is_clearly_better(best.score, final.score, lab.effective_validation)
        return best if is_beaten else final

    def _fit_budget(self, lab: Lab) -> Budget:
        budget = fit_budget(lab, self._trials, lab.costs.overhead(self._nearest(_START)))
        if self._trials or not (lab.deadline and budget.scouts):
            return budget
        starts, images = self._equalised(lab, self._starts(lab), budget.scout_work)
        if images >= _LEAST_EPOCHS_FOR_MOVES * lab.train_images:
            return budget
        # With so much data for the time, the final gains more from it than further trials would.
        promoted = budget.promoted if len(starts) > 1 else 0
        return replace(budget, scouts=min(budget.scouts, len(starts) + 1), promoted=promoted)

    def _starts(self, lab: Lab) -> list[Compact]:
        return [replace(self._nearest(_START), image_size=size) for size in self._sizes(lab)]

    async def _scout(self, lab: Lab, budget: Budget, until: float | None) -> list[Trial]:
        """Each input size, and then one change at a time to the best. Returns them ranked."""
        if not budget.scouts:
            return []
        starts, moves = self._starts(lab), self._moves()
        if len(starts) == 1:  # or every other worker would wait for it
            starts.append(_moved(starts[0], next(moves)))
        starts, images = self._equalised(lab, starts[: budget.scouts], budget.scout_work)
        trials = await self._evaluate(lab, SCOUT, 0, starts, images, until)
        if images < _LEAST_EPOCHS_FOR_VARIETY * lab.train_images:
            moves = (move for move in moves if "augmentation" not in move)
        at_once = max(_SCOUTS_AT_ONCE, lab.workers if lab.deadline else 0)
        for generation, done in enumerate(range(len(starts), budget.scouts, at_once), 1):
            if not ranked(trials) or self._is_perfect(ranked(trials)):
                break
            best = self._candidate(ranked(trials)[0])
            some = islice(moves, min(at_once, budget.scouts - done))
            moved = [_moved(best, move) for move in some]
            trials += await self._evaluate(lab, SCOUT, generation, moved, images, until)
        return ranked(trials)

    async def _promote(
        self, lab: Lab, budget: Budget, scouts: Sequence[Trial], until: float | None
    ) -> list[Trial]:
        best, *others = map(self._candidate, scouts)
        # A short trial flatters small inputs and lucky moves, so it is checked against both.
        unmoved = replace(self._nearest(_START), image_size=best.image_size)
        larger = [replace(best, image_size=s) for s in self._space.sizes() if s > best.image_size]
        alike = (
            replace(one, width=best.width, batch_size=best.batch_size)
            for one in (best, unmoved, *larger[:1], *others)
        )
        chosen = list(dict.fromkeys(alike))[: budget.promoted]
        candidates, images = self._equalised(lab, chosen, PROMOTION * budget.scout_work)
        promoted = ranked(await self._evaluate(lab, PROMOTED, 0, candidates, images, until))
        # One that the clock cut short knows less than the scouts did. Nor can the next best stand
        # in for it, as only the best of a stage is sure to keep its weights.
        return promoted if promoted and promoted[0].epochs >= scouts[0].epochs else []

    async def _finish(self, lab: Lab, budget: Budget, best: Trial | None) -> Trial | None:
        threads = min(lab.most_threads, _MOST_THREADS) if lab.deadline else _UNTIMED_THREADS
        like = self._starts(lab)[0]
        # Each thread makes the batch larger, and so leaves a small dataset fewer steps.
        threads = min(threads, max(2, like.epochs * lab.train_images // _LEAST_IMAGES_PER_THREAD))
        most = math.inf if lab.deadline else budget.final_work
        if best:
            like = replace(self._candidate(best), changes=best.tolerates)
            spent = best.epochs * lab.train_images * like.work_per_image()
            if self._is_perfect([best]):
                most = min(most, _WORK_AFTER_PERFECTION * spent)
        sized = like
        for _ in range(2):  # scoring a network takes its time from training, by its size
            left = lab.seconds_left() or math.inf
            seconds = max(left / 4, left - lab.costs.overhead(sized) - lab.costs.testing(sized))
            work = max(1, min(most, seconds * threads * lab.costs.work_per_second))
            sized = sized_for(work, like, self._space, lab.train_images, threads)
        if (candidate := await self._within_limits(lab, sized)) is None:
            return None
        lab.later_seconds = 0
        lab.tracked.update(
            activity="training the final network", planned_trials=lab.tracked.search.trials + 1
        )
        images = work / candidate.work_per_image()
        if lab.deadline:
            images *= _HEADROOM if best else _HEADROOM_UNSCOUTED
        until = lab.deadline and lab.deadline - lab.costs.testing(candidate)
        proposal = self._proposal(lab, candidate, images)._replace(threads=threads)
        # An interrupted final was sized for more time than is left now.
        generation = 0
        while lab.deadline and await lab.abandon(FINAL, generation):
            generation += 1
        return next(iter(ranked(await lab.evaluate(FINAL, generation, [proposal], until))), None)

    async def _evaluate(
        self,
        lab: Lab,
        stage: str,
        generation: int,
        candidates: Sequence[Compact],
        images: float,
        until: float | None,
    ) -> list[Trial]:
        fitting = await asyncio.gather(*(self._within_limits(lab, one) for one in candidates))
        if not any(fitting) and not generation:
            fitting = [self._space.decode([0] * len(self._space.genes))]
        proposals = [self._proposal(lab, one, images) for one in dict.fromkeys(fitting) if one]
        return await lab.evaluate(stage, generation, proposals, until)

    async def _within_limits(self, lab: Lab, candidate: Compact) -> Compact | None:
        """Narrower, then shallower, then with a smaller input, until it fits."""
        while (excess := await lab.limits.excess(candidate := self._nearest(candidate))) > 1:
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
        self, lab: Lab, candidates: Sequence[Compact], work: float
    ) -> tuple[list[Compact], float]:
        """One width, batch size and number of images for all, so that their scores compare."""
        sized = (sized_for(work, one, self._space, lab.train_images) for one in candidates)
        least = min(sized, key=lambda one: one.width)
        alike = [replace(one, width=least.width, batch_size=least.batch_size) for one in candidates]
        return alike, work / fmean(self._nearest(one).work_per_image() for one in alike)

    def _sizes(self, lab: Lab) -> list[int]:
        """The likeliest to win first."""
        sizes = self._space.sizes()
        if not lab.limits.are_set:
            sizes = [size for size in sizes if size >= _LEAST_SIZE] or sizes[-1:]
        return sorted(sizes, key=lambda size: abs(math.log(size / (_START.image_size + 8))))

    def _moves(self) -> Iterator[dict[str, float]]:
        yield from _MOVES
        rng = np.random.default_rng(self.seed)
        while True:
            genes = rng.permutation(["depth", "learning_rate", "decay", "augmentation"])[:2]
            yield {str(gene): math.exp(rng.normal(0, 0.6)) for gene in genes}

    def _proposal(self, lab: Lab, candidate: Compact, images: float) -> Proposal:
        effort = min(1.0, images / (candidate.epochs * lab.train_images))
        return Proposal(self._space.encode(candidate.hyperparameters()), effort, self.seed)

    def _nearest(self, candidate: Compact) -> Compact:
        return self._space.decode(self._space.encode(candidate.hyperparameters()))

    def _candidate(self, trial: Trial) -> Compact:
        return self._space.decode(trial.point)

    def _is_perfect(self, best_first: Sequence[Trial]) -> bool:
        return bool(self.settings.stop_when_perfect and best_first[0].score == 1)


def _moved(candidate: Compact, move: dict[str, float]) -> Compact:
    return replace(candidate, **{gene: getattr(candidate, gene) * by for gene, by in move.items()})
