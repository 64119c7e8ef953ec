"""Counts each face once, for as long as the server's tracker knows it by one number."""

from dataclasses import dataclass, field

from swarmlens.api.records import Verdict
from swarmlens.watch.events import UNAVAILABLE, UNKNOWN
from swarmlens.watch.steady_state import State, SteadyState, vote_of

# This is longer than the tracker remembers, so a forgotten number cannot come back.
_SECONDS_UNTIL_GONE = 2.0


@dataclass
class _Visit:
    steady: SteadyState = field(default_factory=SteadyState)
    is_counted: bool = False
    missed_since: float | None = None


class Visits:
    """A visit counts as soon as its label is steady, or as `unknown` when it ends without one."""

    def __init__(self) -> None:
        self._visits: dict[int, _Visit] = {}

    def see(self, verdict: Verdict, time: float) -> list[State]:
        """Gives the visits that count with this frame."""
        counted = []
        faces = {face.track: face for face in verdict.predictions if face.track is not None}
        for track, face in faces.items():
            visit = self._visits.setdefault(track, _Visit())
            visit.missed_since = None
            visit.steady.see(vote_of(face), time)
            if not visit.is_counted and visit.steady.state.name not in (UNKNOWN, UNAVAILABLE):
                visit.is_counted = True
                counted.append(visit.steady.state)
        for track in self._visits.keys() - faces:
            if (missed_since := self._visits[track].missed_since) is None:
                self._visits[track].missed_since = time
            elif time - missed_since > _SECONDS_UNTIL_GONE:
                counted += self._end(track)
        return counted

    def end_all(self) -> list[State]:
        return [state for track in list(self._visits) for state in self._end(track)]

    def _end(self, track: int) -> list[State]:
        """A face that was there too briefly even to be unknown was most likely none."""
        visit = self._visits.pop(track)
        is_owed = not visit.is_counted and visit.steady.state.name == UNKNOWN
        return [State(UNKNOWN)] if is_owed else []
