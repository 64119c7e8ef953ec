"""Tells the names of parts, such as `training_set` and `val2017`, from those of classes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from swarmlens.api.records import TEST, TRAIN, VALIDATION
from swarmlens.errors import InvalidInputError

# The names of the folders above a file.
Place = tuple[str, ...]

UNLABELLED = "unlabelled"
PLAIN_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_PART_WORDS = {
    **PLAIN_NAMES,
    **dict.fromkeys(("trainval", "trn"), TRAIN),
    **dict.fromkeys(("validate", "validating", "dev"), VALIDATION),
    **dict.fromkeys(("tests", "tst", "holdout"), TEST),
    **dict.fromkeys(("pred", "predict", "prediction", "predictions", "inference"), UNLABELLED),
    **dict.fromkeys(("unlabeled", "unlabelled"), UNLABELLED),
}
# These are parts only if they hold the same classes, since they could be classes themselves.
_ABBREVIATIONS = {"tr": TRAIN, "va": VALIDATION, "vl": VALIDATION, "te": TEST, "ts": TEST}
_FOLD = re.compile(r"(?:fold|batch|chunk|shard)[\W_]*\d+", re.IGNORECASE)
# Words that say nothing of what a picture shows.
_FILLER = (
    "(?:data|sets?|images?|imgs?|photos?|pics?|pictures?|files?|samples?|split|part|dir|folder"
    "|seg|obj|single|final|new|v)*"
)
_PART_WORD = re.compile(f"{_FILLER}({'|'.join(_PART_WORDS)}){_FILLER}")


@lru_cache(maxsize=4096)
def _reading(name: str) -> tuple[str, tuple[str, ...]]:
    """The part that a name mentions, and its other words that mean something."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    parts = {_PART_WORDS[match[1]] for word in words if (match := _PART_WORD.fullmatch(word))}
    if parts == {TRAIN, VALIDATION}:
        parts = {TRAIN}
    rest = (w for w in words if not (_PART_WORD.fullmatch(w) or re.fullmatch(_FILLER, w)))
    return parts.pop() if len(parts) == 1 else "", tuple(rest)


def mentioned_part(name: str) -> str:
    """Finds a part anywhere in a name, such as `instances_val2017` or `test_tube`."""
    return _reading(name)[0]


def named_part(name: str) -> str:
    """Finds a part only in a name that says nothing else."""
    part, rest = _reading(name)
    return "" if rest else part


def is_filler(name: str) -> bool:
    """Whether a name is like `images` or `test2`, which say nothing of what is in a picture."""
    return name[:1].isalpha() and len(name) > 1 and not _reading(name)[1]


def part_in(folders: Sequence[str]) -> str:
    return next(filter(None, map(mentioned_part, reversed(folders))), "")


def parts_by_name(names: Iterable[str]) -> dict[str, str]:
    """`leaf_train` is a part beside `leaf_test`, but `bullet_train` is none beside `test_tube`."""
    readings = {name: _reading(name) for name in names if mentioned_part(name)}
    alike = defaultdict(set)
    for part, rest in readings.values():
        alike[rest].add(part)
    return {
        name: part for name, (part, rest) in readings.items() if not rest or len(alike[rest]) > 1
    }


def parts_among(folder: Path, places: Collection[Place]) -> dict[str, str]:
    """The part of each folder in `folder` if they are parts, or else nothing."""
    inner: dict[str, set[str]] = defaultdict(set)
    for top, *below in sorted(filter(None, places)):
        inner[top].update(below[:1])
    parts = parts_by_name(inner)
    # Whatever else their names say, folders that hold the same classes are parts.
    mentions = {top: part for top in inner if (part := mentioned_part(top))}
    for top, part in mentions.items() if parts or len(mentions) == len(inner) else ():
        if any(len(inner[top] & inner[o]) > 1 for o in mentions if mentions[o] != part):
            parts[top] = part
    if len(inner) > 1 and len(set.intersection(*inner.values())) > 1:
        if all(top.lower() in _ABBREVIATIONS for top in inner):
            return {top: _ABBREVIATIONS[top.lower()] for top in inner}
        if not parts and all(is_filler(top) or _FOLD.fullmatch(top) for top in inner):
            raise InvalidInputError(
                f"{folder / min(inner)} holds the same classes as the folders beside it: give "
                "each of them as a dataset, or name them train, val and test"
            )
    others = [top for top in inner if top not in parts]
    kinds = set(parts.values())
    if not others:
        are_numbered_classes = len(kinds) == 1 < len(parts) and not any(inner.values())
        return {} if are_numbered_classes else parts
    # A class may be called "train", unless "test" or the same subfolders lie beside it.
    beside = {*others, *(name for top in others for name in inner[top])}
    for top in sorted(parts, key=lambda top: parts[top] != TRAIN):
        holds_classes = len(inner[top]) > 1 and top.lower() not in PLAIN_NAMES
        if len(kinds - {UNLABELLED}) > 1 or len(inner[top] & beside) > 1 or holds_classes:
            raise InvalidInputError(
                f"{folder / others[0]} lies beside {top}: "
                "name it train, val or test, or move it out of the dataset"
            )
    return {}


def wrapping_depth(places: Collection[Place]) -> int:
    """How many folders lie around all of these places and are no part."""
    levels = map(set, zip(*places, strict=False))
    shared = [min(names) for names in takewhile(lambda names: len(names) == 1, levels)]
    inner = [place[len(shared) :] for place in places if place[len(shared) :]]
    below = {(mentioned_part if rest else named_part)(name) for name, *rest in inner}
    # Around several parts, even a folder called `test_data` only wraps them.
    if len(below - {""}) > 1:
        return len(shared)
    return next((depth for depth, name in enumerate(shared) if named_part(name)), len(shared))
