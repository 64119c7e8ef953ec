"""Groups files into messages."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from swarmlens.api.limits import MIB

T = TypeVar("T")


def batches(
    items: Iterable[T], size_of: Callable[[T], int], most: int, most_bytes: int = 2 * MIB
) -> Iterator[list[T]]:
    """Lists of at most `most` items and `most_bytes`; a larger item travels alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if batch and (len(batch) == most or total + size > most_bytes):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
