"""How every swarmlens program starts and fails."""

import io
import os
import sys
import time
from collections.abc import Callable

import typer

from swarmlens.errors import SwarmlensError
from swarmlens.text import printable

STARTED = time.monotonic()


def run(app: Callable[[], object]) -> None:
    """Runs a command line; an expected failure is one line on standard error."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault(
        "GRPC_ENABLE_FORK_SUPPORT", "0"
    )  # children never use an inherited channel
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # its own cannot find HOST.local
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (SwarmlensError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)


def run_command(command: Callable[..., None]) -> None:
    """Runs a program that has no subcommands."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command()(command)
    run(app)


def say(text: str) -> None:
    """Tells the user something, apart from the command's result."""
    print(printable(text), file=sys.stderr, flush=True)
