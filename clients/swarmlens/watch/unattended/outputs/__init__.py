"""Where the states and events of `swarmlens run` go. One that is down is tried again."""

import logging

from swarmlens.watch.events import MOST_EVENTS_WAITING
from swarmlens.watch.outputs import Output

_log = logging.getLogger(__name__)


class EventOutput(Output):
    most_waiting = MOST_EVENTS_WAITING

    def __init__(self, name: str) -> None:
        self._name = name
        self._problems: set[str] = set()

    def __str__(self) -> str:
        return self._name

    def fails(self, problem: str) -> None:
        """Says each problem once, until the output works again."""
        if problem not in self._problems:
            self._problems.add(problem)
            _log.warning("%s: %s", self, problem)

    def works(self) -> None:
        if self._problems:
            self._problems = set()
            _log.info("%s works again", self)
