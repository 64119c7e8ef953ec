"""Makes one dataset of several, each in its role, and gives their labels the same names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from swarmlens.api.records import TRAIN
from swarmlens.datasets import list_dataset
from swarmlens.datasets.images import ListedImage, as_text
from swarmlens.datasets.tally import Tally
from swarmlens.errors import InvalidInputError


def list_datasets(
    sources: Sequence[tuple[str | Path, str]],
    labels: Mapping[str, str] | None = None,
    tally: Tally | None = None,
) -> list[ListedImage]:
    """Each source comes with a part, or "" to be split. A label mapped to "" is left out."""
    if not sources:
        raise InvalidInputError("name a dataset")
    images, prefixes = list[ListedImage](), list[str]()
    named_groups: dict[str, str] = {}
    for source, role in sources:
        own = prefix_of(source)
        prefixes.append(f"{namesake_of(source)}{len(prefixes) + 1}/" if own in prefixes else own)
        prefix = prefixes[-1] if len(sources) > 1 else ""
        images += [_in_role(i, prefix, role, named_groups) for i in list_dataset(source, tally)]
    return _relabelled(images, {as_text(old): as_text(new) for old, new in (labels or {}).items()})


def prefix_of(source: str | Path) -> str:
    """What the paths of its images start with, among several datasets."""
    return f"{as_text(Path(source).resolve().name)}/"


def namesake_of(source: str | Path) -> str:
    """What the paths start with in a further dataset of the same name."""
    return f"{prefix_of(source).removesuffix('/')}#"


def _in_role(
    image: ListedImage, prefix: str, role: str, named_groups: dict[str, str]
) -> ListedImage:
    if not (prefix or role):
        return image
    record = image.record
    # Among several datasets, only the role keeps an image from being drawn for the other parts.
    part = role or ("" if record.part == TRAIN else record.part)
    group = record.group and prefix + record.group
    if image.has_named_group:
        group = named_groups.setdefault(record.group, group)
    return image.changed(path=prefix + record.path, group=group, part=part)


def _relabelled(images: list[ListedImage], labels: Mapping[str, str]) -> list[ListedImage]:
    if not labels:
        return images
    present = {image.record.label for image in images}
    if unknown := sorted(set(labels) - present):
        raise InvalidInputError(
            f"no image has the label {unknown[0]!r}: the labels are {', '.join(sorted(present))}"
        )
    kept = [
        image.changed(label=label)
        for image in images
        if (label := labels.get(image.record.label, image.record.label))
    ]
    if not kept:
        raise InvalidInputError("every label is left out")
    return kept
