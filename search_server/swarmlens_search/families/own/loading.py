"""Finds a space by name: built in, installed as an entry point, or in a file."""

import importlib.util
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import entry_points

from swarmlens.api.records import SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens_search.class_files import AllowedFiles, ClassFile
from swarmlens_search.families import FAMILIES
from swarmlens_search.families.own.space import OwnSpace, space_in
from swarmlens_search.families.space import Space
from swarmlens_search.settings import Settings

ENTRY_POINT_GROUP = "swarmlens.spaces"


class SpaceCatalogue:
    def __init__(self, operators_files: Sequence[str] = (), *, any_file: bool = False) -> None:
        self._files = AllowedFiles("space", FAMILIES, operators_files, any_file)
        for file in self._files.offered.values():
            space_in(file)

    def get(self, name: str) -> type[Space]:
        if name in FAMILIES:
            return FAMILIES[name].space
        if file := self._files.get(name) or _installed(name):
            return space_in(file)
        installed = sorted(entry_points(group=ENTRY_POINT_GROUP).names)
        choices = ", ".join([*FAMILIES, *self._files.offered, *installed])
        raise InvalidInputError(f"there is no space {name!r}: choose from {choices}")

    def as_begun(self, spec: SearchSpec) -> type[Space]:
        """The space of a stored search, whose report must outlast any change to a user's file."""
        if spec.space in FAMILIES:
            return FAMILIES[spec.space].space
        with suppress(InvalidInputError):
            kind = self.get(spec.space)
            digest = kind.Settings.model_fields["file_sha256"].default
            if spec.settings.get("file_sha256", digest) == digest:
                return kind
        return OwnSpace

    def settings_beside(self, name: str, others: Iterable[type[Settings]]) -> type[Settings]:
        """One `--set` serves the space and the method, so they must not share a key."""
        own = self.get(name).Settings
        if shared := sorted(own.model_fields.keys() & {k for o in others for k in o.model_fields}):
            raise InvalidInputError(
                f"the space's {shared[0]!r} is also a setting of the method: rename it"
            )
        return own


def _installed(name: str) -> ClassFile | None:
    """Its module is not imported, since that would bring TensorFlow into the server."""
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name.lower() == name and (found := importlib.util.find_spec(entry.module)):
            file = ClassFile.read(f"{found.origin}:{entry.attr}")
            return replace(file, package=found.parent or "")
    return None
