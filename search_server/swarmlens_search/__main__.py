"""The `swarmlens-search-server` command. Every worker imports this file, so it stays light."""

from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import run_command
from swarmlens.extras import require_extra
from swarmlens.limits import SEARCH_ADDRESS
from swarmlens_core.cores import usable_cores


def search_server(
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help=f"Default: {SEARCH_ADDRESS}. Port 0 picks a free one."
        ),
    ] = None,
    home: options.HomeFolder = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Trials at once. Default: one a core.")
    ] = None,
    storage: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Optuna's storage. Default: SQLite in the home."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py:CLASS", help="Offer this method, by its class's name in lower case."
        ),
    ] = None,
    face_detector: options.FaceDetectorFile = None,
    on_demand: Annotated[bool, typer.Option("--on-demand", hidden=True)] = False,
) -> None:
    """Design, train, score and export image classifiers for swarmlens clients."""
    require_extra("search", "the search server")
    import asyncio

    from swarmlens.home import Home
    from swarmlens_core.hosting import log_to_stderr
    from swarmlens_search.server import serve

    log_to_stderr()
    asyncio.run(
        serve(
            Home(home),
            listen=listen or ("127.0.0.1:0" if on_demand else SEARCH_ADDRESS),
            workers=workers or usable_cores(),
            storage=storage,
            detector_file=face_detector,
            method_files=method or [],
            on_demand=on_demand,
        )
    )


def main() -> None:
    run_command(search_server)


if __name__ == "__main__":
    main()
