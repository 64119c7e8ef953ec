"""Finds the GPIO chip of a Pi's 40-pin header. Its number differs from kernel to kernel."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_DEVICES = Path("/dev")
# These are the chip's labels on a Pi 5, a Pi 4, and the earlier ones.
_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")


def header_pins() -> Any:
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
