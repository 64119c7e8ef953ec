"""Which searches a comparison consists of: methods × test shares × runs, on equal terms."""

import itertools
import math
from dataclasses import dataclass, replace

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Comparison, ComparisonSpec, SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens_search.jobs.comparisons.entrants import CONTROL, Entrant, with_control
from swarmlens_search.jobs.searches import specs
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.automatic.plan import AUTO
from swarmlens_search.plans.catalogue import BAYES_BEES, LADDER, TAGUCHI, PlanCatalogue, own_space
from swarmlens_search.plans.distilling import DISTIL
from swarmlens_search.plans.single import SingleMethod
from swarmlens_search.recipes.presets import DEFAULT, PRESETS
from swarmlens_search.settings import read_settings

DEFAULT_RUNS = 10
MAX_SEARCHES = 10_000
LEVEL = 0.05  # of significance
LEAST_P = 1e-300  # a smaller p is given as this, since it would soon be rounded to 0


@dataclass(frozen=True)
class Cell:
    search: str
    # It is written as an entrant, with any settings of its own.
    method: str
    # The share is None where the dataset has its own test part.
    test_share: float | None
    run: int
    seed: int


def completed(spec: ComparisonSpec, plans: PlanCatalogue) -> ComparisonSpec:
    """Adds the control, and fixes one space and one number of trials for all methods."""
    shared = spec.search
    if shared.method or shared.test_share is not None:
        raise InvalidInputError("give a comparison's methods and test shares in its own fields")
    specs.require_one_budget(shared)
    entrants = with_control(spec.methods)
    methods = [entrant.method for entrant in entrants]
    if TAGUCHI in methods:
        raise InvalidInputError("taguchi has nine fixed runs, so it cannot have an equal budget")
    for plan in {AUTO, LADDER, DISTIL}.intersection(methods):
        raise InvalidInputError(
            f"{plan}'s trials differ in effort, so it cannot have an equal budget"
        )
    if shared.settings.get("rank_by") == "loss":
        raise InvalidInputError("a comparison judges accuracy, so leave out rank_by")
    if BAYES_BEES in methods and "replicates" in shared.settings:
        raise InvalidInputError(
            f"{BAYES_BEES} has no replicates, so it could not have an equal budget"
        )
    if "stop_when_perfect" in shared.settings:
        raise InvalidInputError(
            "a comparison never stops a search early: leave out stop_when_perfect"
        )
    runs, shares = spec.runs or DEFAULT_RUNS, tuple(dict.fromkeys(spec.test_shares))
    if not 1 <= runs * len(methods) * max(1, len(shares)) <= MAX_SEARCHES:
        raise InvalidInputError(f"a comparison takes 1 to {MAX_SEARCHES:,} searches")

    bare = [specs.completed(replace(shared, method=m, settings={}), plans) for m in methods]
    space = specs.spelled(shared.space) or next(
        filter(None, map(own_space, methods)), bare[0].space
    )
    known = [key for one in bare for key in plans.keys(replace(one, space=space))]
    specs.require_known(shared.settings, known, f"this comparison on {space}")
    # What the control takes besides its own settings belongs to the space or the budget.
    equal = set(plans.keys(replace(shared, method=CONTROL, space=space))) - {"agents"}
    for entrant, one in zip(entrants, bare, strict=True):
        own = [key for key in plans.keys(replace(one, space=space)) if key not in equal]
        specs.require_known(entrant.settings, own, f"{method_label(entrant.method)} by itself")
    settings = PRESETS.get(shared.preset.lower(), DEFAULT).settings | shared.settings
    shared = with_one_budget(replace(shared, space=space), settings)
    return ComparisonSpec(shared, tuple(map(str, entrants)), shares, runs)


def with_one_budget(shared: SearchSpec, settings: dict[str, str]) -> SearchSpec:
    """Turns `agents` and `iterations` into a number of trials, unless one is given."""
    trials = shared.trials
    if trials is None:
        iterations = read_settings(SingleMethod.Settings, settings).iterations
        iterations = Method.default_iterations if iterations is None else iterations
        trials = Method.points_in(iterations, read_settings(Method.Settings, settings))
    kept = {key: value for key, value in shared.settings.items() if key != "iterations"}
    return replace(shared, trials=trials, settings=kept)


def cells(comparison: Comparison) -> list[Cell]:
    """Lists the searches run by run, so that the pairs of an unfinished comparison are whole."""
    spec, found = comparison.spec, list[Cell]()
    shares: tuple[float | None, ...] = spec.test_shares or (None,)
    for run in range(spec.runs):
        for index, share in enumerate(shares):
            # All methods of a pair have one seed, and every pair has another.
            seed = (spec.search.seed + run * len(shares) + index) % 2**32
            for method in spec.methods:
                name = f"searches/{id_of(comparison.name)}-{len(found)}"
                found.append(Cell(name, method, share, run, seed))
    return found


def search_spec(comparison: Comparison, cell: Cell, plans: PlanCatalogue) -> SearchSpec:
    shared, entrant = comparison.spec.search, Entrant.parse(cell.method)
    spec = replace(shared, method=entrant.method, test_share=cell.test_share, seed=cell.seed)
    settings = shared.settings | entrant.settings | {"stop_when_perfect": "false"}
    if comparison.effort:
        settings["effort"] = repr(comparison.effort)
    known = plans.keys(spec)
    own = {key: value for key, value in settings.items() if key in known}
    return replace(spec, settings=own, time_limit_seconds=None)


def settings_by_method(comparison: Comparison, plans: PlanCatalogue) -> dict[str, dict[str, str]]:
    by_method = {}
    for cell in cells(comparison)[: len(comparison.spec.methods)]:
        settings = specs.completed(search_spec(comparison, cell, plans), plans).settings
        # A preset's `iterations` have already become the comparison's number of trials.
        by_method[cell.method] = {key: v for key, v in settings.items() if key != "iterations"}
    return by_method


def smallest_p(pairs: int, methods: int) -> float:
    """What a method that wins every pair gets from Wilcoxon's test, after Holm's correction."""
    return min(1.0, max(LEAST_P, 2 * 0.5**pairs * math.comb(methods, 2)))


def least_pairs(methods: int) -> int:
    """With fewer pairs than this, no difference can be significant."""
    return next(pairs for pairs in itertools.count(1) if smallest_p(pairs, methods) < LEVEL)


def least_runs(spec: ComparisonSpec) -> int:
    return math.ceil(least_pairs(len(spec.methods)) / pairs_in_a_run(spec))


def pairs_in_a_run(spec: ComparisonSpec) -> int:
    """Benchmarks share a run's seed, so together they give only one independent pair."""
    return max(1, len(spec.test_shares))
