"""Lists the datasets that a command was given."""

from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.cli.parsing import parse_pairs
from swarmlens.records import PARTS

if TYPE_CHECKING:
    from swarmlens.listing import ListedImage


def list_data(labels: list[str] | None, *by_role: list[Path] | None) -> list["ListedImage"]:
    """The datasets to be split, and then those for training, validation and testing."""
    from swarmlens.listing.merging import list_datasets

    roles = zip(by_role, ("", *PARTS), strict=False)
    sources = [(path, role) for paths, role in roles for path in paths or ()]
    return list_datasets(sources, parse_pairs("--label", labels))
