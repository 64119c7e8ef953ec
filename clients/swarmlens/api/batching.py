"""Groups files into messages or jobs."""

from collections.abc import Callable, Iterable, Iterator

from swarmlens.api.limits import MIB
from swarmlens.api.records import Verdict
from swarmlens.errors import InvalidInputError

# An image's number, and its file or the reason that it has none.
Numbered = tuple[int, bytes | InvalidInputError]


def batches[T](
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


def bytes_in(image: Numbered) -> int:
    return len(image[1]) if isinstance(image[1], bytes) else 0


def files_in(batch: list[Numbered]) -> list[bytes]:
    return [data for _, data in batch if isinstance(data, bytes)]


def verdicts_of[T](
    batch: list[Numbered], answers: Iterable[T], verdict: Callable[[int, T], Verdict]
) -> Iterator[Verdict]:
    """Puts the answers to a batch's files in line with the images that had no file."""
    left = iter(answers)
    for index, data in batch:
        yield verdict(index, next(left)) if isinstance(data, bytes) else Verdict(index, error=data)
