"""What an output is, and the queues that keep each output from delaying anything else."""

import threading
import time
from collections import deque
from contextlib import AbstractContextManager, closing

from swarmlens.watch.events import Event
from swarmlens.watch.observation import Observation

MOST_WAITING = 64
_SECONDS_TO_FINISH_LIVE_FRAMES = 5

News = Observation | Event | str


class Output:
    """A place where observations go. One thread of its own calls the methods that you override."""

    tick_seconds: float | None = None
    most_waiting = MOST_WAITING
    undelivered = 0  # An output counts here what it was given and could not pass on.

    def show(self, observation: Observation) -> None:
        """Takes the next frame. An error raised here, or in any other method, ends the loop."""

    def tell(self, event: Event) -> None:
        """Takes the next event of `swarmlens run`."""

    def trouble(self, reason: str) -> None:
        """Hears that the camera or the server is lost, and is being tried again."""

    def tick(self) -> None:
        """Runs after each frame, event or trouble, and every `tick_seconds` while nothing comes."""

    def close(self) -> None:
        """Runs last, also after an error."""


class Outputs(AbstractContextManager["Outputs"]):
    """Runs outputs for the length of a `with` block, each behind a bounded queue.

    When a queue is full, a recording waits, and a live camera pushes out the oldest frame. Give a
    recording outputs of its own, as a camera would push its frames out too.
    """

    def __init__(self, *outputs: Output) -> None:
        self._queues = [_Queue(output) for output in outputs]
        self._live = False

    @property
    def lost(self) -> dict[Output, int]:
        """How many frames or events each output has missed by being too slow, or not passed on."""
        return {queue.output: queue.lost + queue.output.undelivered for queue in self._queues}

    def add(self, output: Output) -> None:
        self._queues.append(_Queue(output))

    def send(self, news: News, live: bool) -> None:
        """Queues the news for each output. It raises the error of an output that has failed."""
        self._live = live
        for queue in self._queues:
            queue.put(news, live)
        self.require_working()

    def require_working(self) -> None:
        if errors := [queue.error for queue in self._queues if queue.error]:
            raise errors[0]

    def __exit__(self, *_: object) -> None:
        for queue in self._queues:  # All finish at once, so the lights wait for nothing slow.
            queue.end()
        give_up = time.monotonic() + _SECONDS_TO_FINISH_LIVE_FRAMES
        for queue in self._queues:
            queue.join(give_up - time.monotonic() if self._live else None)
            queue.keep_newest(0)
            queue.lost += queue.is_alive() and queue.is_busy
        self.require_working()


class _Queue(threading.Thread):
    def __init__(self, output: Output) -> None:
        super().__init__(daemon=True)
        self.output, self.lost = output, 0
        self.error: Exception | None = None
        self._waiting: deque[News] = deque()
        self._changed = threading.Condition()
        self._is_ending = self.is_busy = False
        self.start()

    def put(self, news: News, live: bool) -> None:
        most = self.output.most_waiting
        with self._changed:
            self._changed.wait_for(lambda: live or self.error or len(self._waiting) < most)
            self._waiting.append(news)
            self.keep_newest(most)
            self._changed.notify_all()

    def keep_newest(self, count: int) -> None:
        with self._changed:
            while len(self._waiting) > count:
                self.lost += not isinstance(self._waiting.popleft(), str)

    def end(self, error: Exception | None = None) -> None:
        with self._changed:
            self._is_ending, self.error = True, self.error or error
            self._changed.notify_all()

    def run(self) -> None:
        try:
            with closing(self.output):
                while not self._is_ending or self._waiting:
                    news = self._next()
                    self.is_busy = isinstance(news, Observation | Event)
                    if isinstance(news, Observation):
                        self.output.show(news)
                    elif isinstance(news, Event):
                        self.output.tell(news)
                    elif news:
                        self.output.trouble(news)
                    self.is_busy = False
                    self.output.tick()
        except Exception as error:
            self.end(error)

    def _next(self) -> News | None:
        with self._changed:
            if not (self._waiting or self._is_ending):
                self._changed.wait(self.output.tick_seconds)
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None
