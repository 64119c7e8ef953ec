"""Splits a dataset for one search: seeded, stratified, with related images kept together."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from swarmlens.api.records import PARTS, TEST, TRAIN, VALIDATION, DataSummary, Image
from swarmlens.datasets import Record
from swarmlens.errors import InvalidInputError
from swarmlens_core.deep_images import Levels
from swarmlens_search.datasets.copies import components
from swarmlens_search.datasets.decoded import Findings

_NAMED_FOR_EACH_REASON = 20
_SHARE_OF_FIXED_TRAINING_DATA = 0.2  # that validates, where the other data cannot


def split(
    records: Sequence[Record],
    findings: Findings,
    test_share: float,
    validation_share: float,
    seed: int,
    seen: Container[int] = (),
) -> list[Image]:
    """A part or a problem for each record. A share is 0 where the dataset brings that part.

    If it brings none and both are 0, every usable image is for training.

    `seen` are the records that a model being fine-tuned has seen, which cannot judge it. If the
    images are too closely related to fill every part, validation gives up its independence
    first, and then testing is given up.
    """
    problems = _with_conflicts(records, findings)
    units = _units(records, findings, problems)
    groups = {index: number for number, unit in enumerate(units, 1) for index in unit}
    drawn = [part for part, share in ((VALIDATION, validation_share), (TEST, test_share)) if share]
    _require_pooled_classes(records, drawn)
    is_one_pool = not drawn and all(record.part in ("", TRAIN) for record in records)
    labels, refusal = [record.label for record in records], None
    for independent in ((VALIDATION, TEST), (TEST,), ()):
        parts, own_problems, free = _given_parts(records, units, independent, seen)
        tested = test_share * (TEST in independent)
        validated = (1 - tested) * validation_share * (VALIDATION in independent)
        rng = np.random.default_rng(seed)
        shares = {TRAIN: 1 - tested - validated, VALIDATION: validated, TEST: tested}
        parts |= _deal(free, labels, shares, rng, [i for i in parts if i in seen])
        if VALIDATION not in independent and validation_share:
            loose = _twins_among([i for i in sorted(parts) if parts[i] == TRAIN], findings)
            share = validation_share if validation_share < 1 else _SHARE_OF_FIXED_TRAINING_DATA
            parts |= _deal(loose, labels, {TRAIN: 1 - share, VALIDATION: share}, rng)
        images = [
            Image(
                *(r.path, r.label, parts.get(i, ""), own_problems.get(i, problems[i])),
                box=r.box,
                group=groups.get(i, 0),
            )
            for i, r in enumerate(records)
        ]
        needed = [TRAIN, *(part for part in drawn if part == VALIDATION or independent)]
        if not (
            refusal := _refusal(
                images, needed, needs_test=bool(independent), is_one_pool=is_one_pool
            )
        ):
            return images
    raise InvalidInputError(refusal)


def summarise(
    images: Sequence[Image], largest_input: tuple[int, int], levels: Levels
) -> DataSummary:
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
        levels=levels,
        shortfall=_shortfall(images),
    )


def is_scored(image: Image) -> bool:
    return image.part == TEST or bool(image.fold)


def with_predictions(images: Sequence[Image], predicted: Iterable[str]) -> list[Image]:
    """Fills in the labels given to the scored images, which come in the images' order."""
    labels = iter(predicted)
    return [replace(i, predicted=next(labels, "")) if is_scored(i) else i for i in images]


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


def _twins_among(indices: Iterable[int], findings: Findings) -> list[list[int]]:
    twins = defaultdict(list)
    for index in indices:
        twins[findings.twins[index]].append(index)
    return list(twins.values())


def _given_parts(
    records: Sequence[Record],
    units: list[list[int]],
    independent: Container[str],
    seen: Container[int],
) -> tuple[dict[int, str], dict[int, str], list[list[int]]]:
    """The parts and problems that follow from the dataset itself, and the units left to deal."""
    parts, problems, free = {}, {}, []
    is_train_fixed = not all(record.part for record in records)
    for unit in units:
        was_seen = any(index in seen for index in unit)
        rest = []
        given = max((records[i].part for i in unit if records[i].part), key=PARTS.index, default="")
        kept = next(records[i] for i in unit if records[i].part == given)
        for index in unit:
            own = records[index].part
            if own == TEST and was_seen:
                problems[index] = "seen: the old model has seen it, or an image like it"
            elif own == TEST and TEST not in independent:
                problems[index] = "related: it is too like the training images to test on"
            elif own != given and given in independent and not was_seen:
                problems[index] = f"held out: it is a copy, or in the group, of {kept.path}"
            elif own in (VALIDATION, TEST):
                parts[index] = own
            else:
                rest.append(index)
        if was_seen or (is_train_fixed and any(records[index].part for index in rest)):
            parts |= dict.fromkeys(rest, TRAIN)
        elif rest:
            free.append(rest)
    return parts, problems, free


def _deal(
    units: list[list[int]],
    labels: Sequence[str],
    shares: Mapping[str, float],
    rng: np.random.Generator,
    in_training: Sequence[int] = (),
) -> dict[int, str]:
    """Gives each unit to the part that is furthest behind its share of that unit's classes."""
    totals = Counter(labels[index] for unit in (in_training, *units) for index in unit)
    held = {part: Counter[str]() for part in PARTS if shares.get(part, 0) > 1e-9}
    held.get(TRAIN, Counter()).update(labels[index] for index in in_training)
    parts: dict[int, str] = {}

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
        parts |= dict.fromkeys(unit, part)
    return parts


def _require_pooled_classes(records: Sequence[Record], drawn: Sequence[str]) -> None:
    pooled = {record.label for record in records if not record.part}
    fixed = {record.label for record in records if record.part == TRAIN} - pooled
    if drawn and pooled and fixed:
        raise InvalidInputError(
            f"every image of the class {min(fixed)!r} is for training alone, so the {drawn[0]} "
            f"part would have none: add some to the other data, or leave it out with --label "
            f"{min(fixed)}="
        )


def _refusal(
    images: Sequence[Image], parts: Sequence[str], *, needs_test: bool, is_one_pool: bool
) -> str:
    """Why this split will not do. Each of these parts must have every class."""
    filled = {(image.label, image.part) for image in images}
    for label in sorted({image.label for image in images}):
        if lacking := [part for part in parts if (label, part) not in filled]:
            own = [image for image in images if image.label == label]
            lost = Counter(_reason(image) for image in own if image.problem)
            counts = [
                f"{len(own) - lost.total()} usable",
                *(f"{n} {why}" for why, n in lost.items()),
            ]
            return (
                f"the class {label!r} has no image for the {lacking[0]} part "
                f"({', '.join(counts)}): it needs at least {len(parts)} different, usable images"
            )
    present = {part for _, part in filled}
    empty = [part for part in PARTS[: 2 + needs_test] if part not in present and not is_one_pool]
    return f"the dataset's {empty[0]} part has no usable image" if empty else ""


def _shortfall(images: Sequence[Image]) -> str:
    groups_in = {part: {i.group for i in images if i.part == part} - {0} for part in PARTS}
    is_tested = any(map(is_scored, images))
    if is_tested and not groups_in[TRAIN] & groups_in[VALIDATION]:
        return ""
    counts = Counter(label for label, _ in {(i.label, i.group) for i in images if i.part})
    label, count = min(counts.items(), key=lambda item: item[::-1])
    result = "the validation score is too high" if is_tested else "there is no test score"
    if count >= len(PARTS):
        return (
            f"{result}, because too few images are unlike those that the model learns from: "
            "record every class again on other occasions, in other light and with other objects"
        )
    return (
        f"{result}, because the class {label!r} has only {count} independent "
        f"{'recording or photo' if count == 1 else 'recordings or photos'}: record every class on "
        "three occasions or more, in other light and with other objects"
    )
