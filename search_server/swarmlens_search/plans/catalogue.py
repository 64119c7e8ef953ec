"""Builds the plan that a request names, with the settings that belong to it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from swarmlens.api.records import DataSummary, SearchSpec, Trial
from swarmlens.errors import InvalidInputError
from swarmlens_search.families import FAMILIES
from swarmlens_search.families.own.loading import SpaceCatalogue
from swarmlens_search.families.space import Space
from swarmlens_search.methods.bayes import Bayes
from swarmlens_search.methods.bees import Bees
from swarmlens_search.methods.loading import MethodCatalogue
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.automatic import tuning
from swarmlens_search.plans.automatic.plan import AUTO, Automatic
from swarmlens_search.plans.distilling import DISTIL, Distilling
from swarmlens_search.plans.fine_tuning import FINE_TUNE, FineTuning
from swarmlens_search.plans.hybrid import Hybrid
from swarmlens_search.plans.ladder import Ladder
from swarmlens_search.plans.plan import Plan, Rival
from swarmlens_search.plans.single import SingleMethod
from swarmlens_search.plans.taguchi import Taguchi
from swarmlens_search.plans.updating import Updating
from swarmlens_search.recipes.presets import LADDER_BOUNDS, has_tight_limits
from swarmlens_search.settings import Settings, default_texts, read_settings

MAX_TRIALS = 100_000
LADDER, BAYES_BEES, TAGUCHI = "ladder", "bayes-bees", "taguchi"
COMPACT, SECTIONS, PRETRAINED, FINE_TUNED = "compact", "sections", "pretrained", "fine-tuned"

# Methods that are plans of their own, each with its spaces and its kinds of settings.
_PLANS: dict[str, tuple[tuple[str, ...], tuple[type[Settings], ...]]] = {
    AUTO: ((PRETRAINED,), (Automatic.Settings,)),
    LADDER: ((COMPACT,), (Ladder.Settings,)),
    DISTIL: ((COMPACT,), (Distilling.Settings,)),
    FINE_TUNE: ((COMPACT, PRETRAINED, FINE_TUNED), (FineTuning.Settings,)),
    BAYES_BEES: ((SECTIONS, FINE_TUNED), (Hybrid.Settings, Bayes.Settings, Bees.Settings)),
    TAGUCHI: ((SECTIONS,), (Taguchi.Settings,)),
}
# These are the settings of the default search's rivals. At this width, any input is within its
# default limits.
_RIVAL_SETTINGS = {COMPACT: LADDER_BOUNDS | {"width": "8..256"}, FINE_TUNED: tuning.SETTINGS}


class PlanCatalogue:
    def __init__(
        self, methods: MethodCatalogue | None = None, spaces: SpaceCatalogue | None = None
    ) -> None:
        self._methods = methods or MethodCatalogue()
        self._spaces = spaces or SpaceCatalogue()

    def keys(self, spec: SearchSpec) -> list[str]:
        return [key for kind in self._kinds(spec) for key in kind.model_fields]

    def defaults(self, spec: SearchSpec) -> dict[str, str]:
        texts = {k: text for kind in self._kinds(spec) for k, text in default_texts(kind).items()}
        if spec.method not in _PLANS and spec.trials is None:
            texts["iterations"] = str(self._method(spec.method).default_iterations)
        return texts

    def plan_for(self, spec: SearchSpec, data: DataSummary | None = None) -> Plan:
        """`spec` must be completed. A plan that is to be run needs the search's `data`."""
        own: Any
        own, *for_methods = (read_settings(kind, spec.settings) for kind in self._kinds(spec)[1:])
        space: Any = _space(self._spaces.as_begun(spec), spec, data)
        plan: Plan
        if spec.method == AUTO:
            method, rival_named = self._method(own.swarm), partial(_rival, spec, data)
            plan = Automatic(space, own, spec.seed, spec.trials, method, rival_named)
        elif (spec.method, spec.space) == (FINE_TUNE, PRETRAINED):
            plan = Updating(space, spec.seed)
        elif spec.method in (LADDER, DISTIL):
            plan = (Ladder if spec.method == LADDER else Distilling)(
                space, own, spec.seed, spec.trials
            )
        elif spec.method == FINE_TUNE:
            plan = FineTuning(space, own, spec.seed)
        elif spec.method == BAYES_BEES:
            plan = Hybrid(space, own, spec.seed, spec.trials, *for_methods)
        elif spec.method == TAGUCHI:
            plan = Taguchi(space, own, spec.seed, spec.trials)
        else:
            method = self._method(spec.method)
            plan = SingleMethod(space, own, spec.seed, spec.trials, method, *for_methods)
        if not 1 <= plan.planned_trials <= MAX_TRIALS:
            raise InvalidInputError(f"a search takes 1 to {MAX_TRIALS:,} trials")
        return plan

    def space_for(
        self, spec: SearchSpec, data: DataSummary | None = None, trial: Trial | None = None
    ) -> Space:
        """It needs no method, so a report can be made after a method's file has gone."""
        if trial and spec.method == AUTO and trial.space != spec.space:
            teacher = json.loads(trial.candidate).get("teacher")
            return _rival(spec, data, trial.space, {"teacher": teacher} if teacher else {}).space
        if spec.method in _PLANS and spec.method != AUTO:
            return self.plan_for(spec, data).space
        return _space(self._spaces.as_begun(spec), spec, data)

    def _kinds(self, spec: SearchSpec) -> tuple[type[Settings], ...]:
        """The settings of the space, of the plan, and of each method."""
        for_space = self._spaces.get(spec.space).Settings
        if spec.method not in _PLANS:
            others = SingleMethod.Settings, self._method(spec.method).Settings
            return self._spaces.settings_beside(spec.space, others), *others
        spaces, kinds = _PLANS[spec.method]
        if spec.space not in spaces:
            raise InvalidInputError(f"{spec.method} runs only on the space {' or '.join(spaces)}")
        return for_space, *kinds

    def _method(self, name: str) -> type[Method]:
        if method := self._methods.get(name):
            return method
        choices = ", ".join([*self._methods.names(), *_PLANS])
        raise InvalidInputError(f"there is no method {name!r}: choose from {choices}")


def _space(kind: type[Space], spec: SearchSpec, data: DataSummary | None) -> Space:
    settings = read_settings(kind.Settings, spec.settings)
    return kind(settings, (data.largest_height, data.largest_width)) if data else kind(settings)


def _rival(spec: SearchSpec, data: DataSummary | None, name: str, own: dict[str, str]) -> Rival:
    if name == COMPACT and not has_tight_limits(spec):  # Only those would need smaller inputs.
        own = {"image_size": "28..128"} | own
    shared = {key: spec.settings[key] for key in Space.Settings.model_fields}
    space: Any = _space(
        FAMILIES[name].space, replace(spec, settings=_RIVAL_SETTINGS[name] | shared | own), data
    )
    if name == COMPACT:
        return Ladder(space, Ladder.Settings(), spec.seed, None)
    return tuning.Tuning(space, spec.seed)


def own_space(method: str) -> str | None:
    """The space that this method runs on unless another is named, if it is bound to any."""
    return _PLANS[method][0][0] if method in _PLANS else None


def named[T](kind: str, choices: Mapping[str, T], name: str) -> T:
    if name.lower() not in choices:
        raise InvalidInputError(f"there is no {kind} {name!r}: choose from {', '.join(choices)}")
    return choices[name.lower()]
