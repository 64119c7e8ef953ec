"""The command that opens the studio in a browser."""

import html
import secrets
import threading
import time
import webbrowser
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import inputs, options
from swarmlens.cli.running import say, stop_on_signals
from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra
from swarmlens.system.files import write_whole


def studio(
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="It holds a folder for each class, or is made."),
    ] = Path("photos"),
    source: Annotated[
        list[str] | None,
        typer.Option("--source", metavar="SOURCE", help=f"A camera to offer. {options.SOURCES}"),
    ] = None,
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 picks a free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, or only print its address.")] = True,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    connection: options.ConnectionFile = None,
) -> None:
    """Collect photos, train on them and try the model, in a browser."""
    require_extra("serve" if server or connection else "search", "the studio")
    from swarmlens.studio.app import Studio

    if folder.is_file():
        raise InvalidInputError(f"{folder} is a file: give a folder, and unpack an archive first")
    connect = partial(inputs.search_client, server, home, connection)
    if server or connection:
        connect().close()  # Options that do not fit together are refused before any work.
    # Paths are made absolute, as a source goes into a `cameras.toml` that lies elsewhere.
    sources = [
        str(Path(s).absolute()) if not s.isdecimal() and Path(s).exists() else s
        for s in source or ()
    ]
    stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        running = stack.enter_context(Studio(folder, connect, sources=sources, port=port))
        say(f"studio: {running.url}")
        say(f"the photos are in {running.folder.root}; Ctrl-C ends the studio")
        if browser:
            with suppress(OSError):  # In a folder that cannot be written, the address must do.
                _open(running.url, running.folder.own_file(f"{secrets.token_hex(4)}.html"), stack)
        while True:
            time.sleep(3600)  # On Windows, only a sleep hears Ctrl-C.


def _open(url: str, file: Path, afterwards: ExitStack) -> None:
    """Other users can read a browser's arguments, so the token goes through a private file."""
    page = f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">'
    write_whole(file, page.encode(), mode=0o600)
    afterwards.callback(file.unlink, missing_ok=True)
    threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()
