"""What every method must do. `swarmlens-check-method` runs this on a user's own."""

import itertools
import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer

from swarmlens.cli.running import run_command
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens_search.methods.loading import MethodCatalogue
from swarmlens_search.methods.method import Array, Method, checked_points

Function = Callable[[Array], Array]


def shifted(function: Function, seed: int, dimensions: int) -> Function:
    """Puts a function on the box ±5.12 and moves its optimum, as some methods seek the origin."""
    optimum = np.random.default_rng(1000 + seed).uniform(-4.1, 4.1, dimensions)
    return lambda points: function(points * 10.24 - 5.12 - optimum)


def sphere(x: Array) -> Array:
    return np.asarray((x**2).sum(axis=1))


def minimise(
    kind: type[Method], function: Function, dimensions: int, budget: int, seed: int
) -> Array:
    """Every point that the method asks for, driven as a search drives it."""
    method = kind(dimensions, np.random.default_rng(seed))
    seen = np.empty((0, dimensions))
    first = 0
    while len(seen) < budget:
        points = checked_points(method, method.ask((len(seen) - first) / (budget - first)))
        first, seen = first or len(points), np.vstack([seen, points])
        method.tell(points.copy(), function(points))
    return seen[:budget]


def stays_in_the_cube_whatever_the_errors(kind: type[Method]) -> None:
    patterns = ([0.0], [math.inf], [0.3, math.inf, 0.1], [1e-9, 1.0])
    for dimensions, errors in itertools.product((1, 4, 14), patterns):
        told = itertools.cycle(errors)
        minimise(kind, lambda points: np.fromiter(told, float, len(points)), dimensions, 25, 0)  # noqa: B023


def repeats_with_its_seed(kind: type[Method]) -> None:
    first, again, other = (minimise(kind, shifted(sphere, 0, 3), 3, 25, seed) for seed in (1, 1, 2))
    if not np.array_equal(first, again):
        raise SwarmlensError("the same seed gave other points: draw only from self.rng")
    if np.array_equal(first, other):
        raise SwarmlensError("another seed gave the same points: draw from self.rng")


def minimises_rather_than_maximises(kind: type[Method]) -> None:
    def mean_error(sign: int) -> float:
        functions = [shifted(sphere, seed, 4) for seed in range(5)]
        runs = (
            f(minimise(kind, lambda points, f=f: 1000 + sign * f(points), 4, 30, seed))  # type: ignore[misc]
            for seed, f in enumerate(functions)
        )
        return float(np.mean(list(runs)))

    if mean_error(+1) > mean_error(-1):
        raise SwarmlensError("it is drawn to high errors: lower is better")


CHECKS = (
    stays_in_the_cube_whatever_the_errors,
    repeats_with_its_seed,
    minimises_rather_than_maximises,
)


def check_method(
    method: Annotated[str, typer.Argument(metavar="METHOD", help="FILE.py:CLASS, or a name.")],
) -> None:
    """Run the conformance suite on a search method."""
    kind = MethodCatalogue(any_file=True).get(method)
    if kind is None:
        raise InvalidInputError(f"there is no method {method!r}: write FILE.py:CLASS")
    for check in CHECKS:
        print(f"{check.__name__.replace('_', ' ')}: ", end="", flush=True)
        check(kind)
        print("yes")


def main() -> None:
    run_command(check_method)
