"""How much can run at once."""

import os


def usable_cores() -> int:
    return os.process_cpu_count() or 1
