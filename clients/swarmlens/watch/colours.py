"""Which colour each label means."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from swarmlens.errors import InvalidInputError


class Colour(StrEnum):
    GREEN = "green"
    YELLOW = "yellow"
    RED = "red"
    OFF = "off"


MASK_COLOURS = {"mask": Colour.GREEN, "incorrect_mask": Colour.YELLOW, "no_mask": Colour.RED}


def read_colours(chosen: Mapping[str, str]) -> dict[str, Colour]:
    colours = {}
    for label, name in chosen.items():
        try:
            colours[label] = Colour(name.lower())
        except ValueError:
            raise InvalidInputError(
                f"{name!r} is no colour for {label!r}: choose from {', '.join(Colour)}"
            ) from None
    return colours


def require_colours_for(labels: Sequence[str], chosen: Mapping[str, Colour]) -> None:
    # A mistyped label would otherwise leave its default colour in force.
    if unknown := [label for label in chosen if label not in labels]:
        raise InvalidInputError(
            f"the model has no label {unknown[0]!r}: its labels are {', '.join(labels)}"
        )
    if missing := [label for label in labels if label not in {**MASK_COLOURS, **chosen}]:
        raise InvalidInputError(
            f"no colour for the label {', '.join(map(repr, missing))}: "
            f"give each one, as in --light {missing[0]}=green (or yellow, red, off)"
        )
