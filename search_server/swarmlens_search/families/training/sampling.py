"""The order in which a trial sees its training images."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.worker_jobs import WORK_PER_CHUNK, TrainJob

_LEAST_CHUNKS = 40  # Even a short training needs a curve, and weights to average.


def shuffled_epochs(job: TrainJob) -> Iterator[Examples]:
    """Yields epochs as `model.fit` has them, in chunks, so that only one chunk is ever copied."""
    train, batch = job.data.train, job.candidate.batch_size
    rng = np.random.default_rng(job.seed)
    for done in range(0, job.images, len(train)):
        epoch = train[rng.permutation(len(train))[: job.images - done]]
        warm_up = 0 if done else batch  # a chunk of its own, to keep compiling out of the pace
        starts = sorted({0, *range(warm_up, len(epoch), _chunk_size(job))})
        for start, end in pairwise([*starts, len(epoch)]):
            yield epoch[start:end]


def balanced_stream(job: TrainJob) -> Iterator[Examples]:
    """Yields whole batches, from epochs in which the images of rare classes come several times."""
    train = job.data.train
    epoch = np.repeat(np.arange(len(train)), repeats(train)[train.classes])
    rng, waiting = np.random.default_rng(job.seed), epoch[:0]
    for wanted in whole_batches(job):
        while len(waiting) < wanted:
            waiting = np.concatenate([waiting, rng.permutation(epoch)])
        yield train[waiting[:wanted]]
        waiting = waiting[wanted:]


def whole_batches(job: TrainJob) -> Iterator[int]:
    """How many images each chunk has."""
    batch, done = job.candidate.batch_size, 0
    size = min(_chunk_size(job), batch * max(1, job.images // _LEAST_CHUNKS // batch))
    while done < job.images:
        wanted = min(size, batch * ceil((job.images - done) / batch)) if done else batch
        yield wanted
        done += wanted


def repeats(train: Examples) -> NDArray[np.intp]:
    """Repeats rare classes half of the way to balance, on a log scale. The loss does the rest."""
    counts = np.bincount(train.classes)
    return np.asarray(np.rint(np.sqrt(counts.max() / counts.clip(1))), np.intp)


def class_shares(train: Examples, classes: int) -> NDArray[np.float32]:
    """Each class's share of `balanced_stream`."""
    seen = np.bincount(train.classes, repeats(train)[train.classes], classes)
    return np.asarray(seen / seen.sum(), np.float32)


def _chunk_size(job: TrainJob) -> int:
    work, batch = WORK_PER_CHUNK * job.threads, job.candidate.batch_size
    return batch * max(1, int(work / job.candidate.work_per_image() / batch))
