"""Progress on standard error: a live bar in a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn

from swarmlens.cli.running import say
from swarmlens.names import id_of
from swarmlens.records import DataSummary, Search, SearchState

_SECONDS_BETWEEN_LINES = 5


def clock_text(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removeprefix("0:")


def _bar(*more: ProgressColumn) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        *more,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def counting(activity: str, total: int) -> Iterator[Callable[[int], None]]:
    with _bar(MofNCompleteColumn()) as bar:
        task = bar.add_task(activity, total=total)
        yield lambda done: bar.update(task, completed=done)


class SearchProgress:
    """Shows the states of one search as they arrive."""

    def __init__(self) -> None:
        self.latest: Search | None = None
        self._bar = _bar(TextColumn("{task.fields[status]}", markup=False))
        self._task = self._bar.add_task("", total=1, status="")
        self._next_line = 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, search: Search) -> None:
        before, self.latest = self.latest, search
        if before is None:
            say(f"search {id_of(search.name)}: {search.spec.method} on {search.spec.space}")
        if search.data and not (before and before.data):
            _tell_of_data(search.data, id_of(search.name))
        if search.ended:
            return
        queued = search.state is SearchState.QUEUED
        activity = "waiting for other searches" if queued else search.activity
        status = _status(search)
        left = search.seconds_left
        done = search.seconds / (search.seconds + left) if left else 0
        self._bar.update(self._task, description=activity, completed=done, status=status)
        if self._bar.disable and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"{activity}: {status}")


def _status(search: Search) -> str:
    facts = [f"{search.trials}/{search.planned_trials} trials"]
    if search.best:
        facts.append(f"best validation {search.best.validation_accuracy:.2%}")
    if search.seconds_left is not None:
        facts.append(f"{clock_text(search.seconds_left)} left")
    return ", ".join(facts)


def _tell_of_data(data: DataSummary, search_id: str) -> None:
    say(
        f"{len(data.labels)} classes: {data.train:,} images for training, "
        f"{data.validation:,} for validation, {data.test:,} for testing"
    )
    if data.skipped:
        say("left out: " + ", ".join(f"{n:,} {why}" for why, n in sorted(data.skipped.items())))
    for image in data.skipped_images:
        say(f"  {image.path}: {image.problem}")
    if sum(data.skipped.values()) > len(data.skipped_images):
        say(f"  for the rest: swarmlens images {search_id}")
