"""Finds benchmarks by name."""

from collections.abc import Iterable

from swarmlens.errors import InvalidInputError
from swarmlens_search.benchmarks import functions, tables
from swarmlens_search.benchmarks.benchmark import Benchmark

BENCHMARKS: dict[str, type[Benchmark]] = {
    **dict.fromkeys(tables.NAMES, tables.TrainedNetworks),
    **dict.fromkeys(functions.NAMES, functions.Function),
}


def expanded(names: Iterable[str]) -> tuple[str, ...]:
    """A suite's name stands for all its benchmarks."""
    return tuple(dict.fromkeys(one for name in names for one in _matches(name)))


def _matches(name: str) -> list[str]:
    spelled = name.strip().lower().replace("\\", "/").rstrip("/")
    if found := [one for one in BENCHMARKS if spelled in (one, _suite_of(one))]:
        return found
    near = [one for one in BENCHMARKS if _suite_of(one) == _suite_of(spelled)]
    choices = near or dict.fromkeys(map(_suite_of, BENCHMARKS))
    raise InvalidInputError(f"there is no benchmark {name!r}: choose from {', '.join(choices)}")


def _suite_of(name: str) -> str:
    return name.partition("/")[0]
