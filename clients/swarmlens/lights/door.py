"""Keeps the lamps true to the verdicts, also while nothing arrives."""

import threading
import time
from collections.abc import Callable, Mapping

from swarmlens.lights.colours import Colour
from swarmlens.lights.decider import Decider, Light
from swarmlens.lights.lamps import Lamps
from swarmlens.records import Verdict

_TICK_SECONDS = 0.05
_BLINK_SECONDS = 0.4


class DoorLight:
    """Has a thread of its own, so that a blocked camera, server or output cannot hold green."""

    def __init__(
        self,
        lamps: Lamps,
        colours: Mapping[str, Colour],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._lamps = lamps
        self._clock = clock
        self._decider = Decider(colours)
        self._lock = threading.Lock()
        self._lit: frozenset[Colour] | None = None
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def see(self, verdict: Verdict, taken: float) -> Light:
        if self._failure:
            raise self._failure
        with self._lock:
            self._decider.see(verdict, taken, self._clock())
        return self.refresh()

    def fail(self, reason: str) -> None:
        with self._lock:
            self._decider.fail(reason)
        self.refresh()

    def refresh(self) -> Light:
        with self._lock:
            now = self._clock()
            light = self._decider.light(now)
            lit = frozenset({light.colour} - {Colour.OFF})
            if light.fault:  # red and yellow together, flashing, which no verdict gives
                lit = frozenset(
                    {Colour.RED, Colour.YELLOW} if int(now / _BLINK_SECONDS) % 2 else ()
                )
            if lit != self._lit and not self._closed.is_set():
                self._lamps.show(lit)
                self._lit = lit
            return light

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._lamps.close()

    def _tick(self) -> None:
        try:
            while not self._closed.wait(_TICK_SECONDS):
                self.refresh()
        except Exception as error:
            self._failure = error
            self.close()  # without this thread nothing would end a green
