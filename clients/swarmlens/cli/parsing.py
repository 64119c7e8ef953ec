"""Reads the durations, sizes and pairs that users type."""

import re
from contextlib import suppress

from swarmlens.errors import InvalidInputError

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)\s*"
_DURATION = re.compile(
    rf"(?:{_NUMBER}h(?:ours?)?\s*)?(?:{_NUMBER}m(?:ins?|inutes?)?\s*)?"
    rf"(?:{_NUMBER}s(?:ecs?|econds?)?)?"
)


def parse_duration(text: str) -> float:
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or not any(match.groups()):
        raise InvalidInputError(f"{text!r} is not a duration: give a unit, as in 90s, 10m or 1h30m")
    hours, minutes, seconds = (float(number or 0) for number in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def parse_size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    with suppress(ValidationError):
        if text.strip()[-1:].isalpha():
            return int(TypeAdapter(ByteSize).validate_python(text))
    raise InvalidInputError(f"{text!r} is not a size: give a unit, as in 500kB or 2MB")


def parse_latency(text: str) -> float:
    """Returns the latency in milliseconds."""
    if not (match := re.fullmatch(rf"{_NUMBER}(ms|us|µs|s)", text.strip().lower())):
        raise InvalidInputError(f"{text!r} is not a latency: give a unit, as in 0.5ms or 200us")
    return float(match[1]) * {"s": 1000, "ms": 1}.get(match[2], 0.001)


def parse_pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    parsed = {}
    for pair in pairs or []:
        key, equals, value = pair.rpartition("=")
        if not equals:
            raise InvalidInputError(f"{option} {pair} has no value: write it as {pair}=VALUE")
        parsed[key.strip()] = value.strip()
    return parsed


def parse_region(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(","))) if text else ()
    except ValueError:
        raise InvalidInputError(
            f"{text!r} is not a region: give X,Y,W,H, as in 0.5,0,0.5,1"
        ) from None
