"""Deals a dataset into folds for cross-validation, with related images kept together."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from swarmlens.api.records import Image

# With so many folds, a fit lacks too few images for its score to be much lower for it.
FOLDS = 12
# A fold's own search leaves groups out too, so a class needs three groups in all.
LEAST_GROUPS = 3
_MOST_IMAGES, _MOST_IMAGES_IN_A_CLASS = 1500, 200


def are_scarce(images: int, classes: int) -> bool:
    return images <= min(_MOST_IMAGES, _MOST_IMAGES_IN_A_CLASS * classes)


def fewest_groups(images: Sequence[Image]) -> int:
    pairs = {(image.label, image.group) for image in images if image.part}
    return min(Counter(label for label, _ in pairs).values())


def with_folds(images: Sequence[Image], seed: int, seen: Container[int] = ()) -> list[Image]:
    """A group with a `seen` image gets no fold, and so is never scored."""
    groups: dict[int, list[int]] = defaultdict(list)
    for index, image in enumerate(images):
        if image.part:
            groups[image.group].append(index)
    units = [unit for unit in groups.values() if not any(index in seen for index in unit)]
    units = [units[number] for number in np.random.default_rng(seed).permutation(len(units))]
    held, folds = [Counter[str]() for _ in range(FOLDS)], dict[int, int]()
    # A class's groups go to folds that follow each other, so any few folds leave some of it.
    last = Counter[str]()
    for unit in sorted(units, key=lambda unit: (-len(unit).bit_length(), images[unit[0]].label)):
        labels = [images[index].label for index in unit]
        after = last[labels[0]] or last[""]
        order = [(after + step) % FOLDS for step in range(FOLDS)]
        fold = min(order, key=lambda fold: sum(held[fold][label] for label in labels))
        held[fold].update(labels)
        last[labels[0]] = last[""] = fold + 1
        folds |= dict.fromkeys(unit, fold + 1)
    return [replace(image, fold=folds.get(index, 0)) for index, image in enumerate(images)]
