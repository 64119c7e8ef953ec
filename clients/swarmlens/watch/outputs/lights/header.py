"""Finds the GPIO chip of a Pi's 40-pin header. Its number differs from kernel to kernel."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from swarmlens.errors import UnavailableError
from swarmlens.system.extras import require_extra

_DEVICES = Path("/dev")
# These are the chip's labels on a Pi 5, a Pi 4, and the earlier ones.
_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")


@contextmanager
def opening_pins(cure_elsewhere: str) -> Iterator[Any]:
    """Gives the pin factory, and turns whatever fails in the block into one line."""
    require_extra("pi", "using GPIO pins")
    # gpiozero warns of each pin library that fails, and raises only once all have.
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            yield _header_pins()
        except Exception as error:  # Each pin library has its own errors.
            causes = [str(w.message) for w in warned if "from lgpio" in str(w.message)]
            cause = "; ".join([str(error), *causes])
            raise UnavailableError(
                f"the GPIO pins cannot be used ({cause}): on a Pi, install python3-lgpio and "
                f"join the group gpio; elsewhere, {cure_elsewhere}"
            ) from error


def _header_pins() -> Any:
    """Gives gpiozero's pin factory for the header, or None to leave the choice to gpiozero."""
    if os.environ.get("GPIOZERO_PIN_FACTORY", "lgpio").lower() != "lgpio" or not find_spec("lgpio"):
        return None
    import lgpio
    from gpiozero.pins.lgpio import LGPIOFactory

    for device in sorted(_DEVICES.glob("gpiochip[0-9]*")):
        number = int(device.name.removeprefix("gpiochip"))
        with suppress(lgpio.error):  # Another chip may be closed to this user.
            handle = lgpio.gpiochip_open(number)
            try:
                *_, label = lgpio.gpio_get_chip_info(handle)
            finally:
                lgpio.gpiochip_close(handle)
            if label in _LABELS:
                return LGPIOFactory(chip=number)
    return None
