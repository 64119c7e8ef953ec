"""Answers for the images of some folds, each from a search and a fit that left its fold out."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.pretrained.fitting import Fitter
from swarmlens_search.families.pretrained.graph import Head
from swarmlens_search.families.pretrained.space import Pretrained, PretrainedSpace
from swarmlens_search.families.pretrained.updating import logits_of, updated
from swarmlens_search.families.worker_jobs import Logits, TrainingData
from swarmlens_search.methods.method import Method


@dataclass(frozen=True)
class InnerSearch:
    """The search that is repeated inside each fold."""

    space: PretrainedSpace
    method: type[Method]
    points: int
    # It judges candidates on at most this many images.
    sample: int
    seed: int
    # A search that is still going at this time of `time.monotonic` takes its best so far.
    stop_at: float | None


@dataclass(frozen=True)
class FoldJob:
    data: TrainingData
    # With a search, only its input size counts.
    candidate: Pretrained
    folds: tuple[int, ...]
    search: InnerSearch | None = None


def cross_validate(job: FoldJob, images: Pixels, cache: Path) -> Logits:
    """Gives a row for each row of the dataset, which is 0 outside these folds."""
    data, candidate = job.data, job.candidate
    assert data.folds is not None
    fitter, folds = Fitter(data, data.train, images, cache), data.folds[data.train.rows]
    logits = np.zeros((len(images), len(data.labels)), np.float32)
    features = np.hstack([*fitter.features(candidate.networks).values()]) if data.start else None
    for fold in job.folds:
        rest, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if data.start and features is not None:
            old, learnt = Head(*data.start.arrays), data.train[rest]
            given = features[rest], learnt.classes, learnt.rows, len(data.labels), candidate.ridge
            answers = logits_of(updated(old, *given)[0], features[own])
        else:
            chosen = _searched(job.search, fitter, data.train[rest]) if job.search else candidate
            answers = fitter.logits(fitter.fit(chosen, rest), own)
        logits[data.train.rows[own]] = answers
    return logits


def _searched(search: InnerSearch, fitter: Fitter, examples: Examples) -> Pretrained:
    sample = examples.evenly(search.sample)
    if len(fitter.examples) > search.sample:  # Smaller kernels make each fit much quicker.
        fitter = replace(fitter, examples=sample)
    places = np.flatnonzero(np.isin(fitter.examples.rows, sample.rows))
    losses: dict[Pretrained, float] = {}

    def loss_at(point: list[float]) -> float:
        if (candidate := search.space.decode(point)) not in losses:
            losses[candidate] = fitter.fit(candidate, places).loss
        return losses[candidate]

    for point in search.space.even_points():
        loss_at(point)
    problem, done = search.space.problem(search.points), 0
    method = search.method.on(problem, np.random.default_rng(search.seed))
    while done < search.points and time.monotonic() < (search.stop_at or np.inf):
        points = method.ask(done / search.points)
        errors = [loss_at(point) for point in points[: search.points - done].tolist()]
        if (done := done + len(points)) < search.points:
            method.tell(points, 1 - np.exp(-np.array(errors)))
    return min(losses, key=losses.__getitem__)
