"""The output that keeps a door's lamps true to the steady light."""

import time
from collections.abc import Callable

from swarmlens.watch.colours import Colour
from swarmlens.watch.outputs import Output
from swarmlens.watch.outputs.lights.lamps import Lamps
from swarmlens.watch.steady_light import SteadyLight

_BLINK_SECONDS = 0.4


class DoorLight(Output):
    """It reads the light afresh at every tick, so nothing blocked or queued can hold green."""

    tick_seconds = 0.05

    def __init__(
        self, lamps: Lamps, steady: SteadyLight, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._lamps, self._steady, self._clock = lamps, steady, clock
        self._lit: set[Colour] | None = None

    def tick(self) -> None:
        light = self._steady.light(now := self._clock())
        lit = {light.colour} - {Colour.OFF}
        if light.fault and int(now / _BLINK_SECONDS) % 2:
            lit = {Colour.RED, Colour.YELLOW}  # No verdict lights these two together.
        if lit != self._lit:
            self._lamps.show(lit)
            self._lit = lit

    def close(self) -> None:
        self._lamps.close()
