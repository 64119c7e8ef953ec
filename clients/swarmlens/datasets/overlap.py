"""Pairs a dataset's boxes with the faces that were found, in training and evaluation alike."""

from collections.abc import Sequence

# Left, top, width and height.
Rectangle = Sequence[float]

_LEAST_OVERLAP = 0.3


def in_pixels(box: Sequence[float], width: int, height: int) -> Rectangle:
    """Converts a record's box, whose corners are shares of the image unless they are pixels."""
    across, down = (width, height) if max(box) < 2 else (1, 1)
    left, top, right, bottom = box
    return left * across, top * down, (right - left) * across, (bottom - top) * down


def match(wanted: Sequence[Rectangle], found: Sequence[Rectangle]) -> dict[int, int]:
    """Maps indices of `wanted` one to one to those of `found`, taking the best overlaps first."""
    overlaps = (
        (_intersection_over_union(one, other), first, second)
        for first, one in enumerate(wanted)
        for second, other in enumerate(found)
    )
    pairs: dict[int, int] = {}
    for _, first, second in sorted((o for o in overlaps if o[0] >= _LEAST_OVERLAP), reverse=True):
        if first not in pairs and second not in pairs.values():
            pairs[first] = second
    return pairs


def _intersection_over_union(a: Rectangle, b: Rectangle) -> float:
    across, down = (min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) for i in (0, 1))
    if across <= 0 or down <= 0:
        return 0.0
    return across * down / (a[2] * a[3] + b[2] * b[3] - across * down)


def within(box: Sequence[float], width: int, height: int) -> tuple[int, int, int, int] | None:
    """Gives the whole pixels of a box that lie in the picture, if there are any."""
    left, right = (min(max(round(x), 0), width) for x in (box[0], box[0] + box[2]))
    top, bottom = (min(max(round(y), 0), height) for y in (box[1], box[1] + box[3]))
    return (left, top, right - left, bottom - top) if right > left and bottom > top else None


def is_region(region: Sequence[float]) -> bool:
    """Says whether x, y, width and height, as shares of a picture, are a part of it."""
    spans = zip(region[:2], region[2:], strict=False)
    return len(region) == 4 and all(0 <= at < at + size <= 1.000001 for at, size in spans)
