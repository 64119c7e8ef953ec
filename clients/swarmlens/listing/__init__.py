"""Finds the images of a dataset on disk, with their labels, groups, parts and boxes."""

from dataclasses import replace
from pathlib import Path

from swarmlens.errors import InvalidInputError
from swarmlens.listing.archives import is_archive, unpacked
from swarmlens.listing.boxes import list_boxes
from swarmlens.listing.folders import list_folders, list_manifest
from swarmlens.listing.images import ListedImage, Record, name_by_content, name_of
from swarmlens.listing.manifest import manifest_in
from swarmlens.listing.walking import file_paths, image_paths

__all__ = ["ListedImage", "Record", "image_paths", "list_dataset", "name_by_content", "name_of"]


def list_dataset(source: str | Path) -> list[ListedImage]:
    """Lists a folder of classes or parts, a manifest, VOC or YOLO files, or an archive of any."""
    source = Path(source)
    if source.is_file() and source.suffix.lower() == ".csv":
        return list_manifest(source)
    if source.is_file() and is_archive(source):
        scratch, folder = unpacked(source)
        try:
            return [replace(image, scratch=scratch) for image in list_dataset(folder)]
        except InvalidInputError as error:
            raise InvalidInputError(str(error).replace(scratch.name, str(source))) from None
    if not source.is_dir():
        raise InvalidInputError(
            f"{source} is not a folder, a CSV manifest, or a ZIP or tar archive"
        )
    if (manifest := manifest_in(source)).exists():
        return list_manifest(manifest)
    paths = list(file_paths(source))
    return list_boxes(source, paths) or list_folders(source, paths)
