import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from swarmlens.scoring.scores import score
from swarmlens_search.jobs.searches.fold_scores import cross_validated_score

LABELS = ["a", "b", "c"]


@given(st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from(LABELS)), min_size=1))
def test_scores_match_scikit_learn_and_scipy(pairs):
    truth, given_labels = zip(*pairs, strict=True)
    ours = score(LABELS, pairs)
    theirs = metrics.precision_recall_fscore_support(
        truth, given_labels, labels=sorted(set(truth)), average="macro", zero_division=0
    )
    assert (ours.precision, ours.balanced_accuracy, ours.f1) == pytest.approx(theirs[:3])
    matrix = metrics.confusion_matrix(truth, given_labels, labels=LABELS)
    assert [list(row.predicted) for row in ours.classes] == matrix.tolist()
    test = binomtest(int(matrix.trace()), len(pairs))
    assert ours.accuracy == test.statistic
    interval = test.proportion_ci(method="wilson")
    assert (ours.accuracy_low, ours.accuracy_high) == pytest.approx(interval, abs=1e-9)


def test_related_images_do_not_narrow_the_interval():
    pairs = [("a", "a"), ("b", "b")] * 2
    clips = score("ab", pairs * 50, [1, 2, 3, 4] * 50)
    assert clips.accuracy_low == pytest.approx(score("ab", pairs).accuracy_low)


@given(st.integers(0, 300), st.sampled_from([4, 12]))
def test_a_cross_validated_interval_leaves_room_for_a_model_that_learns_more(wrong, folds):
    pairs = [("a", "b")] * wrong + [("a", "a")] * (300 - wrong)
    scores = cross_validated_score("ab", pairs, [0] * 300, folds / (folds - 1))
    assert scores.accuracy_low <= scores.accuracy <= scores.accuracy_high <= 1
    if wrong % 3 == 0:  # Then two thirds of them are a whole number, as scipy needs.
        exact = binomtest(wrong // 3 * 2, 200).proportion_ci().low
        assert 1 - scores.accuracy_high == pytest.approx(exact * (1 - 1 / folds), abs=1e-6)
