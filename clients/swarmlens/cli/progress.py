"""Progress on standard error: a live bar in a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Comparison, DataSummary, Job, Search, SearchState
from swarmlens.cli.running import say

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


class JobProgress:
    """Shows the states of one search or comparison as they arrive."""

    def __init__(self) -> None:
        self.latest: Job | None = None
        self._bar = _bar(TextColumn("{task.fields[status]}", markup=False))
        self._task = self._bar.add_task("", total=1, status="")
        self._next_line = 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, job: Job) -> None:
        before, self.latest = self.latest, job
        if before is None:
            _introduce(job)
        if (
            isinstance(job, Search)
            and job.data
            and not (isinstance(before, Search) and before.data)
        ):
            _tell_of_data(job.data, id_of(job.name))
        if job.ended:
            return
        if job.estimated_seconds and not (before and before.estimated_seconds):
            _tell_of_cost(job, job.estimated_seconds)
        activity, status, left = _activity(job), _status(job), job.seconds_left
        done = job.seconds / (job.seconds + left) if left else 0
        self._bar.update(self._task, description=activity, completed=done, status=status)
        if self._bar.disable and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + max(_SECONDS_BETWEEN_LINES, job.seconds / 50)
            say(f"{activity}: {status}")


def _introduce(job: Job) -> None:
    if isinstance(job, Search):
        say(f"search {id_of(job.name)}: {method_label(job.spec.method)} on {job.spec.space}")
    elif isinstance(job, Comparison):
        spec = job.spec
        subject = ", ".join(spec.benchmarks) or method_label(spec.search.space)
        pairs = job.planned_searches // len(spec.methods)
        say(
            f"comparison {id_of(job.name)}: {', '.join(map(method_label, spec.methods))} on "
            f"{subject}, in {pairs} paired runs of {spec.search.trials} trials"
        )
        hopeless = f", so nothing can be significant at 5%: give --runs {job.least_runs} or more"
        smallest = f"the smallest p that this size allows is {job.smallest_p:.2g}"
        say(smallest + hopeless if job.smallest_p >= 0.05 else smallest)


def _tell_of_cost(job: Job, seconds: float) -> None:
    text = f"{job.planned_trials:,} trials take about {clock_text(seconds)} on this server"
    if isinstance(job, Comparison) and job.effort < 1:
        text += f", with {100 * job.effort:.3g}% of their epochs"
    if isinstance(job, Search) and (job.spec.time_limit_seconds or seconds) < seconds:
        text += ", so they are cut to fit the time limit"
    say(text)


def _activity(job: Job) -> str:
    if isinstance(job, Comparison):
        return f"{job.searches}/{job.planned_searches} searches" if job.effort else "measuring"
    assert isinstance(job, Search)
    return "waiting for a free worker" if job.state is SearchState.QUEUED else job.activity


def _status(job: Job) -> str:
    facts = [f"{job.trials}/{job.planned_trials} trials"]
    if isinstance(job, Search) and job.best:
        facts.append(f"best validation {job.best.score:.2%}")
    if job.seconds_left is not None:
        facts.append(f"{clock_text(job.seconds_left)} left")
    return ", ".join(facts)


def _tell_of_data(data: DataSummary, search_id: str) -> None:
    say(
        f"{len(data.labels)} classes: {data.train:,} images for training, "
        + (
            f"{data.validation:,} for validation, {data.test:,} for testing"
            if data.validation
            else "which also test in turn"
        )
    )
    if data.levels:
        say("values from {:g} to {:g} are spread from black to white".format(*data.levels))
    if data.shortfall:
        say(data.shortfall)
    if data.skipped:
        say("left out: " + ", ".join(f"{n:,} {why}" for why, n in sorted(data.skipped.items())))
    for line in dict.fromkeys(f"  {image.path}: {image.problem}" for image in data.skipped_images):
        say(line)  # once for the like boxes of a photo
    if sum(data.skipped.values()) > len(data.skipped_images):
        say(f"  for the rest: swarmlens images {search_id}")
