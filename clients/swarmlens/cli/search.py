"""The commands that follow a search to its end: search, watch and resume."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import STARTED, say
from swarmlens.names import id_of
from swarmlens.records import SearchSpec

if TYPE_CHECKING:
    from swarmlens.search_client import SearchClient


def search(
    data: options.Data,
    faces: Annotated[
        bool, typer.Option("--faces", help="Train on the largest face of each image.")
    ] = False,
    method: Annotated[
        str, typer.Option(metavar="M", help="pso, gwo, woa, bat, random or tpe.")
    ] = "",
    space: Annotated[str, typer.Option(metavar="S", help="conv-dense.")] = "",
    preset: Annotated[str, typer.Option(metavar="P", help="mask-paper.")] = "",
    time_limit: Annotated[
        str | None,
        typer.Option(
            "--time",
            metavar="90s",
            help="A hard limit for the whole command. Default, with no preset or --trials: 5m.",
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="How many candidates the method proposes.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Fixes the split and the search.")
    ] = 0,
    test_share: Annotated[
        float | None, typer.Option(metavar="0.2", help="The share of images kept for testing.")
    ] = None,
    validation_share: Annotated[
        float | None,
        typer.Option(metavar="0.2", help="The share of the rest that steers the search."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A bound or coefficient: epochs=5..20."),
    ] = None,
    name: Annotated[str, typer.Option(metavar="ID", help="A name for the search.")] = "",
    out: options.OutFile = None,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    face_detector: options.FaceDetectorFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Search for a classifier of DATA, score it and write it as ONNX."""
    from swarmlens.cli.progress import counting
    from swarmlens.listing import list_dataset

    spec = SearchSpec(
        faces=faces,
        method=method,
        space=space,
        preset=preset,
        time_limit_seconds=None if time_limit is None else options.parse_duration(time_limit),
        trials=trials,
        seed=seed,
        test_share=test_share,
        validation_share=validation_share,
        settings=options.parse_pairs("--set", settings),
    )
    options.require_writable(out or Path("model.onnx"))
    images = list_dataset(data)
    if face_detector:  # for the server that this command may start
        os.environ["SWARMLENS_FACE_DETECTOR"] = str(face_detector.absolute())
    with options.search_client(server, home) as client:
        with counting("uploading", len(images)) as shown:
            created = client.start_search(images, spec, name=name, began=STARTED, on_progress=shown)
        _see_through(client, created.name, out, as_json, _where(server, home))


def resume(
    name: options.SearchId,
    out: options.OutFile = None,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry on a cancelled or failed search, and write its model."""
    options.require_writable(out or Path("model.onnx"))
    with options.search_client(server, home) as client:
        _see_through(client, client.resume_search(name).name, out, as_json, _where(server, home))


def watch(
    name: options.SearchId,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Follow a search and show its result. Ctrl-C leaves it running."""
    with options.search_client(server, home) as client:
        _follow(client, name, None, as_json)


def _see_through(
    client: "SearchClient", name: str, out: Path | None, as_json: bool, where: list[str]
) -> None:
    try:
        _follow(client, name, out or Path(f"{id_of(name)}.onnx"), as_json)
    except KeyboardInterrupt:
        client.cancel_search(name)
        again = ["swarmlens", "resume", id_of(name), *where, *(["--out", str(out)] if out else [])]
        say(f"stopped; to carry on: {shlex.join(again)}")
        raise typer.Exit(130) from None


def _follow(client: "SearchClient", name: str, out: Path | None, as_json: bool) -> None:
    from swarmlens.cli import results
    from swarmlens.cli.progress import SearchProgress
    from swarmlens.errors import SwarmlensError

    with SearchProgress() as progress:
        try:
            ended = client.wait(name, progress.show)
        except SwarmlensError:
            if as_json and progress.latest and progress.latest.ended:
                results.print_json(results.search_json(progress.latest))
            raise
    if out:
        client.download_model(name, out)
    if as_json:
        results.print_json(results.search_json(ended) | ({"model": str(out)} if out else {}))
    else:
        results.print_search(ended, out)


def _where(server: str | None, home: Path | None) -> list[str]:
    return ["--server", server] if server else ["--home", str(home)] if home else []
