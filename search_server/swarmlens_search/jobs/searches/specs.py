"""Checks a search request, and writes out its defaults."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import replace

from swarmlens.api.names import method_file
from swarmlens.api.records import (
    FACES,
    TEST,
    TRAIN,
    VALIDATION,
    WHOLE_PICTURE,
    Dataset,
    Model,
    SearchSpec,
    locator_name,
)
from swarmlens.datasets.overlap import is_region
from swarmlens.errors import InvalidInputError
from swarmlens_core.locators import LOCATORS
from swarmlens_search.datasets.folds import are_scarce
from swarmlens_search.families import FAMILIES
from swarmlens_search.families.pretrained.fitting import MOST_IMAGES
from swarmlens_search.families.pretrained.space import BODIES, PretrainedSpace
from swarmlens_search.families.space import Space
from swarmlens_search.plans.automatic.plan import AUTO, Automatic
from swarmlens_search.plans.catalogue import LADDER, PRETRAINED, PlanCatalogue, named, own_space
from swarmlens_search.plans.distilling import DISTIL, USUAL_TEACHER
from swarmlens_search.plans.fine_tuning import FINE_TUNE, tuning_spec
from swarmlens_search.recipes.presets import (
    DEFAULT,
    DEFAULT_MOST_BYTES,
    DEFAULT_MOST_MILLISECONDS,
    LADDER_BOUNDS,
    PRESETS,
)

DEFAULT_SHARE = 0.2

_OF_METHODS = {LADDER: LADDER_BOUNDS, DISTIL: LADDER_BOUNDS | {"teacher": USUAL_TEACHER}}


def completed(spec: SearchSpec, plans: PlanCatalogue, start: Model | None = None) -> SearchSpec:
    """The request with its defaults written out, so that a later release resumes it alike."""
    _check_numbers(spec)
    if start:
        spec = tuning_spec(spec, start)
    elif spec.method.lower() == FINE_TUNE:
        raise InvalidInputError("fine-tuning needs a model to start from: give --from")
    preset = named("preset", PRESETS, spec.preset) if spec.preset else DEFAULT
    method = spelled(spec.method) or (AUTO if _leaves_the_choice(spec) else preset.method)
    space = spelled(spec.space) or own_space(method) or preset.space
    if (spec.method, method) == ("", LADDER) and space != own_space(LADDER):
        method = "pso" if space in FAMILIES else "guided"
    seconds, is_space_given = spec.time_limit_seconds, bool(spec.space and not spec.method)
    if seconds is None and spec.trials is None:
        seconds = preset.seconds
    spec = replace(spec, preset=spec.preset.lower(), method=method, space=space)
    known = plans.keys(spec)
    require_known(spec.settings, known, f"{method} on {space}")
    inherited = {key: value for key, value in preset.settings.items() if key in known}
    inherited = plans.defaults(spec) | _OF_METHODS.get(method, {}) | inherited
    if method == AUTO:
        inherited |= {"rank_by": "loss"} | ({"rivals": "none"} if is_space_given else {})
    if method == AUTO and "networks" not in spec.settings:
        inherited["networks"] = ",".join(BODIES)
        spec = replace(
            spec,
            max_size_bytes=spec.max_size_bytes or DEFAULT_MOST_BYTES,
            max_latency_ms=spec.max_latency_ms or DEFAULT_MOST_MILLISECONDS,
        )
    spec = replace(spec, time_limit_seconds=seconds, settings=inherited | spec.settings)
    decoder = plans.space_for(spec)
    if (locator := decoder.recipe.locator or locator_name(spec)) not in LOCATORS:
        raise InvalidInputError(
            f"there is no locator {locator!r}: choose from {', '.join(LOCATORS)}"
        )
    if spec.region and locator != WHOLE_PICTURE:
        raise InvalidInputError("a region is classified whole: leave out --faces or --region")
    return decoder.checked(replace(spec, locator=locator, faces=locator == FACES))


def _leaves_the_choice(spec: SearchSpec) -> bool:
    """Any setting but those of the default search asks for `compact`, unless a space is named."""
    of_auto = {*PretrainedSpace.Settings.model_fields, *Automatic.Settings.model_fields}
    asks_for_scratch = set(spec.settings) - (of_auto - {"image_size"})
    is_open = not (spec.space or asks_for_scratch)
    return not spec.preset and (is_open or spec.space.lower() == PRETRAINED)


def may_cross_validate(spec: SearchSpec, dataset: Dataset) -> bool:
    """Says whether images are scarce, and the user has left it open how they are used."""
    is_open = not {TEST, VALIDATION} & set(dataset.parts) and not (
        spec.test_share or spec.validation_share
    )
    is_open &= not (TRAIN in dataset.parts and dataset.images_without_part)
    if (spec.method, spec.space) == (FINE_TUNE, PRETRAINED):
        return is_open and dataset.images <= MOST_IMAGES
    return is_open and spec.method == AUTO and are_scarce(dataset.images, len(dataset.labels))


def spelled(method: str) -> str:
    """Case matters only in a file's name."""
    return method if method_file(method) else method.lower()


def require_one_budget(spec: SearchSpec) -> None:
    if spec.trials is not None and "iterations" in spec.settings:
        raise InvalidInputError("trials and iterations both set the budget: give only one")


def require_known(keys: Iterable[str], known: list[str], owner: str) -> None:
    if unknown := sorted(set(keys) - set(known)):
        close = difflib.get_close_matches(unknown[0], set(known), n=5) or dict.fromkeys(known)
        raise InvalidInputError(f"{owner} has no setting {unknown[0]!r}: try {', '.join(close)}")


def for_dataset(
    spec: SearchSpec, space: Space, dataset: Dataset, start: Model | None = None
) -> SearchSpec:
    """Checks that they suit each other, and fills in the share of each part that is to be drawn."""

    def share(part: str, asked: float | None) -> float | None:
        if part not in dataset.parts:
            drawn_from = dataset.images_without_part or dataset.images
            less = (
                min(1, space.most_images_at_default_share / drawn_from) if part == VALIDATION else 1
            )
            return asked or DEFAULT_SHARE * less
        if asked is not None:
            raise InvalidInputError(
                f"the dataset has its own {part} folder, which is kept: leave out the {part} share"
            )
        return None

    if len(dataset.labels) < 2 and not (start and spec.space == PRETRAINED):
        raise InvalidInputError(
            f"the dataset has only the class {dataset.labels[0]!r}, and a classifier needs two or "
            "more: give the folder that holds the class folders"
        )
    new = sorted(set(dataset.labels) - set(start.labels)) if start else []
    is_whole = not start or set(start.labels) <= set(dataset.labels)
    if start and new and (space.recipe.locator or not (is_whole or spec.space == PRETRAINED)):
        raise InvalidInputError(
            f"the model has no class {new[0]!r}: give --label {new[0]}=NEW, with one of "
            + ", ".join(start.labels)
            + ", or add images of all of those, so that it can learn one more" * (not is_whole)
        )
    space.recipe.check_labels(start.labels if start else dataset.labels, dataset.labels)
    has_fixed_train = TRAIN in dataset.parts and dataset.images_without_part
    if spec.validation_share == 1 and VALIDATION not in dataset.parts and not has_fixed_train:
        raise InvalidInputError("a validation share of 1 leaves nothing to train on: add --train")
    if dataset.has_boxes and spec.region:
        raise InvalidInputError("each box is a crop already: leave out --region")
    if may_cross_validate(spec, dataset):
        return replace(spec, dataset=dataset.name)
    return replace(
        spec,
        dataset=dataset.name,
        test_share=share(TEST, spec.test_share),
        validation_share=share(VALIDATION, spec.validation_share),
    )


def _check_numbers(spec: SearchSpec) -> None:
    if spec.time_limit_seconds is not None and not 0 < spec.time_limit_seconds < math.inf:
        raise InvalidInputError("the time limit must be more than 0 seconds")
    for limit in (spec.max_size_bytes, spec.max_latency_ms):
        if limit is not None and not 0 < limit < math.inf:
            raise InvalidInputError("a limit of size or latency must be more than 0")
    if spec.region and not is_region(spec.region):
        raise InvalidInputError(
            "a region is X,Y,W,H in shares of the picture, and lies within it: 0.5,0,0.5,1 is "
            "the right half"
        )
    require_one_budget(spec)
    for part, share in ((TEST, spec.test_share), (VALIDATION, spec.validation_share)):
        if share is not None and not (0 < share < 1 or (part, share) == (VALIDATION, 1)):
            raise InvalidInputError(f"the {part} share must lie between 0 and 1, such as 0.2")
