"""Changes a finished head as little as it takes to fit new images, and new classes."""

import numpy as np
from numpy.typing import NDArray

from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.pretrained import ridge
from swarmlens_search.families.pretrained.graph import Head
from swarmlens_search.families.worker_jobs import Logits

# Each old class is held in place by one point, which weighs as much as this many images.
_IMAGES_FOR_AN_OLD_CLASS = 20
# One point hides how widely an old class is spread, so a new class aims a little lower. This
# evens out the recall of old and new classes on five sets of 20 images a class.
_TARGET_OF_A_NEW_CLASS = 0.85


def scaled(head: Head, features: NDArray[np.float16]) -> NDArray[np.float32]:
    return (features.astype(np.float32) - head.means) * head.scales


def logits_of(head: Head, features: NDArray[np.float16]) -> Logits:
    logits: Logits = scaled(head, features) @ head.kernel + head.bias
    return logits * head.logit_scale


def updated(
    head: Head,
    features: NDArray[np.float16],
    classes: Classes,
    groups: NDArray[np.integer],
    class_count: int,
    penalty: float,
) -> tuple[Head, Logits]:
    """New classes come after the old ones. It also gives each image's logits without its group."""
    old = len(head.bias)
    # The file has no image of the old classes. These are the least points that it gives to each.
    anchors = (np.eye(old) - head.bias) @ np.linalg.pinv(head.kernel, 1e-2)
    kernel = np.pad(head.kernel, ((0, 0), (0, class_count - old)))
    bias = np.pad(head.bias, (0, class_count - old))
    points = scaled(head, features)
    scores, targets = points @ kernel + bias, np.eye(class_count)[classes]
    if len(np.unique(classes[classes < old])) < old:
        targets[:, old:] *= _TARGET_OF_A_NEW_CLASS
    points = np.vstack([points, anchors.astype(np.float32)])
    fit = ridge.fit(
        points @ points.T,
        np.pad(targets - scores, ((0, old), (0, 0))),
        penalty / np.repeat([1, _IMAGES_FOR_AN_OLD_CLASS], [len(classes), old]),
        np.concatenate([groups, groups.max() + 1 + np.arange(old)]),
    )
    new = head._replace(
        kernel=kernel + points.T @ fit.duals.astype(np.float32),
        bias=(bias + fit.bias).astype(np.float32),
    )
    return new, ((scores + fit.held_out[: len(classes)]) * head.logit_scale).astype(np.float32)
