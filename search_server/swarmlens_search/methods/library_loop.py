"""Runs a library that wants to call the objective itself, one step for each `ask`."""

import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import numpy as np

from swarmlens.errors import InvalidInputError
from swarmlens_search.methods.method import Array, Method

# An objective takes rows of points and gives their errors.
Objective = Callable[[Array], Array]
Loop = Callable[[Objective, int], object]

_WORST = 1e30  # stands for a failed trial, since libraries do arithmetic with errors


class _AbandonedError(BaseException):
    """Ends the library's loop, whatever it catches."""


class LibraryLoop(Method):
    """The loop runs in a thread, which waits inside the objective until `tell`.

    It resumes as any method does, by being told the old errors. A loop that ends starts afresh.
    """

    def __init__(self, dimensions: int, rng: np.random.Generator, settings: Any = None) -> None:
        super().__init__(dimensions, rng, settings)
        self._asked: SimpleQueue[Array | Exception] = SimpleQueue()
        self._told: SimpleQueue[Array | None] = SimpleQueue()
        arguments = (self.loop(), rng, self._asked, self._told)
        threading.Thread(target=_repeat, args=arguments, daemon=True).start()
        weakref.finalize(self, self._told.put, None).atexit = False

    @abstractmethod
    def loop(self) -> Loop:
        """Takes an objective and a seed. It must not hold `self`, whose end stops the thread."""

    def ask(self, progress: float) -> Array:
        if isinstance(asked := self._asked.get(), Exception):
            raise InvalidInputError(f"{self.title} failed: {type(asked).__name__}: {asked}")
        return asked

    def tell(self, points: Array, errors: Array) -> None:
        self._told.put(np.minimum(errors, _WORST))


def _repeat(
    loop: Loop,
    rng: np.random.Generator,
    asked: SimpleQueue[Array | Exception],
    told: SimpleQueue[Array | None],
) -> None:
    def objective(points: Array) -> Array:
        asked.put(np.nan_to_num(points, nan=0.5).clip(0, 1))
        if (errors := told.get()) is None:
            raise _AbandonedError
        return errors

    with suppress(_AbandonedError), np.errstate(all="ignore"):
        try:
            while True:
                loop(objective, int(rng.integers(2**32)))
        except Exception as error:
            asked.put(error)
