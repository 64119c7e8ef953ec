"""How every swarmlens program starts and fails."""

import io
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import typer

from swarmlens.errors import SwarmlensError
from swarmlens.system.text import printable

STARTED = time.monotonic()
VERSION_HELP = "--version prints the version of swarmlens."


def run(app: typer.Typer) -> None:
    """Runs a command line; an expected failure is one line on standard error."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # no child uses an inherited channel
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # its own cannot find HOST.local
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if "--version" in sys.argv[1:]:
        from importlib.metadata import version

        print(f"swarmlens {version('swarmlens')}")
        return
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        misuse: Any = error
        misuse.message = re.sub(r"(?<=\w://)\S+", "…", misuse.message)  # it may hold a password
        misuse.show()
        sys.exit(misuse.exit_code)
    except (SwarmlensError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)


def run_command(command: Callable[..., None]) -> None:
    """Runs a program that has no subcommands."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(epilog=VERSION_HELP)(command)
    run(app)


def say(text: str) -> None:
    """Tells the user something, apart from the command's result."""
    print(printable(text), file=sys.stderr, flush=True)


def stop_on_signals() -> None:
    """Whatever would end or freeze the process ends it as Ctrl-C does, with everything closed."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"):
        number = getattr(signal, name, None)
        ignored_by_nohup = (
            name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
        )
        if number and not ignored_by_nohup:
            signal.signal(number, signal.default_int_handler)
