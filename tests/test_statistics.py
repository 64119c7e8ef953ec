"""Against the values that follow from the two papers' own tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from swarmlens_search.jobs.comparisons.design import smallest_p
from swarmlens_search.plans.taguchi import L9
from swarmlens_search.reports.anova import analyse
from swarmlens_search.reports.document import Ranking
from swarmlens_search.reports.significance import (
    critical_difference,
    friedman,
    mean_ranks,
    pairs_to_detect,
    pairwise,
)
from swarmlens_search.reports.standings import Metric, Standings

# The mask paper's table 12: mean errors at test shares of 10% to 90%.
ERRORS = {
    "bat": [0, 0.0028, 0.0046, 0.0053, 0.0047, 0.0077, 0.0111, 0.0184, 0.0277],
    "pso": [0, 0.0034, 0.0041, 0.0049, 0.0051, 0.0083, 0.0128, 0.0192, 0.0285],
    "woa": [0.0008, 0.0024, 0.0047, 0.0054, 0.0052, 0.0106, 0.0124, 0.0206, 0.0286],
    "gwo": [0.0007, 0.0038, 0.006, 0.0053, 0.0066, 0.0116, 0.0124, 0.0209, 0.0282],
}
# The bees paper's table 5.
ACCURACIES = [67.96, 72.20, 70.90, 76.40, 78.44, 77.40, 77.74, 79.56, 80.34]


def test_the_mask_papers_wilcoxon_and_friedman_tests():
    found = [(t.first, t.second, t.wins, t.losses, t.p, t.holm_p) for t in pairwise(ERRORS)]
    expected = [
        ("bat", "pso", 31.5, 4.5, 0.0703, 0.211),
        ("bat", "woa", 42, 3, 0.0195, 0.098),
        ("bat", "gwo", 36, 0, 0.0078, 0.047),
        ("pso", "woa", 35, 10, 0.1523, 0.266),
        ("pso", "gwo", 41, 4, 0.0312, 0.125),
        ("woa", "gwo", 29, 7, 0.1328, 0.266),
    ]
    assert [(*row[:4], round(row[4], 4), round(row[5], 3)) for row in found] == expected
    chi_squared, p = friedman(ERRORS)
    assert (round(chi_squared, 2), round(p, 4)) == (12.45, 0.006)


@given(st.lists(st.integers(-3, 3).filter(bool), min_size=2, max_size=8))
def test_exact_p_with_ties_matches_scipy(differences):
    (test,) = pairwise({"a": differences, "b": [0] * len(differences)})
    assert test.p == pytest.approx(
        stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue
    )


def test_the_smallest_p_is_that_of_winning_every_pair():
    errors = {name: np.arange(7) * rank + rank for rank, name in enumerate("abc")}
    assert min(test.holm_p for test in pairwise(errors)) == pytest.approx(smallest_p(7, 3))


def in_words(errors, pairs_in_a_run=1):
    scores = {method: [1 - error for error in some] for method, some in errors.items()}
    return Standings(Metric("test accuracy", is_share=True), scores, pairs_in_a_run).in_words()


def test_findings_in_words():
    first, rest = in_words(ERRORS)
    assert first.startswith("bat beats gwo by 0.15 points of test accuracy")
    assert "cannot tell any other" in rest
    assert "between bat and pso" in rest
    (mixed,) = in_words({"a": [0.1] * 19 + [0.5], "b": [0.11] * 20})
    assert mixed.startswith("a usually beats b")
    assert mixed.endswith("worse by 1.00 points of test accuracy.")
    ordered = {name: [rank / 9] * 12 for rank, name in enumerate("abc")}
    assert in_words(ordered)[0].startswith("a beats b and c (corrected p ≤ 0.00146)")
    tied = dict.fromkeys("abc", (0.1, 0.2))
    assert friedman(tied) is None
    (text,) = in_words(tied, pairs_in_a_run=2)
    assert "cannot tell the methods apart" in text
    assert "give --runs 4 or more" in text
    assert smallest_p(8, 3) < 0.05 < smallest_p(6, 3)


def test_the_pairs_that_are_advised_do_find_the_gap_four_times_in_five():
    rng = np.random.default_rng(0)
    pairs = pairs_to_detect(rng.normal(0.4, 1, 20_000), tests=3)
    found = stats.wilcoxon(rng.normal(0.4, 1, (500, pairs)), axis=1).pvalue < 0.05 / 3
    assert 0.72 < found.mean() < 0.9


def test_ranks_and_the_critical_difference_of_demsars_example():
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)
    assert mean_ranks({"a": [1, 1], "b": [1, 2], "c": [3, 0]}) == {"a": 1.75, "b": 2.25, "c": 2}
    ranks = {"a": 1.0, "b": 1.5, "c": 2.0, "d": 2.7, "e": 5.0}
    assert Ranking("", "", ranks, 1.25).groups() == [(1.0, 2.0), (1.5, 2.7)]


def test_the_bees_papers_screening():
    anova = analyse(L9, [[value] for value in ACCURACIES])
    assert round(anova.grand_mean, 2) == 75.66
    assert [round(e.sum_of_squares, 4) for e in anova.effects] == [
        131.5832,
        12.3128,
        2.6984,
        0.0672,
    ]
    depth, rate, momentum, l2 = anova.effects
    assert (round(depth.f, 2), round(rate.f, 2)) == (95.16, 8.9)
    # The paper does not correct for its choice of the pooled factors.
    assert (round(depth.p / 3, 4), round(rate.p / 3, 3)) == (0.0004, 0.034)
    assert (momentum.pooled, momentum.p, l2.pooled, l2.p) == (True, None, True, None)


def test_a_factor_without_effect_is_found_once_in_twenty_screenings():
    noise = np.random.default_rng(0).normal(size=(500, 9, 1))
    found = [(effect.p or 1) < 0.05 for one in noise for effect in analyse(L9, one).effects]
    assert 0.02 < np.mean(found) < 0.055


def test_replicates_give_the_error_and_nothing_is_pooled():
    anova = analyse(L9, [[value - 1, value + 1] for value in ACCURACIES])
    assert (anova.error_sum_of_squares, anova.error_freedom) == (pytest.approx(18), 9)
    assert anova.effects[0].f == pytest.approx(2 * 131.5832 / 2 / 2)
    assert all(effect.p is not None for effect in anova.effects)
