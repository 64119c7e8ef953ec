"""Any of mealpy's optimisers, by the name of its class. They propose one point at a time."""

import difflib
import logging
import math
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra
from swarmlens_search.methods.library_loop import LibraryLoop, Loop, Objective
from swarmlens_search.methods.method import Array, Method

_PROBED_DIMENSIONS, _PROBED_EPOCHS = 4, 10


class Mealpy(LibraryLoop):
    title = "an optimiser of mealpy"

    class Settings(Method.Settings):
        agents: int = Field(10, ge=5, le=1000)
        optimiser: str = "OriginalPSO"

        @model_validator(mode="after")
        def _can_resume(self) -> Self:
            require_extra("mealpy", "the method mealpy")
            _require_repeatable(self.optimiser, self.agents)
            return self

    def loop(self) -> Loop:
        s = self.settings
        epochs = max(1, math.ceil(self.problem.trials / s.agents) - 1)
        return _loop(s.optimiser, s.agents, epochs, self.dimensions)


def _loop(name: str, agents: int, epochs: int, dimensions: int) -> Loop:
    import mealpy

    kind = _optimiser(name)
    # Unless it logs to the console, mealpy draws a progress bar, so it logs there unheard.
    logging.getLogger(f"{kind.__module__}.{kind.__name__}").disabled = True

    def solve(objective: Objective, seed: int) -> None:
        problem = {
            "obj_func": lambda point: float(objective(point[None])[0]),
            "bounds": mealpy.FloatVar([0.0] * dimensions, [1.0] * dimensions),
            "log_to": "console",
        }
        kind(epoch=epochs, pop_size=agents).solve(problem, seed=seed)

    return solve


@cache
def _optimiser(name: str) -> Any:
    import mealpy

    known = mealpy.get_all_optimizers(verbose=False)
    by_name = {key.lower(): key for key in known}
    if name.lower() not in by_name:
        close = difflib.get_close_matches(f"original{name.lower()}", by_name, n=3, cutoff=0)
        choices = ", ".join(by_name[key] for key in close)
        raise InvalidInputError(f"mealpy has no optimiser {name!r}: try {choices}")
    return known[by_name[name.lower()]]


@cache
def _require_repeatable(name: str, agents: int) -> None:
    """One that draws from a generator which no seed reaches could neither pair nor resume."""
    _optimiser(name)

    def proposals() -> Array:
        seen = []

        def objective(points: Array) -> Array:
            seen.append(points.copy())
            return np.asarray(((points - 0.3) ** 2).sum(axis=1))

        try:
            with np.errstate(all="ignore"):
                _loop(name, agents, _PROBED_EPOCHS, _PROBED_DIMENSIONS)(objective, 0)
        except Exception as error:
            raise InvalidInputError(
                f"mealpy's {name} does not run with agents={agents}: {error}"
            ) from error
        return np.vstack(seen)

    if not np.array_equal(proposals(), proposals(), equal_nan=True):
        raise InvalidInputError(f"mealpy's {name} does not repeat with its seed: choose another")
