"""Classifies the crops of small requests together, while the event loop reads the next ones.

A model that runs between any two requests drives the loop's own code out of the CPU's cache, and a
thread for each request costs as much as a small model. Batches on a thread avoid both.
"""

import asyncio
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_inference.pipeline import Pipeline
from swarmlens_inference.threads import Threads, outcome_of

Probabilities = NDArray[np.float32]
Done = Callable[[Probabilities | Exception], None]

_QUICK_SECONDS = 0.001
# With eight callers, batches of four were quicker than those of two or eight.
_MOST_REQUESTS = 4
_MOST_WAIT_SECONDS = 0.002
_REQUESTS_BETWEEN_TRIES = 16


def is_quick(pipeline: Pipeline, crops: int) -> bool:
    return crops * pipeline.seconds_per_crop < _QUICK_SECONDS


class CropBatches:
    """A batch grows while requests overlap, and shrinks to what came once it has waited in vain.

    So a caller who is alone does not wait, and is answered on the event loop itself.
    """

    def __init__(self, threads: Threads, *, loop_has_core: bool) -> None:
        """Unless the loop stays on one core, handing over gains nothing, and none is done."""
        self._threads, self._loop_has_core = threads, loop_has_core
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Pipeline, list[tuple[Pixels, Done]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._count = self._running = self._requests = 0
        self._wanted = 1

    def add(self, pipeline: Pipeline, crops: Pixels, done: Done) -> None:
        """Calls `done` on the event loop, perhaps before it returns."""
        if not self._loop_has_core:
            done(outcome_of(partial(pipeline.probabilities, crops)))
            return
        self._waiting.setdefault(pipeline, []).append((crops, done))
        self._count += 1
        self._requests += 1
        if self._running:
            self._wanted = min(max(self._wanted, self._running + 1), _MOST_REQUESTS)
        if self._count >= self._wanted:
            self._start()
        elif not self._timer:
            self._timer = self._loop.call_later(_MOST_WAIT_SECONDS, self._start)

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
        batches, self._wanted = self._waiting, self._count
        self._waiting, self._count, self._timer = {}, 0, None
        # The loop sees no overlap while it classifies, so even a lone request tries a thread.
        hand_over = self._wanted > 1 or self._requests % _REQUESTS_BETWEEN_TRIES == 0
        for pipeline, batch in batches.items():
            self._running += len(batch)
            work = partial(pipeline.probabilities, np.concatenate([crops for crops, _ in batch]))
            # Batches never queue, so a flood of them slows its own reading, and no camera's turn.
            if hand_over and self._threads.has_idle:
                self._threads.start(work, partial(self._finish, batch))
            else:
                self._finish(batch, outcome_of(work))

    def _finish(self, batch: list[tuple[Pixels, Done]], outcome: Probabilities | Exception) -> None:
        self._running -= len(batch)
        for crops, done in batch:
            if isinstance(outcome, Exception):
                done(outcome)
            else:
                done(outcome[: len(crops)])
                outcome = outcome[len(crops) :]
