"""Splits a dataset for one search: seeded, stratified, with related images kept together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from swarmlens.errors import InvalidInputError
from swarmlens.listing import Record
from swarmlens.records import PARTS, TEST, TRAIN, VALIDATION, DataSummary, Image
from swarmlens_search.datasets.copies import components
from swarmlens_search.datasets.views import Findings

_NAMED_FOR_EACH_REASON = 20


def split(
    records: Sequence[Record],
    findings: Findings,
    test_share: float,
    validation_share: float,
    seed: int,
) -> list[Image]:
    """A part or a problem for each record. A share is 0 where the dataset brings that part."""
    problems = _with_conflicts(records, findings)
    parts = [""] * len(records)
    rest = 1 - test_share
    shares = {
        TRAIN: rest * (1 - validation_share),
        VALIDATION: rest * validation_share,
        TEST: test_share,
    }

    free_units = []
    is_train_fixed = not all(record.part for record in records)
    for unit in _units(records, findings, problems):
        # The dataset's own held-out images stay; their relatives elsewhere would leak.
        given = max((records[i].part or TRAIN for i in unit), key=PARTS.index)
        if given == TRAIN:
            if is_train_fixed and any(records[index].part for index in unit):
                for index in unit:
                    parts[index] = TRAIN
            else:
                free_units.append(unit)
            continue
        kept = next(records[i] for i in unit if records[i].part == given)
        for index in unit:
            if records[index].part == given:
                parts[index] = given
            else:
                problems[index] = f"held out: it is a copy, or in the group, of {kept.path}"

    labels = [record.label for record in records]
    for unit, part in _deal(free_units, labels, shares, np.random.default_rng(seed)):
        for index in unit:
            parts[index] = part

    images = [
        Image(r.path, r.label, part, problem, box=r.box)
        for r, part, problem in zip(records, parts, problems, strict=True)
    ]
    drawn = [part for part in (VALIDATION, TEST) if shares[part]]
    pooled = {record.label for record in records if not record.part}
    fixed = {record.label for record in records if record.part == TRAIN} - pooled
    if drawn and is_train_fixed and fixed:
        raise InvalidInputError(
            f"every image of the class {min(fixed)!r} is for training alone, so the {drawn[0]} "
            f"part would have none: add some to the other data, or leave it out with --label "
            f"{min(fixed)}="
        )
    _require_every_class(images, [TRAIN, *drawn])
    return images


def summarise(images: Sequence[Image], largest_input: tuple[int, int]) -> DataSummary:
    counts = Counter(image.part for image in images)
    skipped = defaultdict(list)
    for image in sorted((image for image in images if image.problem), key=lambda i: i.path):
        skipped[_reason(image)].append(image)
    return DataSummary(
        labels=tuple(sorted({image.label for image in images})),
        train=counts[TRAIN],
        validation=counts[VALIDATION],
        test=counts[TEST],
        skipped={reason: len(some) for reason, some in skipped.items()},
        skipped_images=tuple(i for some in skipped.values() for i in some[:_NAMED_FOR_EACH_REASON]),
        largest_height=largest_input[0],
        largest_width=largest_input[1],
    )


def with_predictions(images: Sequence[Image], predicted: Iterable[str]) -> list[Image]:
    """Fills in the labels given to the test images, which come in the images' order."""
    labels = iter(predicted)
    return [replace(i, predicted=next(labels)) if i.part == TEST else i for i in images]


def _reason(image: Image) -> str:
    return image.problem.partition(":")[0]


def _with_conflicts(records: Sequence[Record], findings: Findings) -> list[str]:
    problems = list(findings.problems)
    by_pixels: dict[int, dict[str, Record]] = defaultdict(dict)
    for record, twin in zip(records, findings.twins, strict=True):
        by_pixels[twin].setdefault(record.label, record)
    for index, (record, twin) in enumerate(zip(records, findings.twins, strict=True)):
        if len(by_pixels[twin]) > 1:
            other = next(r for r in by_pixels[twin].values() if r.label != record.label)
            problems[index] = f"conflicting: the same image is {other.label!r} as {other.path}"
    return problems


def _units(records: Sequence[Record], findings: Findings, problems: list[str]) -> list[list[int]]:
    """The usable images, in sets that no split may part."""
    usable = [index for index, problem in enumerate(problems) if not problem]
    links = []
    kinds: list[Sequence[Hashable]] = [
        [r.group for r in records],
        findings.twins,
        findings.lookalikes,
    ]
    for keys in kinds:
        first: dict[Hashable, int] = {}
        links += [(i, first.setdefault(keys[i], i)) for i in usable if keys[i] != ""]
    numbers = components(len(records), np.array(links, np.intp).reshape(-1, 2).T).tolist()
    units = defaultdict(list)
    for index in usable:
        units[numbers[index]].append(index)
    return list(units.values())


def _deal(
    units: list[list[int]],
    labels: Sequence[str],
    shares: Mapping[str, float],
    rng: np.random.Generator,
) -> Iterable[tuple[list[int], str]]:
    """Gives each unit to the part that is furthest behind its share of that unit's classes."""
    totals = Counter(labels[index] for unit in units for index in unit)
    held: dict[str, Counter[str]] = {part: Counter() for part in PARTS if shares[part]}

    def fullness(part: str, own: list[str]) -> tuple[bool, float]:
        # Counts of a rare class weigh most, and a part that lacks a class is served first.
        has_all = all(held[part][label] for label in own)
        return has_all, sum(held[part][label] / totals[label] ** 2 for label in own) / shares[part]

    shuffled = [units[index] for index in rng.permutation(len(units))]
    # Large units go first, so that small ones can even out the shares.
    for unit in sorted(shuffled, key=lambda unit: -len(unit).bit_length()):
        own = [labels[index] for index in unit]
        part = min(held, key=lambda part: fullness(part, own))
        held[part].update(own)
        yield unit, part


def _require_every_class(images: Sequence[Image], parts: Sequence[str]) -> None:
    filled = {(image.label, image.part) for image in images}
    for label in sorted({image.label for image in images}):
        if lacking := [part for part in parts if (label, part) not in filled]:
            own = [image for image in images if image.label == label]
            lost = Counter(_reason(image) for image in own if image.problem)
            counts = [
                f"{len(own) - lost.total()} usable",
                *(f"{n} {why}" for why, n in lost.items()),
            ]
            raise InvalidInputError(
                f"the class {label!r} has no image for the {lacking[0]} part "
                f"({', '.join(counts)}): it needs at least {len(parts)} usable images "
                "that are neither copies of each other nor in one group"
            )
    for part in PARTS:
        if not any(image.part == part for image in images):
            raise InvalidInputError(f"the dataset's {part} part has no usable image")
