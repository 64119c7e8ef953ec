"""How much can run at once."""

import os


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # respects taskset and cpusets, where they exist
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
