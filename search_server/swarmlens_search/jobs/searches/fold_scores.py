"""Scores answers from cross-validation, with an interval for the model that is delivered."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from scipy.special import betaincinv

from swarmlens.api.records import Scores
from swarmlens.scoring.scores import independent_images, score

# The folds' fits share most of their images, so their mistakes are not independent, and the
# usual interval is about a fifth too narrow (Bates, Hastie and Tibshirani, 2023).
_WORTH_OF_AN_IMAGE = 2 / 3


def cross_validated_score(
    labels: Sequence[str],
    pairs: Iterable[tuple[str, str]],
    groups: Sequence[Hashable],
    learnt_more: float,
) -> Scores:
    """The delivered model has learnt from `learnt_more` times the images of a fold's fit."""
    scores = score(labels, pairs, groups, _WORTH_OF_AN_IMAGE)
    count = _WORTH_OF_AN_IMAGE * independent_images(groups)
    mistakes = count * (1 - scores.accuracy)
    # This is Clopper and Pearson's bound, since Wilson's is too tight when mistakes are few.
    least_error = betaincinv(mistakes, count - mistakes + 1, 0.025) if mistakes else 0
    # Errors may fall in proportion to the images.
    return replace(scores, accuracy_high=1 - float(least_error) / learnt_more)
