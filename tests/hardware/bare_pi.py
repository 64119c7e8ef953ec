"""Runs `swarmlens` as on a Pi with [pi] alone: no numpy or OpenCV, and mock pins.

Each change of the lit LEDs is a line on standard error, such as `leds: 17`.
"""

import sys

sys.modules.update(dict.fromkeys(("numpy", "cv2", "PIL", "onnxruntime")))

from gpiozero import Device  # noqa: E402
from gpiozero.pins.mock import MockFactory, MockPin  # noqa: E402

from swarmlens.cli import main  # noqa: E402
from swarmlens.watch import outputs  # noqa: E402
from swarmlens.watch.outputs.lights import lamps  # noqa: E402

outputs._SECONDS_TO_FINISH_LIVE_FRAMES, lamps._SELF_TEST_SECONDS = 1.5, 0.05
lit = set()


class TellingPin(MockPin):
    def _set_state(self, value):
        super()._set_state(value)
        number = self.info.name.removeprefix("GPIO")
        if bool(value) != (number in lit):
            lit.symmetric_difference_update({number})
            sys.stderr.write(f"leds: {' '.join(sorted(lit))}\n")
            sys.stderr.flush()


Device.pin_factory = MockFactory(pin_class=TellingPin)
main()
