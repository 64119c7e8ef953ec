"""The command that watches the cameras of a file for as long as it runs."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.events import LogHome
from swarmlens.cli.running import say, stop_on_signals
from swarmlens.system.extras import require_extra


def run_cameras(
    file: Annotated[
        Path, typer.Argument(metavar="cameras.toml", help="The cameras, views and outputs.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Check the file and its models, and stop.")
    ] = False,
    off: Annotated[bool, typer.Option("--off", help="Switch its pins off, and stop.")] = False,
    home: LogHome = None,
    as_json: options.AsJson = False,
) -> None:
    """Watch many cameras, and send each change to MQTT, webhooks, pins and a log."""
    from swarmlens.watch.unattended.settings_file import read_settings

    settings = read_settings(file)
    require_extra("camera", "swarmlens run")
    from swarmlens.cli.event_printer import EventPrinter, Notices
    from swarmlens.watch.event_log import default_log
    from swarmlens.watch.events import UNAVAILABLE
    from swarmlens.watch.unattended import service
    from swarmlens.watch.unattended.outputs.pins import Pins

    stop_on_signals()
    summary = f"{_count(len(settings.views), 'view')} of {_count(len(settings.cameras), 'camera')}"
    if off:
        if pins := [pin for view in settings.views.values() for pin in view.pins]:
            Pins([(pin, lambda: UNAVAILABLE) for pin in pins]).close()
    elif check:
        with Notices():
            service.check(settings)
        say(f"{file} is in order: {summary}")
    else:
        log = settings.log.file or default_log(home)
        with suppress(KeyboardInterrupt), Notices():
            say(f"starting {summary}; events go to {log}")
            service.Service(settings, log, EventPrinter(as_json)).run()


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
