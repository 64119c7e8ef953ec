"""Everything that the page shows of the folder, as JSON."""

import shlex
from typing import Any

from swarmlens.api.conversion import to_plain
from swarmlens.datasets.editing import NOT_EDITABLE, EditableFolder
from swarmlens.datasets.images import as_text
from swarmlens.datasets.inventory import Photo
from swarmlens.studio.advice import lacks_of
from swarmlens.studio.results import fingerprint_of, saved_result
from swarmlens.studio.setup_file import short_name


def photo_json(photo: Photo) -> dict[str, str]:
    return {"id": photo.id, "path": as_text(photo.path), "label": photo.label, "group": photo.group}


def state_of(folder: EditableFolder) -> dict[str, Any]:
    result = saved_result(folder)
    return {
        "name": as_text(folder.root.name),
        "path": as_text(str(folder.root)),
        "short_name": short_name(folder.root),
        "command": as_text(shlex.join(["swarmlens", "search", str(folder.root)])),
        "labels": folder.labels,
        "photos": _newest_first(folder.inventory.photos),
        "removed": _newest_first(folder.removed),
        "to_review": _newest_first(folder.to_review),
        "region": folder.settings.region,
        "read_only": "" if folder.inventory.follows_folders else NOT_EDITABLE,
        "lacks": [vars(lack) for lack in lacks_of(folder)],
        "last_edit": folder.last_edit,
        "result": result and to_plain(result),
        "is_outdated": bool(result and result.fingerprint != fingerprint_of(folder)),
    }


def _newest_first(photos: list[Photo]) -> list[dict[str, str]]:
    return [photo_json(photo) for photo in sorted(photos, key=lambda photo: -photo.modified)]
