"""Three lamps: LEDs on a Pi's pins, or circles in a terminal."""

import sys
import time
from collections.abc import Callable, Set
from typing import Protocol

from swarmlens.errors import InvalidInputError
from swarmlens.watch.colours import Colour
from swarmlens.watch.outputs.lights.header import opening_pins

LAMP_COLOURS = (Colour.GREEN, Colour.YELLOW, Colour.RED)

_SELF_TEST_SECONDS = 1.0
_PAINT = dict(zip(LAMP_COLOURS, ("\x1b[92m", "\x1b[93m", "\x1b[91m"), strict=True))


class Lamps(Protocol):
    def show(self, lit: Set[Colour]) -> None: ...

    def close(self) -> None:
        """Leaves every lamp off."""


class Leds:
    """Three LEDs, whose pins are given as GPIO (BCM) numbers."""

    def __init__(self, green: int, yellow: int, red: int) -> None:
        if len({green, yellow, red}) < 3:
            raise InvalidInputError("each LED needs a pin of its own")
        with opening_pins("add --terminal") as factory:
            from gpiozero import TrafficLights

            self._leds = TrafficLights(red=red, yellow=yellow, green=green, pin_factory=factory)

    def show(self, lit: Set[Colour]) -> None:
        # Lamps go off before others come on, so that two colours never show together.
        for colour in sorted(LAMP_COLOURS, key=lambda colour: colour in lit):
            getattr(self._leds, colour.value).value = colour in lit

    def close(self) -> None:
        if not self._leds.closed:
            self._leds.off()
            self._leds.close()


class TerminalLamps:
    """Draws on standard error: in place in a terminal, and as a line for each change elsewhere."""

    def show(self, lit: Set[Colour]) -> None:
        words = " ".join(colour for colour in LAMP_COLOURS if colour in lit) or Colour.OFF
        if sys.stderr.isatty():
            circles = (f"{_PAINT[c]}●\x1b[0m" if c in lit else "○" for c in LAMP_COLOURS)
            print(f"\x1b[K {' '.join(circles)}  {words}", end="\r", file=sys.stderr, flush=True)
        else:
            print(f"light: {words}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if sys.stderr.isatty():
            self.show(frozenset())
            print(file=sys.stderr)


def light_each(lamps: Lamps, announce: Callable[[Colour], None]) -> None:
    for colour in LAMP_COLOURS:
        announce(colour)
        lamps.show({colour})
        time.sleep(_SELF_TEST_SECONDS)
    lamps.show(frozenset())
