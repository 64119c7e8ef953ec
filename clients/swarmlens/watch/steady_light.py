"""Decides the light from a stream of verdicts. It reads no clock and touches no hardware."""

import math
import threading
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from swarmlens.api.records import Verdict
from swarmlens.watch.colours import Colour

FRESH_SECONDS = 1.0
# The vote was set by hand, not fitted: one wrong frame must change nothing.
_WINDOW = 5
_MAJORITY = 3
_STALE = "no fresh answer from the camera and the server"
BLANK = "the picture is blank: is the lens covered, or the light off?"


class Light(NamedTuple):
    colour: Colour
    fault: str = ""  # It says why the light cannot be trusted now. The colour is then off.


class SteadyLight:
    """A door's steady state. The camera loop feeds it, and the lamps' thread reads it."""

    def __init__(self, colours: Mapping[str, Colour]) -> None:
        self._colours = colours
        self._lock = threading.RLock()
        self._votes: deque[Colour] = deque(maxlen=_WINDOW)
        self._light = Light(Colour.OFF, "starting")
        # These are the times at which the newest frame, and the newest green one, were taken.
        self._newest = self._newest_green = -math.inf
        self._blanks_in_a_row = 0

    def light(self, now: float) -> Light:
        with self._lock:
            if not self._light.fault and now - self._newest > FRESH_SECONDS:
                self.fail(_STALE)
            if self._light.colour is Colour.GREEN and now - self._newest_green > FRESH_SECONDS:
                self._light = Light(Colour.OFF)
            return self._light

    def fail(self, reason: str) -> None:
        """Forgets what was seen: after a fault, any colour has to be earned again."""
        with self._lock:
            self._votes.clear()
            self._light = Light(Colour.OFF, reason)

    def see(self, verdict: Verdict, taken: float, now: float) -> Light:
        with self._lock:
            self.light(now)  # Votes that have gone stale are forgotten first.
            self._vote(verdict, taken, now)
            return self.light(now)

    def _vote(self, verdict: Verdict, taken: float, now: float) -> None:
        self._blanks_in_a_row = self._blanks_in_a_row + 1 if verdict.blank else 0
        if verdict.error:
            self.fail(str(verdict.error))
        elif now - taken > FRESH_SECONDS:
            self.fail(_STALE)
        elif self._blanks_in_a_row >= _MAJORITY or (verdict.blank and self._light.fault):
            self.fail(BLANK)
        elif unmapped := [p.label for p in verdict.predictions if p.label not in self._colours]:
            self.fail(f"the model now has the label {unmapped[0]!r}, which has no colour")
        else:
            self._votes.append(Colour.OFF if verdict.blank else self._worst(verdict))
            self._newest = taken
            if self._votes[-1] is Colour.GREEN:
                self._newest_green = taken
            self._light = Light(self._steady_colour())

    def _worst(self, verdict: Verdict) -> Colour:
        seen = {self._colours[p.label] if p.sure else Colour.OFF for p in verdict.predictions}
        worst_first = (Colour.RED, Colour.YELLOW, Colour.OFF, Colour.GREEN)
        return next((colour for colour in worst_first if colour in seen), Colour.OFF)

    def _steady_colour(self) -> Colour:
        votes, shown = list(self._votes), self._light.colour
        # Green takes three green frames in a row, and lasts while two of the last three are.
        greens = votes[-_MAJORITY:].count(Colour.GREEN)
        if greens == _MAJORITY or (shown is Colour.GREEN and greens == _MAJORITY - 1):
            return Colour.GREEN
        if votes[-1] is not Colour.GREEN and votes.count(votes[-1]) >= _MAJORITY:
            return votes[-1]
        return shown if shown is not Colour.GREEN and votes.count(shown) > 1 else Colour.OFF
