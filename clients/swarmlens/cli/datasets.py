"""Lists the datasets that a command was given, and says what was found."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.api.records import PARTS
from swarmlens.cli.parsing import parse_pairs
from swarmlens.cli.running import say

if TYPE_CHECKING:
    from swarmlens.datasets import ListedImage

_MOST_CLASSES_NAMED = 50


def list_data(
    labels: list[str] | None, *by_role: list[Path] | None, deadline: float | None = None
) -> list["ListedImage"]:
    """The datasets to be split, and then those for training, validation and testing."""
    from swarmlens.datasets import Tally
    from swarmlens.datasets.merging import list_datasets

    roles = zip(by_role, ("", *PARTS), strict=False)
    sources = [(path, role) for paths, role in roles for path in paths or ()]
    tally = Tally(deadline)
    try:
        return list_datasets(sources, parse_pairs("--label", labels), tally)
    finally:
        for line in tally.lines():
            say(line)


def drawn_region(folder: Path) -> tuple[float, ...]:
    """The region that was drawn for this folder in the studio, if there is one."""
    from swarmlens.datasets.editing import SETTINGS, read_settings

    if region := read_settings(folder / SETTINGS).region:
        say("it looks at the region that was drawn in the studio; --region 0,0,1,1 takes all")
    return region


def tell_of(images: list["ListedImage"]) -> None:
    classes = sorted(Counter(image.record.label for image in images).items())
    named = [f"{label} ({count:,})" for label, count in classes[:_MOST_CLASSES_NAMED]]
    more = [f"and {len(classes) - len(named):,} more"] if len(classes) > len(named) else []
    say(f"classes found: {', '.join(named + more)}")
    counts = Counter(image.record.part for image in images)
    parts = [f"{part or 'to be split'} ({counts[part]:,})" for part in (*PARTS, "") if counts[part]]
    say(f"parts found: {', '.join(parts) if any(counts.keys()) else 'none, so they are drawn'}")
