"""Tells which face of a frame is which face of the frames before it, by place and size alone."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from swarmlens_core.faces import Face

_SECONDS_REMEMBERED = 1.0
# A face is about 20 cm high, so someone who walks briskly covers eight times that in a second.
_SIDES_A_SECOND = 8
_MOST_SIDES = 3
_MOST_GROWTH = 2


class _Known(NamedTuple):
    face: Face
    seen: float
    missed_since: float = math.inf


class Identities:
    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}
        self._numbers = count(1)

    def of(self, faces: Sequence[Face], time: float) -> list[int]:
        """Gives each face its number. The frames must come in order."""
        free = {
            number: known
            for number, known in self._known.items()
            if time - known.missed_since <= _SECONDS_REMEMBERED
        }
        pairs = [
            (math.dist(face.centre, known.face.centre), index, number)
            for index, face in enumerate(faces)
            for number, known in free.items()
        ]
        found: dict[int, int] = {}
        for distance, index, number in sorted(pairs):
            is_open = index not in found and number in free
            if is_open and _could_be(free[number], faces[index], distance, time):
                found[index] = number
                del free[number]
        numbers = [found.get(index) or next(self._numbers) for index in range(len(faces))]
        self._known = {
            number: known._replace(missed_since=min(known.missed_since, time))
            for number, known in free.items()
        } | {number: _Known(face, time) for number, face in zip(numbers, faces, strict=True)}
        return numbers


def _could_be(known: _Known, face: Face, distance: float, time: float) -> bool:
    smaller, larger = sorted((known.face.side, face.side))
    sides = min(0.5 + _SIDES_A_SECOND * abs(time - known.seen), _MOST_SIDES)
    return distance <= sides * larger and larger <= _MOST_GROWTH * smaller
