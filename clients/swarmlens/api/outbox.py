"""Keeps frames until they are answered, so that a new stream can go on where the last broke."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from swarmlens.api.records import Frame


class Outbox[T]:
    def __init__(self, items: Iterable[T], frame_of: Callable[[T], Frame]) -> None:
        self._items, self._frame_of = iter(items), frame_of
        # A lost stream's thread may still be waiting for an item, which the next stream then sends.
        self._taking = threading.Lock()
        self._unanswered: dict[int, T] = {}
        self._taken = self._answered = 0
        # This is set once the source of the items has raised, which no other stream can mend.
        self.has_failed = False

    def to_send(self) -> Iterator[Frame]:
        """Starts at the first item that has no answer. Another thread may read the result."""
        return map(self._frame_of, self._from(self._answered))

    def answered(self) -> T:
        self._answered += 1
        return self._unanswered.pop(self._answered - 1)

    def drop_unanswered(self) -> None:
        for _ in range(self._answered, self._taken):
            self.answered()

    def _from(self, start: int) -> Iterator[T]:
        for position in count(start):
            # An item that is here needs no lock, whose holder may be waiting on a slow camera.
            if position >= self._taken:
                with self._taking:
                    if position == self._taken:
                        self._take()
            if (item := self._unanswered.get(position)) is None:
                return
            yield item

    def _take(self) -> None:
        try:
            new = next(self._items, None)
        except Exception:
            self.has_failed = True
            raise
        if new is not None:
            self._unanswered[self._taken] = new
            self._taken += 1
