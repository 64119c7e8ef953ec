"""Lets the frames of a stream, on different threads, use its tracker in order."""

import threading


class Turn:
    """A frame's place in line. Every turn must be ended, whether or not it was waited for."""

    def __init__(self, before: "Turn | None" = None) -> None:
        self._ended: threading.Lock = threading.Lock()  # A lock is a cheaper latch than an Event.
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
