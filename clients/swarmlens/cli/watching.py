"""Follows a search or a comparison to its end, and shows its result."""

import json
import shlex
from pathlib import Path

import typer

from swarmlens.api.names import id_of, is_comparison
from swarmlens.api.records import Comparison, Search, succeeded
from swarmlens.api.search_client import SearchClient
from swarmlens.cli import outputs, results
from swarmlens.cli.progress import JobProgress, clock_text
from swarmlens.cli.running import say
from swarmlens.errors import SwarmlensError, UnavailableError


class JobWatcher:
    """`name` is a full resource name, which tells the two kinds apart."""

    def __init__(self, client: SearchClient, name: str, as_json: bool) -> None:
        self._client, self._name, self._as_json = client, name, as_json
        self._compares = is_comparison(name)
        self._watch = client.comparisons.watch if self._compares else client.watch

    def see_through(
        self, out: Path | None, server: str | None, home: Path | None, connection: Path | None
    ) -> None:
        """Writes the model or report. Ctrl-C cancels the work."""
        given = {"--server": server, "--home": home, "--connection": connection, "--out": out}
        again = [word for key, value in given.items() if value for word in (key, str(value))]
        advice = f"to carry on: swarmlens resume {shlex.join([id_of(self._name), *again])}"
        try:
            self.follow(out or Path(id_of(self._name) + (".html" if self._compares else ".onnx")))
        except KeyboardInterrupt:
            self._client.cancel(self._name)
            say(f"stopped; {advice}")
            raise typer.Exit(130) from None
        except UnavailableError:
            raise UnavailableError(
                f"the server went away, and has kept the work; {advice}"
            ) from None

    def follow(self, out: Path | None) -> None:
        with JobProgress() as progress:
            try:
                ended = succeeded(self._watch(self._name), progress.show)
            except SwarmlensError:
                if self._as_json and progress.latest and progress.latest.ended:
                    results.print_json(results.job_json(progress.latest))
                raise
        if isinstance(ended, Comparison):
            self._show_comparison(ended, out)
        elif isinstance(ended, Search):
            self._show_search(ended, out)

    def estimate(self) -> None:
        """Waits for the cost to be measured, and leaves nothing behind but the dataset."""
        try:
            with JobProgress() as progress:
                for job in self._watch(self._name):
                    progress.show(job)
                    if job.estimated_seconds is not None:
                        break
                else:
                    succeeded([job])
        finally:
            self._client.delete(self._name)
        if self._as_json:
            results.print_json(results.job_json(job))
        else:
            print(f"{job.planned_trials:,} trials, about {clock_text(job.estimated_seconds or 0)}")

    def _show_search(self, search: Search, out: Path | None) -> None:
        if out:
            outputs.write_model(self._client, search.name, out)
        if self._as_json:
            results.print_json(results.job_json(search) | ({"model": str(out)} if out else {}))
            return
        results.print_search(search)
        if search.spec.method in ("bayes-bees", "taguchi"):
            print(self._client.report(search.name, "text").decode(), end="")
        results.print_written(out)

    def _show_comparison(self, comparison: Comparison, out: Path | None) -> None:
        if out:
            outputs.write_report(self._client, comparison.name, out)
        if self._as_json:
            report = json.loads(self._client.report(comparison.name, "json"))
            report["tables"].pop("trials", None)
            results.print_json(results.job_json(comparison) | report)
            return
        took = clock_text(comparison.seconds)
        print(f"{id_of(comparison.name)}: {comparison.searches} searches in {took}")
        print(self._client.report(comparison.name, "text").decode(), end="")
        results.print_written(out)
