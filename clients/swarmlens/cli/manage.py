"""The commands that look at or tidy up searches and comparisons."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarmlens.api.names import id_of, is_comparison, published_name, search_name
from swarmlens.api.records import Comparison, Dataset, PublishedModel, Search
from swarmlens.cli import inputs, options, outputs
from swarmlens.cli.running import say
from swarmlens.errors import NotReadyError

if TYPE_CHECKING:
    from swarmlens.api.search_client import SearchClient

FrontTrial = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="One that `swarmlens front` lists.")
]


@inputs.with_client
def list_jobs(
    client: "SearchClient",
    stored: Annotated[
        bool, typer.Option("--stored", help="List datasets and published models instead.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """List searches and comparisons, oldest first."""
    from swarmlens.cli import results

    if stored:
        kept: list[Dataset | PublishedModel] = [
            *client.list_datasets(),
            *client.publishing.all(),
        ]
        (results.print_records if as_json else results.print_stored)(kept)
        return
    jobs: list[Search | Comparison] = [*client.list_searches(), *client.comparisons.all()]
    jobs.sort(key=lambda job: job.create_time)
    if as_json:
        for job in jobs:
            results.print_json(results.job_json(job))
    else:
        results.print_jobs(jobs)


@inputs.with_client
def watch(client: "SearchClient", name: options.SearchId, as_json: options.AsJson = False) -> None:
    """Follow a search or comparison and show its result. Ctrl-C leaves it running."""
    from swarmlens.cli.watching import JobWatcher

    JobWatcher(client, client.find(name).name, as_json).follow(None)


def resume(
    name: options.SearchId,
    out: options.OutFile = None,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    connection: options.ConnectionFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry on a cancelled or failed search or comparison, and write its model or report."""
    from swarmlens.cli.watching import JobWatcher

    with inputs.search_client(server, home, connection) as client:
        if is_comparison(client.find(name).name):
            outputs.require_place_for_report(out)
        else:
            outputs.require_place_for_model(out)
        JobWatcher(client, client.resume(name).name, as_json).see_through(
            out, server, home, connection
        )


@inputs.with_client
def report(
    client: "SearchClient",
    name: options.SearchId,
    out: options.ReportFile = None,
    table: Annotated[
        str,
        typer.Option(
            "--table", "--figure", metavar="NAME", help="Which one, for .csv, .tex, .pdf or .svg."
        ),
    ] = "",
) -> None:
    """Write the report of a search or comparison."""
    name = client.find(name).name
    out = out or Path(f"{id_of(name)}.html")
    outputs.write_report(client, name, out, table)
    say(f"wrote {out}")


@inputs.with_client
def trials(client: "SearchClient", name: options.SearchId, as_json: options.AsJson = False) -> None:
    """List the trials of a search."""
    from swarmlens.cli import results

    (results.print_records if as_json else results.print_trials)(client.list_trials(name))


@inputs.with_client
def front(client: "SearchClient", name: options.SearchId, as_json: options.AsJson = False) -> None:
    """List the models of a search that no quicker one beats. `download --trial` writes them."""
    from swarmlens.cli import results

    (results.print_records if as_json else results.print_front)(client.list_front(name))


@inputs.with_client
def images(client: "SearchClient", name: options.SearchId, as_json: options.AsJson = False) -> None:
    """List how a search used each image, or why it did not."""
    from swarmlens.cli import results

    found = sorted(client.list_images(name), key=lambda image: image.path)
    (results.print_records if as_json else results.print_images)(found)


@inputs.with_client
def cancel(client: "SearchClient", name: options.SearchId) -> None:
    """Stop a search or comparison. It can be resumed."""
    search = client.cancel(name)
    say(f"{id_of(search.name)}: {search.state.lower()} after {search.trials} trials")


@inputs.with_client
def download(
    client: "SearchClient",
    name: options.SearchId,
    trial: FrontTrial = None,
    out: options.OutFile = None,
) -> None:
    """Write the model of a finished search."""
    out = out or Path(f"{id_of(search_name(name))}{'' if trial is None else f'-{trial}'}.onnx")
    outputs.require_place_for_model(out)
    outputs.write_model(client, name, out, trial)
    say(f"wrote {out}")


@inputs.with_client
def publish(
    client: "SearchClient",
    name: options.SearchId,
    as_name: Annotated[
        str, typer.Option("--as", metavar="NAME", help="The name to serve it under.")
    ],
    trial: FrontTrial = None,
) -> None:
    """Send a search's model to every inference server that follows the search server."""
    before = {model.name: model for model in client.publishing.all()}
    old = before.get(published_name(as_name))
    # Its search may be gone, or give another model than the one that is published.
    can_roll_back = old and outputs.holds(client, client.publishing.download(old.name))
    published = client.publishing.publish(name, as_name, trial=trial)
    say(f"published {id_of(published.search)} as {id_of(published.name)}")
    if old and can_roll_back and old.sha256 != published.sha256:
        say(f"to roll back, publish {id_of(old.search)} again")


@inputs.with_client
def delete(
    client: "SearchClient",
    name: options.SearchId,
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Keep the server's copy of the images.")
    ] = False,
) -> None:
    """Delete a search or comparison, and the server's copy of its images if nothing uses them.

    It also takes datasets/ID and models/NAME, which `swarmlens list --stored` shows.
    """
    if name.startswith("datasets/"):
        client.delete_dataset(name)
    elif name.startswith("models/"):
        client.publishing.withdraw(name)
    else:
        job = client.find(name)
        client.delete(job.name)
        dataset = (job.spec if isinstance(job, Search) else job.spec.search).dataset
        if dataset and not keep_data:
            with suppress(NotReadyError):
                client.delete_dataset(dataset)
    say(f"deleted {id_of(name)}")
