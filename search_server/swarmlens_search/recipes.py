"""Checks a search request, and turns its names and settings into a plan."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from swarmlens.errors import InvalidInputError
from swarmlens.names import method_file
from swarmlens.records import TEST, VALIDATION, Dataset, Model, Search, SearchSpec
from swarmlens_search.masks.wardrobe import BARE, require_mask_labels
from swarmlens_search.methods.bayes import Bayes
from swarmlens_search.methods.bees import Bees
from swarmlens_search.methods.loading import MethodCatalogue
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.fine_tuning import FINE_TUNE, FineTuning, tuning_spec
from swarmlens_search.plans.hybrid import Hybrid
from swarmlens_search.plans.ladder import Ladder
from swarmlens_search.plans.plan import Plan
from swarmlens_search.plans.single import SingleMethod
from swarmlens_search.plans.taguchi import Taguchi
from swarmlens_search.settings import Settings, read_settings
from swarmlens_search.spaces import SPACES
from swarmlens_search.spaces.compact import CompactSpace
from swarmlens_search.spaces.space import Space

T = TypeVar("T")

DEFAULT_SECONDS = 300
DEFAULT_SHARE = 0.2
MAX_TRIALS = 100_000
LADDER, HYBRID, TAGUCHI = "ladder", "bayes-bees", "taguchi"
COMPACT, SECTIONS = "compact", "sections"
# On `compact`, a larger dataset gives a smaller share to validation, and more to training.
_MOST_IMAGES_AT_DEFAULT_SHARE = 25_000

# Methods that are plans of their own, each with its one space and its kinds of settings.
_PLANS: dict[str, tuple[str, tuple[type[Settings], ...]]] = {
    LADDER: (COMPACT, (Ladder.Settings,)),
    FINE_TUNE: (COMPACT, (FineTuning.Settings,)),
    HYBRID: (SECTIONS, (Hybrid.Settings, Bayes.Settings, Bees.Settings)),
    TAGUCHI: (SECTIONS, (Taguchi.Settings,)),
}
# The ladder sizes its networks by its budget, so it can be given room that a swarm would waste.
_LADDER_BOUNDS = {
    **{"image_size": "16..128", "width": "8..384"},
    **{"epochs": "400", "batch_size": "32..256"},
}


@dataclass(frozen=True)
class Preset:
    method: str
    space: str
    settings: dict[str, str]
    # The time limit if neither it nor a number of trials is given.
    seconds: float | None = None


DEFAULT = Preset(LADDER, COMPACT, {}, DEFAULT_SECONDS)
PRESETS = {
    "masks": Preset(
        LADDER,
        COMPACT,
        {
            **{"draw_masks": "true", "face_scale": "1.35", "least_face": "20", "image_size": "64"},
            **{"mirror": "1", "rotate": "0", "recolour": "0", "stop_when_perfect": "false"},
        },
        2 * DEFAULT_SECONDS,
    ),
    "mask-paper": Preset(
        "pso", "conv-dense", {"agents": "10", "iterations": "10", "image_size": "100"}
    ),
    "bees-paper": Preset(
        HYBRID, SECTIONS, {"epochs": "60", "batch_size": "256", "flip": "true", "image_size": "32"}
    ),
}


class Recipes:
    def __init__(self, methods: MethodCatalogue | None = None) -> None:
        self._methods = methods or MethodCatalogue()

    def completed(self, spec: SearchSpec, start: Model | None = None) -> SearchSpec:
        """The request with its defaults written out, so that a later release resumes it alike."""
        _check_numbers(spec)
        if start:
            spec = tuning_spec(spec, start)
        elif spec.method.lower() == FINE_TUNE:
            raise InvalidInputError("fine-tuning needs a model to start from: give --from")
        preset = _named("preset", PRESETS, spec.preset) if spec.preset else DEFAULT
        method = spec.method if method_file(spec.method) else spec.method.lower() or preset.method
        space = spec.space.lower() or (_PLANS[method][0] if method in _PLANS else preset.space)
        if (spec.method, method) == ("", LADDER) and space != COMPACT:
            method = "pso"
        seconds = spec.time_limit_seconds
        if seconds is None and spec.trials is None:
            seconds = preset.seconds
        spec = replace(spec, preset=spec.preset.lower(), method=method, space=space)
        known = self.keys(spec)
        require_known(spec.settings, known, f"{method} on {space}")
        inherited = {key: value for key, value in preset.settings.items() if key in known}
        inherited = (_LADDER_BOUNDS if method == LADDER else {}) | inherited
        spec = replace(spec, time_limit_seconds=seconds, settings=inherited | spec.settings)
        spec = replace(spec, faces=spec.faces or _draws_masks(spec))
        if spec.faces and space == COMPACT and _compact_settings(spec).aspect not in (None, 1):
            raise InvalidInputError("faces are cropped square: leave out aspect")
        return spec

    def keys(self, spec: SearchSpec) -> list[str]:
        return [key for kind in self._kinds(spec) for key in kind.model_fields]

    def plan_for(self, spec: SearchSpec) -> Plan:
        """`spec` must be completed."""
        for_space, own, *for_methods = (read_settings(k, spec.settings) for k in self._kinds(spec))
        plan: Plan
        if spec.method == LADDER:
            plan = Ladder(for_space, own, spec.seed, spec.trials)
        elif spec.method == FINE_TUNE:
            plan = FineTuning(for_space, own, spec.seed)
        elif spec.method == HYBRID:
            plan = Hybrid(for_space, own, spec.seed, spec.trials, *for_methods)
        elif spec.method == TAGUCHI:
            plan = Taguchi(for_space, own, spec.seed, spec.trials)
        else:
            space, method = SPACES[spec.space](for_space), self._method(spec.method)
            plan = SingleMethod(space, own, spec.seed, spec.trials, method, *for_methods)
        if not 1 <= plan.planned_trials <= MAX_TRIALS:
            raise InvalidInputError(f"a search takes 1 to {MAX_TRIALS:,} trials")
        return plan

    def space_for(self, search: Search) -> Space:
        """Needs no method, so a report can be made after a method's file has gone."""
        spec, kind = search.spec, SPACES[search.spec.space]
        if spec.method in _PLANS:
            space = self.plan_for(spec).space
        else:
            space = kind(read_settings(kind.Settings, spec.settings))
        if search.data:
            space.largest_input = search.data.largest_height, search.data.largest_width
        return space

    def _kinds(self, spec: SearchSpec) -> tuple[type[Settings], ...]:
        """The settings of the space, of the plan, and of each method."""
        for_space = _named("space", SPACES, spec.space).Settings
        if spec.method not in _PLANS:
            return for_space, SingleMethod.Settings, self._method(spec.method).Settings
        space, kinds = _PLANS[spec.method]
        if spec.space != space:
            raise InvalidInputError(f"{spec.method} runs only on the space {space}")
        return for_space, *kinds

    def _method(self, name: str) -> type[Method]:
        if method := self._methods.get(name):
            return method
        choices = ", ".join([*self._methods.names(), *_PLANS])
        raise InvalidInputError(f"there is no method {name!r}: choose from {choices}")


def require_known(keys: Iterable[str], known: list[str], owner: str) -> None:
    if unknown := sorted(set(keys) - set(known)):
        close = difflib.get_close_matches(unknown[0], set(known), n=5) or dict.fromkeys(known)
        raise InvalidInputError(f"{owner} has no setting {unknown[0]!r}: try {', '.join(close)}")


def for_dataset(spec: SearchSpec, dataset: Dataset, start: Model | None = None) -> SearchSpec:
    """Checks that they suit each other, and fills in the share of each part that is to be drawn."""

    def share(part: str, asked: float | None) -> float | None:
        if part not in dataset.parts:
            is_capped = (part, spec.space) == (VALIDATION, COMPACT)
            drawn_from = dataset.images_without_part or dataset.images
            less = min(1, _MOST_IMAGES_AT_DEFAULT_SHARE / drawn_from) if is_capped else 1
            return asked or DEFAULT_SHARE * less
        if asked is not None:
            raise InvalidInputError(
                f"the dataset has its own {part} folder, which is kept: leave out the {part} share"
            )
        return None

    if start and (unknown := sorted(set(dataset.labels) - set(start.labels))):
        raise InvalidInputError(
            f"the model has no class {unknown[0]!r}: give --label {unknown[0]}=NEW, "
            f"with one of {', '.join(start.labels)}"
        )
    if _draws_masks(spec):
        require_mask_labels(start.labels if start else dataset.labels)
        if BARE not in dataset.labels:
            raise InvalidInputError(
                f"without {BARE} frames, nothing would check that a bare face stays red: add some"
            )
    if dataset.has_boxes and not spec.faces:
        raise InvalidInputError("boxes are matched to the faces that serving finds: add --faces")
    return replace(
        spec,
        dataset=dataset.name,
        test_share=share(TEST, spec.test_share),
        validation_share=share(VALIDATION, spec.validation_share),
    )


def _draws_masks(spec: SearchSpec) -> bool:
    return spec.space == COMPACT and _compact_settings(spec).draw_masks


def _compact_settings(spec: SearchSpec) -> CompactSpace.Settings:
    return read_settings(CompactSpace.Settings, spec.settings)


def _check_numbers(spec: SearchSpec) -> None:
    if spec.time_limit_seconds is not None and not 0 < spec.time_limit_seconds < math.inf:
        raise InvalidInputError("the time limit must be more than 0 seconds")
    for limit in (spec.max_size_bytes, spec.max_latency_ms):
        if limit is not None and not 0 < limit < math.inf:
            raise InvalidInputError("a limit of size or latency must be more than 0")
    if spec.trials is not None and "iterations" in spec.settings:
        raise InvalidInputError("trials and iterations both set the budget: give only one")
    for part, share in ((TEST, spec.test_share), (VALIDATION, spec.validation_share)):
        if share is not None and not (0 < share < 1 or (part, share) == (VALIDATION, 1)):
            raise InvalidInputError(f"the {part} share must lie between 0 and 1, such as 0.2")


def _named(kind: str, choices: Mapping[str, T], name: str) -> T:
    if name.lower() not in choices:
        raise InvalidInputError(f"there is no {kind} {name!r}: choose from {', '.join(choices)}")
    return choices[name.lower()]
