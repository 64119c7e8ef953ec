"""Cuts a search's images as its trials get them, so that a peer learns from the same."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swarmlens.api.records import FACES, PARTS, WHOLE_PICTURE
from swarmlens_core.locators import LOCATORS
from swarmlens_core.pictures import Picture
from swarmlens_search.families.space import Space


def crops_of(
    data: Path, images: Sequence[Mapping[str, Any]], size: int, *, faces: bool
) -> dict[str, np.ndarray]:
    """Each part has its pixels under its name, and its classes under `PART_classes`."""
    name = FACES if faces else WHOLE_PICTURE
    locator, labels = LOCATORS[name](), sorted({image["label"] for image in images})
    rule, arrays = locator.rule(name, (size, size), Space.Settings().face_scale, ()), {}
    for part in PARTS:
        own = [image for image in images if image["part"] == part]
        pictures = (Picture((data / image["path"]).read_bytes()) for image in own)
        arrays[part] = np.array([locator.crop(p, rule, locator.find(p)[0]) for p in pictures])
        arrays[f"{part}_classes"] = np.array([labels.index(image["label"]) for image in own])
    return arrays
