"""Finds which transforms leave the labels alone, from how a trained network answers them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.compact.augmentation import quarter_turns, recoloured, warped
from swarmlens_search.families.compact.space import (
    LEAST_PROBED_IN_A_CLASS,
    MIRROR,
    PROBE_IMAGES,
    RECOLOUR,
    ROTATE,
)

_COLOUR_STRENGTH = 0.5
# A transform may cost this much of what the network knows, overall and within one class.
_MOST_LOST, _MOST_LOST_IN_A_CLASS = 0.1, 0.25

Chances = NDArray[np.floating]


def tolerated_transforms(
    probabilities: Callable[[Pixels], Chances], decoded: Pixels, validation: Examples
) -> tuple[str, ...]:
    """A network that never saw a mirrored digit fails on one. It does not on a mirrored cat."""
    labels = np.unique(validation.classes)
    each = max(LEAST_PROBED_IN_A_CLASS, PROBE_IMAGES // len(labels))
    sample = validation[
        np.concatenate([np.flatnonzero(validation.classes == label)[:each] for label in labels])
    ]
    images, numbers = decoded[sample.rows], np.arange(len(sample))
    answers = probabilities(images)
    plain = answers[numbers, sample.classes]
    known = plain - 1 / answers.shape[1]
    if _surely(known) <= 0:  # a network that knows nothing would seem to tolerate everything
        return ()
    angles = quarter_turns(images, 1 + 2 * (numbers % 2)) * np.pi / 2
    changed = {
        MIRROR: images[:, :, ::-1],
        ROTATE: warped(images, angles, np.ones((len(images), 2)), 0),
        RECOLOUR: recoloured(images, _COLOUR_STRENGTH, np.random.default_rng(0)),
    }

    def is_harmless(images: Pixels) -> bool:
        lost = plain - probabilities(images)[numbers, sample.classes]
        worst = max(_surely(lost[sample.classes == label]) for label in labels)
        noise = min(_MOST_LOST * known.mean(), lost.std() / np.sqrt(len(lost)))
        return lost.mean() - noise <= _MOST_LOST * known.mean() and worst <= _MOST_LOST_IN_A_CLASS

    return tuple(name for name, images in changed.items() if is_harmless(images))


def _surely(values: Chances) -> float:
    """Their mean, less two standard errors."""
    return float(values.mean() - 2 * values.std() / np.sqrt(max(1, len(values) - 1)))
