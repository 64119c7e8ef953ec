"""Checks a search request, and turns its names and settings into objects."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from swarmlens.errors import InvalidInputError
from swarmlens.records import TEST, VALIDATION, Dataset, SearchSpec
from swarmlens_search.methods import METHODS
from swarmlens_search.plans.swarm import SwarmPlan
from swarmlens_search.settings import read_settings
from swarmlens_search.spaces import SPACES
from swarmlens_search.spaces.space import Space

T = TypeVar("T")

DEFAULT_SECONDS = 300
DEFAULT_SHARE = 0.2
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Preset:
    method: str
    space: str
    settings: dict[str, str]


DEFAULT = Preset("pso", "conv-dense", {})
PRESETS = {
    "mask-paper": Preset(
        "pso", "conv-dense", {"agents": "10", "iterations": "10", "image_size": "100"}
    ),
}


@dataclass(frozen=True)
class Recipe:
    space: Space
    plan: SwarmPlan


def completed(spec: SearchSpec) -> SearchSpec:
    """The request with every default written out, so that a later release resumes it alike."""
    preset = _named("preset", PRESETS, spec.preset) if spec.preset else DEFAULT
    seconds = spec.time_limit_seconds
    if seconds is None and not spec.preset and spec.trials is None:
        seconds = DEFAULT_SECONDS
    if seconds is not None and not 0 < seconds < math.inf:
        raise InvalidInputError("the time limit must be more than 0 seconds")
    if spec.trials is not None and "iterations" in spec.settings:
        raise InvalidInputError("trials and iterations both set the budget: give only one")
    for part, share in ((TEST, spec.test_share), (VALIDATION, spec.validation_share)):
        if share is not None and not 0 < share < 1:
            raise InvalidInputError(f"the {part} share must lie between 0 and 1, such as 0.2")
    return replace(
        spec,
        preset=spec.preset.lower(),
        method=spec.method.lower() or preset.method,
        space=spec.space.lower() or preset.space,
        time_limit_seconds=seconds,
        settings=preset.settings | spec.settings,
    )


def recipe_for(spec: SearchSpec) -> Recipe:
    """`spec` must be completed."""
    method = _named("method", METHODS, spec.method)
    space = _named("space", SPACES, spec.space)
    kinds = (method.Settings, space.Settings, SwarmPlan.Settings)
    known = [key for kind in kinds for key in kind.model_fields]
    if unknown := sorted(set(spec.settings) - set(known)):
        close = difflib.get_close_matches(unknown[0], known, n=5)
        raise InvalidInputError(
            f"{spec.method} on {spec.space} has no setting {unknown[0]!r}: "
            f"try {', '.join(close or known)}"
        )
    for_method, for_space, for_plan = (read_settings(kind, spec.settings) for kind in kinds)
    plan = SwarmPlan(method, for_method, for_plan, spec.trials, spec.seed)
    if not 1 <= plan.planned_trials <= MAX_TRIALS:
        raise InvalidInputError(f"a search takes 1 to {MAX_TRIALS:,} trials")
    return Recipe(space(for_space), plan)


def with_shares(spec: SearchSpec, dataset: Dataset) -> SearchSpec:
    """Fills in the share of each part that the dataset does not bring itself."""

    def share(part: str, asked: float | None) -> float | None:
        if part not in dataset.parts:
            return asked or DEFAULT_SHARE
        if asked is not None:
            raise InvalidInputError(
                f"the dataset has its own {part} folder, which is kept: leave out the {part} share"
            )
        return None

    return replace(
        spec,
        dataset=dataset.name,
        test_share=share(TEST, spec.test_share),
        validation_share=share(VALIDATION, spec.validation_share),
    )


def _named(kind: str, choices: Mapping[str, T], name: str) -> T:
    if name.lower() not in choices:
        raise InvalidInputError(f"there is no {kind} {name!r}: choose from {', '.join(choices)}")
    return choices[name.lower()]
