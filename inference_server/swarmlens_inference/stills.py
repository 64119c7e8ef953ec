"""Spreads a batch of images over the threads, in jobs small enough for streams to get a turn."""

import asyncio
from collections import deque
from collections.abc import Sequence
from functools import partial

from swarmlens.api.batching import batches
from swarmlens.api.limits import MAX_BATCH_IMAGES
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens_inference.pipeline import Answer, Pipeline
from swarmlens_inference.threads import Threads

# Enough small images to batch well, and few enough not to hold up a camera.
BYTES_PER_JOB = 64 * 1024
IMAGES_PER_JOB = 16


def require_batch_size(images: int) -> None:
    if images > MAX_BATCH_IMAGES:
        raise InvalidInputError(f"a batch takes at most {MAX_BATCH_IMAGES:,} images: split it")


async def answer_stills(
    threads: Threads, pipeline: Pipeline, images: Sequence[bytes], *, cropped: bool
) -> list[Answer | SwarmlensError]:
    if len(images) == 1:  # This is the commonest call, and it needs no task of its own.
        return await threads.run(partial(pipeline.stills, images, cropped=cropped))
    jobs = list(batches(images, len, IMAGES_PER_JOB, BYTES_PER_JOB))
    answers: list[list[Answer | SwarmlensError]] = [[] for _ in jobs]
    untaken = deque(enumerate(jobs))

    async def take_jobs() -> None:
        while untaken:
            index, some = untaken.popleft()
            answers[index] = await threads.run(partial(pipeline.stills, some, cropped=cropped))

    try:
        await asyncio.gather(*(take_jobs() for _ in range(min(len(jobs), threads.count))))
    finally:
        untaken.clear()
    return [answer for some in answers for answer in some]
