"""Makes confidences mean what they say, and finds from which confidence a label is sure."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import bdtr, log_softmax

from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.worker_jobs import Logits

_LEAST_SURE = 0.8
_ENOUGH_FOR_A_LABEL = 100
# A few images move the threshold only if luck would give so many mistakes this seldom.
_LEAST_LUCK = 0.05
_NEVER_CHECKED = 0.95  # This is for a label that no validation image was given with confidence.
_NEVER = 1.0
_SURE_PRECISION = 0.95


def logit_scale(logits: Logits, classes: Classes) -> float:
    """The factor on the logits that gives the least cross-entropy: one over the temperature."""
    # Platt's soft targets: without them a flawless small sample would claim certainty.
    doubt = 1 / (len(classes) + 2)
    targets = np.full(logits.shape, doubt / (logits.shape[1] - 1))
    targets[np.arange(len(classes)), classes] = 1 - doubt
    below_best = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    wanted = float(np.mean((targets * below_best).sum(axis=1)))

    def loss(logarithm: float) -> float:
        scale = math.exp(logarithm)
        return float(np.log(np.exp(scale * below_best).sum(axis=1)).mean()) - scale * wanted

    return math.exp(minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 1e-3}).x)


def sure_thresholds(probabilities: NDArray[np.floating], classes: Classes) -> list[float]:
    """Finds each label's least confidence from which its validation answers are 95% right."""
    given, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    thresholds = []
    for label in range(probabilities.shape[1]):
        own = (given == label) & (confidences >= _LEAST_SURE)
        if label in classes and label not in classes[given == label]:
            thresholds.append(_NEVER)
        elif not own.any() or label not in classes:
            thresholds.append(_NEVER_CHECKED)
        else:
            thresholds.append(_threshold(confidences[own], classes[own] == label))
    return thresholds


def pooled_sure_thresholds(probabilities: NDArray[np.floating], classes: Classes) -> list[float]:
    """With few images, the labels share one threshold, which rises only on clear evidence.

    On eight sets of 30 images a class, a threshold that followed every mistake was sure of fewer
    images than a fixed one, and was less often right.
    """
    if len(classes) >= _ENOUGH_FOR_A_LABEL * probabilities.shape[1]:
        return sure_thresholds(probabilities, classes)
    given, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    own, shared = confidences >= _LEAST_SURE, _LEAST_SURE
    right = (given == classes)[own]
    if not own.any() or bdtr(right.sum(), len(right), _SURE_PRECISION) < _LEAST_LUCK:
        shared = _threshold(confidences[own], right)
    return [shared if n in classes[given == n] else _NEVER for n in range(probabilities.shape[1])]


def _threshold(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> float:
    order = np.argsort(-confidences, kind="stable")
    precisions = np.cumsum(right[order]) / np.arange(1, len(order) + 1)
    if not len(passing := np.flatnonzero(precisions >= _SURE_PRECISION)):
        return _NEVER
    return _LEAST_SURE if passing[-1] == len(order) - 1 else float(confidences[order[passing[-1]]])


def balanced_mean(values: NDArray[np.generic], classes: Classes) -> float:
    """Every class weighs the same in it, however many images it has."""
    return float(np.average(values.astype(np.float64), weights=1 / np.bincount(classes)[classes]))


def balanced_loss(logits: Logits, classes: Classes) -> float:
    return -balanced_mean(log_softmax(logits, axis=1)[np.arange(len(classes)), classes], classes)
