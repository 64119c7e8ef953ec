"""Makes confidences mean what they say, and finds from which confidence a label is sure."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.worker_jobs import Logits

_LEAST_SURE = 0.8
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
        answers = np.flatnonzero((given == label) & (confidences >= _LEAST_SURE))
        answers = answers[np.argsort(-confidences[answers], kind="stable")]
        precisions = np.cumsum(classes[answers] == label) / np.arange(1, len(answers) + 1)
        passing = np.flatnonzero(precisions >= _SURE_PRECISION)
        if label in classes and label not in classes[given == label]:
            thresholds.append(_NEVER)
        elif not len(answers) or label not in classes:
            thresholds.append(_NEVER_CHECKED)
        elif not len(passing):
            thresholds.append(_NEVER)
        elif passing[-1] == len(answers) - 1:
            thresholds.append(_LEAST_SURE)
        else:
            thresholds.append(float(confidences[answers[passing[-1]]]))
    return thresholds


def balanced_mean(values: NDArray[np.generic], classes: Classes) -> float:
    """Every class weighs the same in it, however many images it has."""
    return float(np.average(values.astype(np.float64), weights=1 / np.bincount(classes)[classes]))


def balanced_loss(logits: Logits, classes: Classes) -> float:
    return -balanced_mean(log_softmax(logits, axis=1)[np.arange(len(classes)), classes], classes)
