"""Finds the images of a dataset on disk, with their labels, groups, parts and boxes."""

from dataclasses import replace
from pathlib import Path

from swarmlens.datasets.archives import is_archive, unpacked
from swarmlens.datasets.formats import list_folder, list_table
from swarmlens.datasets.groups import with_groups
from swarmlens.datasets.images import ListedImage, Record, name_by_content, name_of
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.videos import with_frames
from swarmlens.datasets.walking import image_paths
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import exists

__all__ = [
    "ListedImage",
    "Record",
    "Tally",
    "image_paths",
    "list_dataset",
    "name_by_content",
    "name_of",
]


def list_dataset(source: str | Path, tally: Tally | None = None) -> list[ListedImage]:
    """Lists a folder, a CSV file or an archive. `tally` is told of every file that is not used."""
    source, tally = Path(source), tally or Tally()
    is_file = exists(source) and source.is_file()
    if is_file and is_archive(source):
        return _list_archive(source, tally)
    if is_file and source.suffix.lower() == ".csv":
        images = list_table(source, tally)
    elif source.is_dir():
        images = list_folder(source, tally)
    else:
        raise InvalidInputError(
            f"{source} is not a folder, a CSV manifest, or a ZIP or tar archive"
        )
    return with_frames(with_groups(images), tally)


def _list_archive(archive: Path, tally: Tally) -> list[ListedImage]:
    scratch, folder = unpacked(archive, tally)
    try:
        images = list_dataset(folder, tally)
    except InvalidInputError as error:
        raise InvalidInputError(str(error).replace(scratch.name, str(archive))) from None
    for files in tally.passed_over.values():
        files[:] = [file.replace(scratch.name, str(archive)) for file in files]
    return [replace(image, scratch=image.scratch or scratch) for image in images]
