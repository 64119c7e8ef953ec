"""Groups that the names of files give away: Roboflow's copies, and the frames of a recording."""

import re
import secrets
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

from swarmlens.datasets.images import ListedImage

_RECORDING = re.compile(r"(?:^|/)(\d{8}-\d{6}-[0-9a-f]{4})-\d{6}[^/]*$")


def recording_of(path: str) -> str:
    """The group of a frame that `camera --save` named."""
    match = _RECORDING.search(path) if "-" in path else None
    return match[1] if match else ""


def original_of(path: str) -> str:
    """Roboflow names the changed copies of one photo alike, up to this mark."""
    original, mark, _ = path.rpartition("/")[2].partition(".rf.")
    return original if mark else ""


def with_groups(images: list[ListedImage]) -> list[ListedImage]:
    """Fills in the groups that are empty."""
    images, copies = images.copy(), defaultdict(list)
    for index, image in enumerate(images):
        record = image.record
        if ".rf." in record.path and (original := original_of(record.path)):
            # Each class may have had its own 1.jpg.
            copies[f"{record.label}/{original}"].append(index)
        elif not record.group and (group := recording_of(record.path)):
            images[index] = replace(image.changed(group=group), has_named_group=True)
    for name, indices in copies.items():
        given = next((images[i].record.group for i in indices if images[i].record.group), "")
        for i in indices:
            if len(indices) > 1 and not images[i].record.group:
                image = images[i].changed(group=given or name)
                images[i] = replace(image, has_named_group=bool(given))
    return images


def new_recording_name() -> str:
    """`recording_of` knows a recording's frames by this form of name."""
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
