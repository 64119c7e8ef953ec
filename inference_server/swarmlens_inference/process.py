"""Settings of the server's whole process, each of which saves time on every request."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from functools import partial

from swarmlens.api.limits import MIB
from swarmlens.errors import InvalidInputError


def run_event_loop(main: Coroutine[None, None, None]) -> None:
    if sys.platform == "win32":  # uvloop is not made for Windows.
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)


def reuse_freed_frames() -> None:
    """glibc gives a freed frame back to the system, and each page of the next is then a fault.

    Once a larger block has been freed, it keeps twice that size: see mallopt(3).
    """
    bytes(8 * MIB)


def pin_to_core(core: int) -> Callable[[], None]:
    """Holds this thread, and those it starts, on one core. Gives a call that frees a thread again.

    A gRPC call passes between three threads several times, which is quicker within one core.
    """
    if sys.platform != "linux":
        raise InvalidInputError("--network-core works only on Linux")
    if core not in (cores := os.sched_getaffinity(0)):
        raise InvalidInputError(f"--network-core must be one of {sorted(cores)}")
    os.sched_setaffinity(0, {core})
    # With this policy a thread that wakes does not interrupt the one that woke it.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return partial(os.sched_setaffinity, 0, cores)
