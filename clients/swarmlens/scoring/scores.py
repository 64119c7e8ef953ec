"""Classification scores, in plain Python so that a client without numpy can compute them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import sqrt
from statistics import NormalDist, fmean

from swarmlens.api.records import ClassScores, Scores

_Z_95 = NormalDist().inv_cdf(0.975)


def score(
    labels: Sequence[str],
    pairs: Iterable[tuple[str, str]],
    groups: Iterable[Hashable] = (),
    worth: float = 1,
) -> Scores:
    """Scores one or more (true label, predicted label) pairs. Related ones share a group.

    In the interval, each independent image counts as `worth` of one.
    """
    counts = Counter(pairs)
    classes = tuple(_class_scores(label, labels, counts) for label in labels)
    present = [scores for scores in classes if scores.images]
    images = counts.total()
    accuracy = sum(counts[label, label] for label in labels) / images
    low, high = wilson_interval(accuracy, worth * (independent_images(groups) or images))
    recall = fmean(scores.recall for scores in present)
    return Scores(
        images=images,
        accuracy=accuracy,
        accuracy_low=low,
        accuracy_high=high,
        balanced_accuracy=recall,
        precision=fmean(scores.precision for scores in present),
        recall=recall,
        f1=fmean(scores.f1 for scores in present),
        classes=classes,
    )


def _class_scores(
    label: str, labels: Sequence[str], counts: Counter[tuple[str, str]]
) -> ClassScores:
    row = tuple(counts[label, other] for other in labels)
    right, images = counts[label, label], sum(row)
    given = sum(counts[other, label] for other in labels)
    return ClassScores(
        label=label,
        images=images,
        precision=right / given if right else 0.0,
        recall=right / images if right else 0.0,
        f1=2 * right / (given + images) if right else 0.0,
        predicted=row,
    )


def independent_images(groups: Iterable[Hashable]) -> float:
    """Kish's effective sample size, if a group's images are all right or all wrong together.

    An image whose group is empty or 0 stands alone.
    """
    counts = Counter(groups)
    sizes = [size for group, size in counts.items() if group]
    alone = counts.total() - sum(sizes)
    return counts.total() ** 2 / max(1, alone + sum(size**2 for size in sizes))


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))
