"""The `swarmlens-search-server` command. Every worker imports this file, so it stays light."""

from typing import Annotated

import typer

from swarmlens.api.limits import SEARCH_ADDRESS
from swarmlens.cli import options
from swarmlens.cli.running import run_command
from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra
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
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run trials on this scheduler's workers.")
    ] = None,
    storage: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="SWARMLENS_STORAGE",
            help="postgresql://USER:PASSWORD@HOST/DATABASE. Default: SQLite in the home.",
        ),
    ] = None,
    keys: options.KeysFolder = None,
    insecure: options.Insecure = False,
    patience: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=1,
            help="A trial has hung after this, plus ten times its forecast.",
        ),
    ] = 60,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py:CLASS", help="Offer this method, by its class's name in lower case."
        ),
    ] = None,
    space: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:CLASS", help="Offer this space, in the same way."),
    ] = None,
    face_detector: options.FaceDetectorFile = None,
    on_demand: Annotated[bool, typer.Option("--on-demand", hidden=True)] = False,
) -> None:
    """Design, train, score and export image classifiers for swarmlens clients."""
    require_extra("search", "the search server")
    import asyncio

    from swarmlens.api.home import Home
    from swarmlens_core.access import Access
    from swarmlens_core.hosting import log_to_stderr, split_address
    from swarmlens_core.imports import without_collecting
    from swarmlens_core.native_output import drop_native_output

    with without_collecting():
        from swarmlens_search.workers.local import FORKS_WORKERS

    if FORKS_WORKERS:  # spawned ones would lose their standard error
        drop_native_output()
    # The server is imported only now, since Optuna's log keeps the stream that it finds.
    with without_collecting():
        from swarmlens_search.server import serve

    if dask and workers:
        raise InvalidInputError("the cluster has its own workers: leave out --workers")
    log_to_stderr()
    listen = listen or ("127.0.0.1:0" if on_demand else SEARCH_ADDRESS)
    access = Access.for_host(split_address(listen)[0], keys, insecure=insecure)
    asyncio.run(
        serve(
            Home(home),
            listen=listen,
            access=access,
            dask=dask,
            patience=patience,
            workers=workers or usable_cores(),
            storage=None if on_demand else storage,
            detector_file=face_detector,
            method_files=method or [],
            space_files=space or [],
            on_demand=on_demand,
        )
    )


def main() -> None:
    run_command(search_server)


if __name__ == "__main__":
    main()
