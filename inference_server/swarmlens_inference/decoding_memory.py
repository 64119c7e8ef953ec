"""One budget of memory for all the large images that the server decodes."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from swarmlens.api.limits import MIB
from swarmlens.errors import OverloadedError
from swarmlens_inference.threads import step_aside

# Enough for a phone's 50-megapixel photo in any format of 8 bits.
_MOST_BYTES = 1024 * MIB
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Budget:
    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._freed = threading.Condition()
        # Without a line, smaller images could pass a large one for ever.
        self._next_in_line = threading.Lock()

    def require_room(self, needed: int) -> None:
        if needed > self._total:
            raise OverloadedError(
                f"there is not enough memory to decode this image, which needs {needed // MIB:,} "
                f"of {self._total // MIB:,} MiB: save it smaller, or as a JPEG"
            )

    def take(self, needed: int) -> None:
        with self._next_in_line, self._freed:
            self._freed.wait_for(lambda: needed <= self._free)
            self._free -= needed

    def give_back(self, taken: int) -> None:
        with self._freed:
            self._free += taken
            self._freed.notify()


def _total_bytes() -> int:
    """Returns the budget, which is at most half of the memory of the machine or its container."""
    limits = [_MOST_BYTES]
    with suppress(AttributeError, ValueError, OSError):  # Windows does not say
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2)
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINER_LIMIT.read_text()) // 2)
    return min(limits)


_SERVER_BUDGET = Budget(_total_bytes())


class Claim:
    """One job's use of the budget, for one picture at a time.

    Within its allowance a job waits for nothing. Beyond it, the job is slow as well as large, so
    it leaves its thread's place to others. `before_waiting` waits for whatever else the job will
    need, as a job that waited while it held memory could block the one that it waits for.
    """

    def __init__(
        self,
        allowance: int,
        before_waiting: Callable[[], None] = lambda: None,
        budget: Budget = _SERVER_BUDGET,
    ) -> None:
        self._allowance, self._before_waiting, self._budget = allowance, before_waiting, budget
        self._taken = 0

    def before_decoding(self, needed: int) -> None:
        self._budget.require_room(needed)
        self._allowance -= needed
        if self._allowance < 0:
            self.release()
            step_aside()
            self._before_waiting()
            self._budget.take(needed)
            self._taken = needed

    def release(self) -> None:
        if self._taken:
            self._budget.give_back(self._taken)
            self._taken = 0
