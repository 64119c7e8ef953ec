"""A contender is one kind of network at its best, with the evidence that it is chosen on."""

import asyncio
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from swarmlens.api.records import Trial
from swarmlens_search.datasets.examples import Classes, Examples
from swarmlens_search.families.calibration import balanced_mean
from swarmlens_search.families.pretrained.folds import FoldJob, InnerSearch
from swarmlens_search.families.pretrained.space import Pretrained
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Logits
from swarmlens_search.plans.plan import Context
from swarmlens_search.workers import worker

Errors = NDArray[np.float64]

_SECONDS_FOR_A_FOLD_JOB = 120


class Contender(NamedTuple):
    trial: Trial
    # Each row of the dataset has logits from a fit that left it out, or else zeros.
    held_out: Logits
    # It takes this long to export and to score on the test images.
    closing_seconds: float = 0.0
    # If it wins, these replace its trial's weights, and its user is told what was cut.
    weights: bytes = b""
    cuts: tuple[str, ...] = ()


def folds_of(context: Context) -> list[int]:
    assert context.data.folds is not None
    return sorted(set(context.data.folds.tolist()) - {0})


async def cross_validated(
    context: Context, candidate: Pretrained, search: InnerSearch | None = None
) -> Logits:
    pool, folds, shares = context.search.pool, folds_of(context), context.forecast.workers

    async def answers(some: list[int]) -> Logits:
        async with pool.lend(context.tracked.name):
            job = FoldJob(context.data, candidate, tuple(some), search)
            return await pool.run(worker.cross_validate, job, _SECONDS_FOR_A_FOLD_JOB)

    parts = filter(None, (folds[share::shares] for share in range(shares)))
    return np.asarray(sum(await asyncio.gather(*map(answers, parts))), np.float32)


async def kept_weights(context: Context, trial: Trial) -> Weights:
    return Weights.load(await context.tracked.weights_of(trial))


def answered(context: Context, logits: Logits) -> Examples:
    """Gives the examples that have logits here."""
    both = context.data.train.joined(context.data.validation)
    return both[np.flatnonzero(logits[both.rows].any(axis=1))]


def mistakes(logits: Logits, classes: Classes) -> Errors:
    return np.asarray(logits.argmax(axis=1) != classes, np.float64)


def brier_scores(logits: Logits, classes: Classes) -> Errors:
    """Near misses count too, so a few images tell calibrated contenders apart more steadily."""
    misses = softmax(logits, axis=1) - np.eye(logits.shape[1])[classes]
    return np.asarray(np.sum(misses**2, axis=1))


def lead(
    one: Logits,
    other: Logits,
    examples: Examples,
    errors: Callable[[Logits, Classes], Errors] = brier_scores,
) -> float:
    """Says by how many standard errors `one` has the smaller errors, with classes balanced."""
    own, theirs = (errors(logits[examples.rows], examples.classes) for logits in (one, other))
    gains = (theirs - own) / np.bincount(examples.classes)[examples.classes]
    return float(gains.sum() / (math.sqrt(np.sum(gains**2)) or 1))


def balanced_accuracy(logits: Logits, examples: Examples) -> float:
    right = logits[examples.rows].argmax(axis=1) == examples.classes
    return balanced_mean(right, examples.classes)
