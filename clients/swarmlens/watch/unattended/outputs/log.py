"""Writes events to the event log."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import filelock

from swarmlens.errors import AlreadyExistsError, InvalidInputError
from swarmlens.watch.event_log import EventLog
from swarmlens.watch.events import Event
from swarmlens.watch.unattended.outputs import EventOutput


class LogWriter(EventOutput):
    """While the disk is full or the log is locked, events wait here."""

    tick_seconds = 1.0

    def __init__(self, file: Path, most: int, views: Sequence[tuple[str, str]]) -> None:
        super().__init__("log")
        self._most = most
        self._unwritten: deque[Event] = deque(maxlen=self.most_waiting)
        with ExitStack() as stack:
            self._log = stack.enter_context(EventLog(file, writing=True))
            for camera in {camera for camera, _ in views}:
                lock = file.with_name(f"{file.name}-locks") / f"{camera}.lock"
                try:
                    stack.enter_context(filelock.FileLock(lock, timeout=0, thread_local=False))
                except filelock.Timeout:
                    raise AlreadyExistsError(
                        f"cameras.{camera}: another `swarmlens run` logs a camera of this name "
                        f"in {file}: stop it, or rename one of them"
                    ) from None
            for names in views:
                self._log.note_restart(*names)
            self._stack = stack.pop_all()

    def tell(self, event: Event) -> None:
        self.undelivered += len(self._unwritten) == self._unwritten.maxlen
        self._unwritten.append(event)

    def tick(self) -> None:
        try:
            while self._unwritten:
                self._log.add(self._unwritten[0], self._most)
                self._unwritten.popleft()
            self.works()
        except InvalidInputError as error:
            self.fails(str(error))

    def close(self) -> None:
        self.undelivered += len(self._unwritten)
        self._stack.close()
