"""Chooses which of a camera's pictures to use, so that the others cost as little as possible."""

import math


class Pace:
    def __init__(self, rate: float | None) -> None:
        self._period = 1 / rate if rate else 0.0
        self.due = -math.inf

    def takes(self, now: float) -> bool:
        if now < self.due:
            return False
        # The half period leaves room for jitter, so a camera at this very rate loses no picture.
        self.due = max(self.due + self._period, now + self._period / 2)
        return True
