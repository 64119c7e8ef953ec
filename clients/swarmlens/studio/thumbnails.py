"""Small pictures of a folder's photos and videos."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from swarmlens.datasets import ListedImage
from swarmlens.datasets.editing import EditableFolder
from swarmlens.datasets.image_files import read_or_empty
from swarmlens.datasets.walking import is_video
from swarmlens.studio.uploads import frames_of
from swarmlens.web.pictures import as_jpeg


def picture_of(folder: EditableFolder, photo_id: str, frame: int = 0) -> bytes:
    """A photo's file, or a frame of a video."""
    file = folder.file(folder.photo(photo_id).path)
    if not is_video(file.name):
        return read_or_empty(str(file))
    frames = _frames(file, photo_id)
    return next((one for one in frames if one.record.path == f"#{frame}"), frames[0]).read()


def thumbnail_of(
    folder: EditableFolder, photo_id: str, side: int, region: Sequence[float], frame: int
) -> bytes:
    return as_jpeg(picture_of(folder, photo_id, frame), side, region)


@lru_cache(maxsize=4)
def _frames(video: Path, version: str) -> list[ListedImage]:
    return frames_of(video)
