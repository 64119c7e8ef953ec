"""The command that reads the event log."""

import csv
import json
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, TextIO

import typer

from swarmlens.cli import options, parsing
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.system.spreadsheets import inert
from swarmlens.system.text import table_lines

_DAILY_COLUMNS = ("day", "camera", "view", "kind", "label", "count")

LogHome = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The folder of events.db. Default: SWARMLENS_HOME, or your data folder."
    ),
]
Name = Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's events.")]
Moment = Annotated[
    str | None, typer.Option(metavar="TIME", help="A date, a date and time, or 90m, 12h or 7d ago.")
]


class Kind(StrEnum):
    change = "change"
    visit = "visit"


def events(
    camera: Name = None,
    view: Name = None,
    label: Annotated[
        str | None, typer.Option(metavar="L", help="Only events with this new state.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="Only events of this kind.")] = None,
    since: Moment = None,
    until: Moment = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only the latest N events.")
    ] = None,
    daily: Annotated[bool, typer.Option("--daily", help="Count them by day and label.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: options.AsJson = False,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The log, if cameras.toml names its own.")
    ] = None,
    home: LogHome = None,
) -> None:
    """List or count the events that `swarmlens run` has logged."""
    from swarmlens.watch.event_log import EventLog, default_log
    from swarmlens.watch.events import Event

    if as_csv and as_json:
        raise InvalidInputError("give either --csv or --json, not both")
    if daily and last:
        raise InvalidInputError("--daily counts whole days: give --since in place of --last")
    filters = {"camera": camera, "view": view, "new": label, "kind": kind}
    times = {"since": _moment(since), "until": _moment(until)}
    with EventLog(log or default_log(home)) as opened, _buffered_output(as_csv) as out:
        if daily:
            columns: Sequence[str] = _DAILY_COLUMNS
            counts = opened.daily_counts(filters | times)
            rows: Iterable[dict[str, object]] = (dict(zip(columns, c, strict=True)) for c in counts)
            lines: Iterable[str] = table_lines(columns, counts) if counts else []
        else:
            columns = [column.name for column in fields(Event)]
            found = opened.events(filters | times, last)
            rows, lines = map(Event.as_json, found), map(Event.as_text, found)
        if as_csv:
            csv.writer(out).writerows(chain([columns], (map(inert, row.values()) for row in rows)))
        elif as_json:
            out.writelines(f"{json.dumps(row)}\n" for row in rows)
        elif not sum(out.write(f"{line}\n") for line in lines):
            say(f"{opened.file} has no such events")


def _buffered_output(as_csv: bool) -> TextIO:
    """Python's own may be set to write each line at once, which takes longer than making it."""
    # Without the byte order mark, Excel misreads accents.
    encoding, newline = ("utf-8-sig", "") if as_csv else (sys.stdout.encoding, None)
    return open(sys.stdout.fileno(), "w", -1, encoding, sys.stdout.errors, newline, closefd=False)


def _moment(text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    with suppress(InvalidInputError):
        if (days := text.strip().lower()).endswith("d"):
            return time.time() - 24 * parsing.parse_duration(f"{days[:-1]}h")
        return time.time() - parsing.parse_duration(text)
    raise InvalidInputError(
        f"{text!r} is not a time: write 2027-01-31, 2027-01-31T18:00, 12h or 7d"
    )
