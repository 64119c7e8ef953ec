"""One method, generation by generation. If time cut their effort, the best are trained again."""

import asyncio
import math
import time
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens.records import Trial, TrialState
from swarmlens_search import settings
from swarmlens_search.lab import Lab, Proposal
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.schedule import Schedule, fit_schedule
from swarmlens_search.tracking import rank

SEARCH, FINAL = "search", "final"

_TIE_BREAK = 1e-9  # far less than one image's share of the error
_FINAL_ROUNDS = 3
_LEAST_FINAL_GAIN = 1.25  # in effort; for less, training again is not worth it


class SwarmPlan:
    class Settings(settings.Settings):
        iterations: int = Field(10, ge=0)
        replicates: int = Field(1, ge=1, le=100)
        stop_when_perfect: bool = True

    def __init__(
        self, method: type[Method], for_method: Any, own: Any, points: int | None, seed: int
    ) -> None:
        self._method, self._for_method, self._settings = method, for_method, own
        self._points: int = for_method.agents * (own.iterations + 1) if points is None else points
        self._seed = seed
        self.planned_trials: int = self._points * own.replicates

    async def run(self, lab: Lab) -> None:
        tracked = lab.tracked
        if tracked.schedule is None:
            tracked.schedule = asdict(fit_schedule(lab, self.planned_trials))
            await tracked.save()
        schedule = Schedule(**tracked.schedule)
        cuts = []
        if schedule.effort < 1:
            cuts.append(f"the method's trials had {schedule.effort * 100:.2g}% of their epochs")
        tracked.update(activity="searching", cuts=tuple(cuts))

        trials = await self._swarm(lab, schedule)
        if any(map(_is_cut, trials)):
            whole = sum(not _is_cut(trial) for trial in trials)
            cuts.append(f"{whole} of {self.planned_trials} trials ran to their end")
        if schedule.final_seconds and (finals := await self._finals(lab, trials, schedule)):
            reached = max(t.epochs / t.hyperparameters["epochs"] for t in finals)
            cuts.append(f"the best {len(finals)} were trained again, for up to {reached:.0%}")
        tracked.update(cuts=tuple(cuts))

    async def _swarm(self, lab: Lab, schedule: Schedule) -> list[Trial]:
        rng = np.random.default_rng(self._seed)
        method = self._method(len(lab.space.genes), rng, self._for_method)
        seeds = [(self._seed + offset) % 2**32 for offset in range(self._settings.replicates)]
        until = lab.deadline and lab.deadline - schedule.final_seconds
        began = time.monotonic()
        sample = lab.space.typical_candidates()
        trials: list[Trial] = []
        generation = first_size = 0
        while (done := len(trials) // len(seeds)) < self._points:
            # t / t_max, where the first generation is no move; or the clock, if that is ahead.
            progress = max(0, done - first_size) / (self._points - first_size)
            if until and until > began:
                progress = max(progress, min(1.0, (time.monotonic() - began) / (until - began)))
            asked = await asyncio.to_thread(method.ask, progress)
            points = asked[: self._points - done]
            first_size = first_size or len(points)

            each = fmean(lab.seconds(candidate, schedule.effort) for candidate in sample)
            left = (self.planned_trials - len(trials)) * each / lab.workers + schedule.final_seconds
            lab.tracked.expected_end = min(time.monotonic() + left, lab.deadline or math.inf)

            proposals = [Proposal(p, schedule.effort, seed) for p in points for seed in seeds]
            ended = await lab.evaluate(SEARCH, generation, proposals, until)
            trials += ended
            if len(points) < len(asked) or any(map(_is_cut, ended)) or self._is_perfect(ended):
                break
            errors = np.reshape([_error(trial) for trial in ended], (-1, len(seeds))).mean(axis=1)
            method.tell(np.array([trial.point for trial in ended[:: len(seeds)]]), errors)
            sample = [lab.space.decode(trial.point) for trial in ended]
            generation += 1
        return trials

    async def _finals(self, lab: Lab, trials: list[Trial], schedule: Schedule) -> list[Trial]:
        assert lab.deadline is not None
        best: dict[Any, Trial] = {}
        for trial in sorted(filter(_has_score, trials), key=rank):
            best.setdefault(lab.space.decode(trial.point), trial)
        ranked = list(best)
        finals: list[Trial] = []
        effort = 0.0
        rounds = 1 if self._is_perfect(trials) else _FINAL_ROUNDS
        rounds = min(rounds, math.ceil(len(ranked) / lab.workers))
        for generation in range(rounds):
            some = ranked[generation * lab.workers :][: lab.workers]
            seconds = 0.9 * (lab.deadline - time.monotonic())
            fits = min(
                (seconds - lab.seconds(c, 0)) / max(lab.seconds(c, 1) - lab.seconds(c, 0), 1e-9)
                for c in some
            )
            # All finalists get the effort of the first round, so that their scores compare.
            effort = effort or min(1.0, max(fits, _LEAST_FINAL_GAIN * schedule.effort))
            if fits < effort and not lab.has_begun(FINAL, generation):
                break
            left = (rounds - generation) * max(lab.seconds(c, effort) for c in some)
            lab.tracked.expected_end = min(time.monotonic() + left, lab.deadline)
            lab.tracked.update(
                activity="training the best for longer",
                planned_trials=sum(map(_has_result, trials + finals)) + len(some),
            )
            proposals = [Proposal(best[c].point, effort, best[c].seed) for c in some]
            finals += await lab.evaluate(FINAL, generation, proposals, lab.deadline)
        return list(filter(_has_score, finals))

    def _is_perfect(self, trials: list[Trial]) -> bool:
        return self._settings.stop_when_perfect and any(t.validation_accuracy == 1 for t in trials)


def _has_score(trial: Trial) -> bool:
    return trial.state is TrialState.SUCCEEDED


def _has_result(trial: Trial) -> bool:
    return trial.state is not TrialState.SKIPPED


def _is_cut(trial: Trial) -> bool:
    return trial.shortened or trial.state is TrialState.SKIPPED


def _error(trial: Trial) -> float:
    if trial.validation_accuracy is None or trial.validation_loss is None:
        return math.inf
    return 1 - trial.validation_accuracy + _TIE_BREAK * math.log1p(trial.validation_loss)
