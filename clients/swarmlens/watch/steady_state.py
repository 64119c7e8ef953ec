"""Decides a state from what each frame says. It reads no clock, and one wrong frame is ignored."""

from collections import deque
from statistics import fmean
from typing import NamedTuple

from swarmlens.api.records import Prediction, Verdict
from swarmlens.watch.events import MIXED, NOBODY, UNAVAILABLE, UNKNOWN

# At five frames a second this takes three frames, with room for jitter either way.
HOLD_SECONDS = 0.32
# These shares were set by hand, not fitted.
_SHARE_TO_WIN = 0.75
_SHARE_TO_STAY = 0.25


class State(NamedTuple):
    """A steady state, or one frame's vote for it."""

    name: str
    confidence: float | None = None


def vote_of(prediction: Prediction) -> State:
    return State(prediction.label, prediction.confidence) if prediction.sure else State(UNKNOWN)


def vote_of_all(verdict: Verdict) -> State:
    """Several faces have a label only if each of them surely has it."""
    votes = [vote_of(prediction) for prediction in verdict.predictions]
    names = {vote.name for vote in votes}
    if len(names - {UNKNOWN}) > 1:
        return State(MIXED)
    if UNKNOWN in names:
        return State(UNKNOWN)
    return min(votes, default=State(NOBODY))


class SteadyState:
    """A state wins with most votes of the last `hold` seconds.

    One that has had few votes for twice as long, while no other has won, gives way to `unknown`.
    """

    def __init__(self, hold: float = HOLD_SECONDS) -> None:
        self.state = State(UNAVAILABLE)
        self._short, self._long = _Window(hold), _Window(2 * hold)

    def see(self, vote: State, time: float) -> None:
        self._short.add(vote, time)
        self._long.add(vote, time)
        if vote.name == self.state.name:
            return
        if vote.name != UNKNOWN and self._short.share(vote.name) >= _SHARE_TO_WIN:
            self.state = State(vote.name, vote.confidence and self._short.confidence(vote.name))
        elif self._long.share(self.state.name) < _SHARE_TO_STAY:
            self.state = State(UNKNOWN)


class _Window:
    """The fewest latest votes that span its time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._votes: deque[tuple[float, State]] = deque()

    def add(self, vote: State, time: float) -> None:
        self._votes.append((time, vote))
        while len(self._votes) > 1 and time - self._votes[1][0] >= self._seconds:
            self._votes.popleft()

    def share(self, name: str) -> float:
        """Until the window is full this is NaN, which neither wins nor loses."""
        if self._votes[-1][0] - self._votes[0][0] < self._seconds:
            return float("nan")
        return sum(vote.name == name for _, vote in self._votes) / len(self._votes)

    def confidence(self, name: str) -> float:
        return round(fmean(vote.confidence or 0 for _, vote in self._votes if vote.name == name), 4)
