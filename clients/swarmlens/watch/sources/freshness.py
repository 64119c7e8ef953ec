"""Notices a camera whose pictures keep coming, but no longer show the present."""

import math
from collections import deque
from itertools import pairwise

from swarmlens.errors import UnavailableError

# These limits were set by hand, and tried on the simulated cameras of tests/network_cameras.py.
# Some cameras repeat each picture for a whole second while nothing moves.
_MOST_SECONDS_UNCHANGED = 2.0
_PICTURES_REMEMBERED = 1024  # Fewer pictures than this lie between two keyframes.
_RENEWALS_REMEMBERED = 8
_GAPS_UNTIL_OVERDUE = 3
_SECONDS_FOR_A_FIRST_RENEWAL = 60
_MOST_SECONDS_BEHIND = 1.0
_CLOCK_DRIFT = 0.01
# A link that is too slow is busy all the time, apart from each picture's headers.
_MOST_BUSY_SHARE = 0.8


class FreezeDetector:
    """Notices a frozen camera, since a sensor's noise makes even a still scene's pictures differ.

    H.264 and its kind leave that noise out between keyframes, so only a keyframe is evidence.
    """

    def __init__(self) -> None:
        self._seen: deque[int] = deque(maxlen=_PICTURES_REMEMBERED)
        self._last_new = -math.inf
        self._is_frozen = False

    def require_change(self, checksum: int, is_keyframe: bool, now: float) -> None:
        if checksum not in self._seen:
            self._seen.append(checksum)
            self._last_new, self._is_frozen = now, False
        elif self._is_frozen or (is_keyframe and now - self._last_new > _MOST_SECONDS_UNCHANGED):
            self._is_frozen = True
            raise UnavailableError("the camera is frozen, and repeats one picture: restart it")


class Renewals:
    """Learns how often a snapshot is renewed. A repeat until then is no news, and no fault."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=_RENEWALS_REMEMBERED)
        self._checksum: int | None = None

    def is_early(self, checksum: int, now: float) -> bool:
        if checksum != self._checksum:
            self._checksum = checksum
            self._times.append(now)
            return False
        if len(self._times) < 3:  # The first gap began at a chance moment.
            return now - self._times[-1] < _SECONDS_FOR_A_FIRST_RENEWAL
        longest = max(later - earlier for earlier, later in pairwise(self._times))
        return now - self._times[-1] < _GAPS_UNTIL_OVERDUE * longest


class LagDetector:
    """Notices old pictures that wait in the network's buffers, and would pass for new ones."""

    def __init__(self, name: str) -> None:
        self._fault = f"{name} has fallen behind: if this recurs, choose a smaller stream"
        self._least_delay = math.inf
        self._busy, self._since = 0.0, math.inf

    def require_on_time(self, taken: float, now: float) -> None:
        """`taken` is by the camera's clock."""
        delay = now * (1 - _CLOCK_DRIFT) - taken
        self._least_delay = min(self._least_delay, delay)
        if delay - self._least_delay > _MOST_SECONDS_BEHIND:
            raise UnavailableError(self._fault)

    def require_pauses(self, first_byte: float, last_byte: float) -> None:
        """Checks pictures that have no times: a link that keeps up falls idle between them."""
        self._busy += last_byte - first_byte
        self._since = min(self._since, first_byte)
        if (span := last_byte - self._since) > _MOST_SECONDS_BEHIND:
            if self._busy > _MOST_BUSY_SHARE * span:
                raise UnavailableError(self._fault)
            self._busy, self._since = 0.0, last_byte
