"""Switches GPIO pins for lights and relays."""

from collections.abc import Callable, Sequence

from swarmlens.watch.outputs.lights.header import opening_pins
from swarmlens.watch.unattended.outputs import EventOutput
from swarmlens.watch.unattended.settings import Pin


class Pins(EventOutput):
    """Each pin is on only while its view, which is read afresh, has one of the pin's states."""

    tick_seconds = 0.1

    def __init__(self, pins: Sequence[tuple[Pin, Callable[[], str]]]) -> None:
        super().__init__("pins")
        self._pins = pins
        with opening_pins("leave out `pins`") as factory:
            from gpiozero import OutputDevice

            self._devices = [
                OutputDevice(pin.gpio, active_high=not pin.active_low, pin_factory=factory)
                for pin, _ in pins
            ]

    def tick(self) -> None:
        states = {state: state() for _, state in self._pins}
        wanted = [states[state] in pin.on for pin, state in self._pins]
        # Pins go off before others come on, so that two states never show together.
        for is_on, device in sorted(
            zip(wanted, self._devices, strict=True), key=lambda one: one[0]
        ):
            device.value = is_on

    def close(self) -> None:
        for device in self._devices:
            device.off()
            device.close()
