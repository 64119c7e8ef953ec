"""The commands that look at or tidy up searches."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import say
from swarmlens.errors import NotReadyError
from swarmlens.names import id_of, search_name


def list_searches(
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """List searches, oldest first."""
    from swarmlens.cli import results

    with options.search_client(server, home) as client:
        searches = client.list_searches()
    if as_json:
        for search in searches:
            results.print_json(results.search_json(search))
    else:
        results.print_searches(searches)


def trials(
    name: options.SearchId,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """List the trials of a search."""
    from swarmlens.cli import results

    with options.search_client(server, home) as client:
        found = client.list_trials(name)
    (results.print_records if as_json else results.print_trials)(found)


def images(
    name: options.SearchId,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """List how a search used each image, or why it did not."""
    from swarmlens.cli import results

    with options.search_client(server, home) as client:
        found = client.list_images(name)
    (results.print_records if as_json else results.print_images)(found)


def cancel(
    name: options.SearchId, server: options.SearchServer = None, home: options.HomeFolder = None
) -> None:
    """Stop a search. It can be resumed."""
    with options.search_client(server, home) as client:
        search = client.cancel_search(name)
    say(f"{id_of(search.name)}: {search.state.lower()} after {search.trials} trials")


def download(
    name: options.SearchId,
    out: options.OutFile = None,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
) -> None:
    """Write the model of a finished search."""
    out = out or Path(f"{id_of(search_name(name))}.onnx")
    options.require_writable(out)
    with options.search_client(server, home) as client:
        client.download_model(name, out)
    say(f"wrote {out}")


def delete(
    name: options.SearchId,
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Keep the server's copy of the images.")
    ] = False,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
) -> None:
    """Delete a search, and the server's copy of its images if no other search uses them."""
    with options.search_client(server, home) as client:
        search = client.get_search(name)
        client.delete_search(name)
        if not keep_data:
            with suppress(NotReadyError):
                client.delete_dataset(search.spec.dataset)
    say(f"deleted {id_of(search.name)}")
