"""Spaces, settings and the checks on a search request."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens import Comparison, ComparisonSpec, Dataset, SearchSpec
from swarmlens.cli.parsing import parse_duration, parse_latency, parse_size
from swarmlens.errors import InvalidInputError
from swarmlens.models import MASK_MODEL
from swarmlens_core.model_file import Classifier
from swarmlens_search.families.compact.space import CompactSpace
from swarmlens_search.jobs.comparisons import design
from swarmlens_search.jobs.searches import specs
from swarmlens_search.methods import METHODS
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.recipes.presets import LADDER_BOUNDS


def completed(spec, start=None):
    return specs.completed(spec, PlanCatalogue(), start)


def for_dataset(spec, dataset):
    return specs.for_dataset(spec, PlanCatalogue().space_for(completed(spec)), dataset)


def recipe(**fields):
    return PlanCatalogue().plan_for(completed(SearchSpec(**fields)))


def test_the_corners_are_the_papers_bounds():
    space = recipe(preset="mask-paper").space
    low, high = space.decode([0] * 14), space.decode([1] * 14)
    assert (low.filters, low.neurons, low.epochs, low.batch_size) == ((8,), (10,), 5, 8)
    assert (high.filters, high.neurons) == ((16, 16, 32, 32, 64), (150,) * 5)
    assert (high.epochs, high.batch_size, high.image_size) == (50, 128, 100)


def test_every_value_of_a_gene_has_the_same_chance():
    space = recipe(space="conv-dense").space
    candidates = [space.decode([gene] * 14) for gene in (np.arange(500) + 0.5) / 500]
    assert Counter(c.batch_size for c in candidates) == dict.fromkeys((8, 16, 32, 64, 128), 100)
    assert Counter(len(c.filters) for c in candidates) == dict.fromkeys(range(1, 6), 100)


@given(st.lists(st.floats(0, 1), min_size=14, max_size=14))
def test_changed_bounds_hold_and_unused_genes_have_no_effect(point):
    settings = {"conv_layers": "1..2", "epochs": "7", "filters_1": "3-4", "batch_size": "4..20"}
    space = recipe(space="conv-dense", settings=settings).space
    candidate = space.decode(point)
    assert candidate.epochs == 7
    assert candidate.filters[0] in (3, 4)
    assert candidate.batch_size in (4, 8, 16)
    assert space.decode([*point[:6], 0, 1, 0, *point[9:]]) == candidate


def test_only_a_search_with_no_other_budget_gets_five_minutes():
    specs = (SearchSpec(), SearchSpec(trials=5), SearchSpec(preset="mask-paper"))
    assert [completed(spec).time_limit_seconds for spec in specs] == [300, None, None]
    assert recipe(preset="mask-paper").planned_trials == 110


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"method": "ants"}, "choose from pso.*ladder"),
        ({"preset": "nope"}, "mask-paper"),
        ({"settings": {"epoch": "3"}}, "try epochs"),
        ({"method": "gwo", "settings": {"c1": "1"}}, "no setting 'c1'"),
        ({"settings": {"width": "90..30"}}, "width=90..30.*lower end first"),
        ({"method": "pso", "settings": {"c1": "nan"}}, "c1=nan"),
        ({"method": "taguchi", "space": "conv-dense"}, "only on the space sections"),
        (
            {"method": "taguchi", "settings": {"depth_levels": "1,2,4"}},
            "within the bounds of depth",
        ),
        ({"method": "bees", "settings": {"sites": "9"}}, "nor sites exceed scouts"),
        ({"method": "bayes-bees", "settings": {"rate_factor": "2..3"}}, "must include 1"),
        ({"method": "mine.py:Mine"}, "runs no file that a client names"),
        ({"method": "ladder", "space": "sections"}, "only on the space compact"),
        ({"max_latency_ms": 0}, "more than 0"),
        ({"settings": {"width": "100"}}, "multiple of 8, such as 96 or 104"),
        ({"region": (100, 50, 200, 200)}, "shares of the picture"),
        ({"region": (0.5, 0, 0.5)}, "X,Y,W,H"),
        ({"region": (0, 0, 1, 1), "faces": True}, "leave out --faces"),
        ({"trials": 0}, "1 to 100,000"),
        ({"trials": 5, "settings": {"iterations": "2"}}, "only one"),
        ({"test_share": 20}, "between 0 and 1"),
        ({"time_limit_seconds": 0}, "more than 0"),
    ],
)
def test_a_bad_request_names_its_fault(fields, message):
    with pytest.raises(InvalidInputError, match=message):
        recipe(**fields)


def test_a_test_share_beside_a_test_folder_is_an_error():
    dataset = Dataset("datasets/a", 9, 9, ("a", "b"), ("train", "test"))
    spec = for_dataset(SearchSpec(), dataset)
    assert (spec.test_share, spec.validation_share) == (None, 0.2)
    with pytest.raises(InvalidInputError, match="own test folder"):
        for_dataset(SearchSpec(test_share=0.3), dataset)


def test_the_bees_paper_preset():
    plan = recipe(preset="bees-paper", settings={"retrainings": "0"})
    assert plan.planned_trials == 1 + 30 + 21 == plan.rounds(1)
    assert plan.rounds(16) == 1 + 7 + 2
    low, high = plan.space.decode([0] * 8), plan.space.decode([1] * 8)
    assert (low.depth, low.learning_rate, low.momentum, low.l2) == (1, 0.01, 0.8, 1e-10)
    assert (high.depth, high.learning_rate, high.momentum, high.l2) == (3, 1, 0.98, 0.01)
    assert (low.rate_factors, high.rate_factors, low.l2_factors) == (
        (0.9,) * 4,
        (1.1,) * 4,
        (1,) * 4,
    )
    assert (low.epochs, low.batch_size, low.flip, low.shift) == (60, 256, True, 4)
    assert plan.space.decode([0.5] * 8).learning_rate == 0.1


def test_durations():
    texts = ("90s", "10m", "1h30m", "1.5 min", " 2H ")
    assert [parse_duration(text) for text in texts] == [90, 600, 5400, 90, 7200]
    for text in ("90", "", "soon", "-5s"):
        with pytest.raises(InvalidInputError, match="give a unit"):
            parse_duration(text)


def test_sizes_and_latencies():
    assert [parse_size(text) for text in ("500kB", "2 mb", "1.5MiB")] == [5e5, 2e6, 1.5 * 2**20]
    assert [parse_latency(text) for text in ("0.5ms", "200 us", "1s")] == [0.5, 0.2, 1000]
    for parse in (parse_size, parse_latency):
        for text in ("2", "", "small", "-1MB"):
            with pytest.raises(InvalidInputError, match="give a unit"):
                parse(text)


def test_the_default_chooses_and_every_other_method_gets_its_space():
    cases = [
        ({}, "auto", "pretrained"),
        ({"settings": {"face_scale": "1.2"}}, "auto", "pretrained"),
        ({"settings": {"image_size": "32"}}, "ladder", "compact"),
        ({"space": "compact"}, "ladder", "compact"),
        ({"method": "gwo"}, "gwo", "compact"),
        ({"space": "sections"}, "pso", "sections"),
        ({"space": "fine-tuned", "method": "bayes-bees"}, "bayes-bees", "fine-tuned"),
    ]
    for fields, *expected in cases:
        spec = completed(SearchSpec(**fields))
        assert [spec.method, spec.space] == expected
    spec = completed(SearchSpec(max_latency_ms=40))
    assert (spec.max_latency_ms, spec.max_size_bytes) == (40, 25_000_000)


@given(
    st.lists(st.floats(0, 1), min_size=10, max_size=10), st.integers(4, 600), st.integers(4, 600)
)
def test_every_point_of_compact_is_a_network_on_one_of_its_views(point, height, width):
    space = CompactSpace(recipe(space="compact").space.settings, (height, width))
    candidate = space.decode(point)
    assert candidate.shape in space.shapes()
    assert candidate.image_size <= max(16, round((height * width) ** 0.5))
    assert space.decode(space.encode(candidate.hyperparameters())) == candidate


def test_a_large_dataset_gives_a_smaller_share_to_validation_but_not_in_the_papers_spaces():
    dataset = Dataset("datasets/a", 100_000, 9, ("a", "b"), ())
    specs = (SearchSpec(), SearchSpec(preset="mask-paper"), SearchSpec(validation_share=0.3))
    assert [for_dataset(completed(s), dataset).validation_share for s in specs] == pytest.approx(
        [0.02, 0.2, 0.3]
    )


@pytest.mark.parametrize("methods", [("pso", "bayes-bees"), ("bayes-bees", "pso")])
def test_a_comparison_takes_the_space_that_one_of_its_methods_needs(methods):
    spec = design.completed(ComparisonSpec(SearchSpec(), methods), PlanCatalogue())
    assert spec.search.space == "sections"


def test_a_validation_share_of_one_needs_other_images_to_train_on():
    spec = completed(SearchSpec(validation_share=1))
    with pytest.raises(InvalidInputError, match="add --train"):
        for_dataset(spec, Dataset("datasets/a", 10, 10, ("a", "b"), ()))


def test_widths_stay_within_their_bounds():
    widths = recipe(settings={"width": "20..60"}).space.widths()
    assert (widths[0], widths[-1]) == (24, 56)


@pytest.mark.parametrize("method", ["ladder", "bayes-bees", "taguchi", *METHODS])
def test_a_search_stores_every_default(method):
    if method == "optuna-gp":
        pytest.importorskip("torch")
    plans, spec = PlanCatalogue(), completed(SearchSpec(method=method))
    assert set(plans.keys(spec)) - set(spec.settings) <= {"aspect", "teacher"}
    bare = replace(spec, settings=LADDER_BOUNDS if method == "ladder" else {})
    stored, unstored = plans.plan_for(spec), plans.plan_for(bare)
    assert stored.planned_trials == unstored.planned_trials
    assert stored.space.settings == unstored.space.settings


def test_fine_tuning_the_mask_model_leaves_out_small_faces_as_its_training_did():
    model = Classifier(MASK_MODEL.read_bytes()).model
    assert completed(SearchSpec(), model).settings["least_face"] == "20"


@pytest.mark.parametrize("preset", ["", "mask-paper"])
def test_a_comparison_stores_settings_that_its_searches_accept(preset):
    plans = PlanCatalogue()
    spec = design.completed(ComparisonSpec(SearchSpec(preset=preset), ("gwo",)), plans)
    comparison = Comparison(name="comparisons/c", spec=spec, state="QUEUED", create_time=None)
    stored = design.settings_by_method(comparison, plans)["gwo"]
    assert stored["a_start"] == "2.0"
    assert recipe(method="gwo", preset=preset, trials=7, settings=stored).planned_trials == 7
