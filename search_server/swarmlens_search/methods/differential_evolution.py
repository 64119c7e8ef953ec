"""SciPy's differential evolution."""

from typing import Literal

import numpy as np
from pydantic import Field

from swarmlens_search.methods.library_loop import LibraryLoop, Loop, Objective
from swarmlens_search.methods.method import Method


class DifferentialEvolution(LibraryLoop):
    title = "SciPy's differential evolution"

    class Settings(Method.Settings):
        agents: int = Field(10, ge=5, le=1000)
        strategy: Literal["best1bin", "rand1bin", "randtobest1bin", "currenttobest1bin"] = (
            "best1bin"
        )
        mutation_low: float = Field(0.5, ge=0, lt=2)
        mutation_high: float = Field(1.0, ge=0, lt=2)
        recombination: float = Field(0.7, ge=0, le=1)

    def loop(self) -> Loop:
        from scipy.optimize import differential_evolution  # it would slow the server's start

        s, dimensions = self.settings, self.dimensions

        def solve(objective: Objective, seed: int) -> None:
            rng = np.random.default_rng(seed)
            differential_evolution(
                lambda columns: objective(columns.T),
                [(0, 1)] * dimensions,
                strategy=s.strategy,
                maxiter=2**31,
                tol=0,
                mutation=(s.mutation_low, s.mutation_high),
                recombination=s.recombination,
                seed=rng,
                polish=False,
                init=rng.random((s.agents, dimensions)),
                updating="deferred",
                vectorized=True,
            )

        return solve
