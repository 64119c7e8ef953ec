"""Lets the frames of a stream, on different threads, use its tracker in order."""

import threading


class Turn:
    """Every turn must be ended, whether or not it was waited for."""

    def __init__(self, before: "Turn | None" = None) -> None:
        self._ended: threading.Lock = threading.Lock()  # as a latch, cheaper than an Event
        self._ended.acquire()
        self._has_ended = False
        self._before: threading.Lock | None = before._ended if before else None

    def wait(self) -> None:
        if self._before:
            self._before.acquire()
            self._before = None

    def end(self) -> None:
        if not self._has_ended:
            self.wait()
            self._has_ended = True
            self._ended.release()
