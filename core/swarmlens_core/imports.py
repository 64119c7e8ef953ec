"""Imports large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Modules stay for good, yet looking for garbage among them takes a fifth of their import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
