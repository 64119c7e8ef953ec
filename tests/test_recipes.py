"""Spaces, settings and the checks on a search request."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens import Dataset, SearchSpec
from swarmlens.cli.options import parse_duration
from swarmlens.errors import InvalidInputError
from swarmlens_search.recipes import completed, recipe_for, with_shares


def recipe(**fields):
    return recipe_for(completed(SearchSpec(**fields)))


def test_the_corners_are_the_papers_bounds():
    space = recipe(preset="mask-paper").space
    low, high = space.decode([0] * 14), space.decode([1] * 14)
    assert (low.filters, low.neurons, low.epochs, low.batch_size) == ((8,), (10,), 5, 8)
    assert (high.filters, high.neurons) == ((16, 16, 32, 32, 64), (150,) * 5)
    assert (high.epochs, high.batch_size, high.image_size) == (50, 128, 100)


def test_every_value_of_a_gene_has_the_same_chance():
    space = recipe().space
    candidates = [space.decode([gene] * 14) for gene in (np.arange(500) + 0.5) / 500]
    assert Counter(c.batch_size for c in candidates) == dict.fromkeys((8, 16, 32, 64, 128), 100)
    assert Counter(len(c.filters) for c in candidates) == dict.fromkeys(range(1, 6), 100)


@given(st.lists(st.floats(0, 1), min_size=14, max_size=14))
def test_changed_bounds_hold_and_unused_genes_have_no_effect(point):
    settings = {"conv_layers": "1..2", "epochs": "7", "filters_1": "3-4", "batch_size": "4..20"}
    space = recipe(settings=settings).space
    candidate = space.decode(point)
    assert candidate.epochs == 7
    assert candidate.filters[0] in (3, 4)
    assert candidate.batch_size in (4, 8, 16)
    assert space.decode([*point[:6], 0, 1, 0, *point[9:]]) == candidate


def test_only_a_search_with_no_other_budget_gets_five_minutes():
    specs = (SearchSpec(), SearchSpec(trials=5), SearchSpec(preset="mask-paper"))
    assert [completed(spec).time_limit_seconds for spec in specs] == [300, None, None]
    assert recipe(preset="mask-paper").plan.planned_trials == 110


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"method": "ants"}, "choose from pso"),
        ({"preset": "nope"}, "mask-paper"),
        ({"settings": {"epoch": "3"}}, "try epochs"),
        ({"method": "gwo", "settings": {"c1": "1"}}, "no setting 'c1'"),
        ({"settings": {"epochs": "9..3"}}, "epochs=9..3.*lower end first"),
        ({"settings": {"c1": "nan"}}, "c1=nan"),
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
    spec = with_shares(SearchSpec(), dataset)
    assert (spec.test_share, spec.validation_share) == (None, 0.2)
    with pytest.raises(InvalidInputError, match="own test folder"):
        with_shares(SearchSpec(test_share=0.3), dataset)


def test_durations():
    texts = ("90s", "10m", "1h30m", "1.5 min", " 2H ")
    assert [parse_duration(text) for text in texts] == [90, 600, 5400, 90, 7200]
    for text in ("90", "", "soon", "-5s"):
        with pytest.raises(InvalidInputError, match="give a unit"):
            parse_duration(text)
