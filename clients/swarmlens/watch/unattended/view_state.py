"""Turns a view's verdicts and faults into events. One thread at a time may call it."""

import logging
import math
import time
from collections.abc import Callable

from swarmlens.api.records import Verdict
from swarmlens.watch.events import CHANGE, UNAVAILABLE, VISIT, Event, wall_time
from swarmlens.watch.steady_light import BLANK
from swarmlens.watch.steady_state import State, SteadyState, vote_of_all
from swarmlens.watch.unattended.camera import STARTING
from swarmlens.watch.visits import Visits

_log = logging.getLogger(__name__)

STOPPED = "swarmlens was stopped"


class ViewState:
    def __init__(self, camera: str, view: str, hold: float, tell: Callable[[Event], None]) -> None:
        self.camera, self.view, self.name = camera, view, UNAVAILABLE
        self._hold, self._tell = hold, tell
        self._steady, self._covered, self._visits = SteadyState(hold), SteadyState(), Visits()
        self._newest = -math.inf
        self._reasons_told = {STARTING, STOPPED}

    def see(self, verdict: Verdict, taken: float) -> None:
        if taken <= self._newest:  # An unchanged frame can overtake one that is being classified.
            return
        self._newest = taken
        # A cover is a fault, so it does not wait for a long `hold`.
        self._covered.see(State(BLANK if verdict.blank else ""), taken)
        if self._covered.state.name == BLANK:
            self.fail(BLANK)
        elif not verdict.blank:
            self._steady.see(vote_of_all(verdict), taken)
            self._become(self._steady.state, wall_time(taken))
            self._count(self._visits.see(verdict, taken))

    def fail(self, reason: str) -> None:
        """Forgets what was seen: after a fault, a state has to be earned again."""
        self._steady = SteadyState(self._hold)
        self.end_visits()
        if self.name == UNAVAILABLE and reason not in self._reasons_told:
            _log.warning("%s/%s is unavailable: %s", self.camera, self.view, reason)
        self._become(self._steady.state, time.time(), reason)
        self._reasons_told.add(reason)

    def end_visits(self) -> None:
        """A new stream numbers its faces anew."""
        self._count(self._visits.end_all())

    def _become(self, state: State, when: float, reason: str | None = None) -> None:
        if state.name != self.name:
            old, self.name, self._reasons_told = self.name, state.name, {STARTING, STOPPED}
            self._tell(Event(when, self.camera, self.view, CHANGE, old, *state, reason))

    def _count(self, visits: list[State]) -> None:
        for visit in visits:
            self._tell(Event(time.time(), self.camera, self.view, VISIT, None, *visit))
