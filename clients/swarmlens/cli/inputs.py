"""Turns options into what commands work with: files to write, and clients."""

from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.errors import InvalidInputError
from swarmlens.system.files import require_writable

if TYPE_CHECKING:
    from swarmlens.api.search_client import SearchClient

_REPORT_FORMATS = ("html", "json", "csv", "tex", "pdf", "svg", "zip")


def report_format(file: Path) -> str:
    """Returns the format that the file's suffix names, and checks that it can be written."""
    require_writable(file)
    if (form := file.suffix.lower().removeprefix(".")) not in _REPORT_FORMATS:
        raise InvalidInputError(f"{file} must end in one of .{', .'.join(_REPORT_FORMATS)}")
    return form


def search_client(server: str | None, home: Path | None, connection: Path | None) -> "SearchClient":
    from swarmlens.api.search_client import SearchClient

    if not (server or connection):
        return SearchClient.at_home(home)
    if home:
        raise InvalidInputError("give either a search server or --home, not both")
    return SearchClient(server, connection=connection)
