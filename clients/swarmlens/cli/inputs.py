"""Turns options into what commands work with: files to write, and clients."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swarmlens.cli import options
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


def search_client(
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    connection: options.ConnectionFile = None,
) -> "SearchClient":
    from swarmlens.api.search_client import SearchClient

    if not (server or connection):
        return SearchClient.at_home(home)
    if home:
        raise InvalidInputError("give either a search server or --home, not both")
    return SearchClient(server, connection=connection)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `search_client`, and that client as its first argument."""
    _, *own = signature(command).parameters.values()
    shared = signature(search_client).parameters

    def run(**given: Any) -> None:
        with search_client(*map(given.pop, shared)) as client:
            command(client, **given)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__dict__["__signature__"] = Signature([*own, *shared.values()])
    return run
