"""The command that sends image files to the inference server."""

from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.system.text import printable


def classify(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="Images.")],
    server: options.InferenceServer = None,
    connection: options.ConnectionFile = None,
    model: options.ModelName = "",
    cropped: options.Cropped = False,
    as_json: options.AsJson = False,
) -> None:
    """Classify image files."""
    from swarmlens.api.inference_client import InferenceClient
    from swarmlens.cli import results
    from swarmlens.datasets import Tally
    from swarmlens.datasets.walking import images_at
    from swarmlens.watch.observation import verdict_json

    tally = Tally()
    files = [file for path in paths for file in images_at(path, tally)]
    for line in tally.lines():
        say(line)
    failed = 0
    with InferenceClient(server, model=model, connection=connection) as client:
        for file, verdict in zip(files, client.classify_many(files, cropped=cropped), strict=True):
            failed += verdict.error is not None
            if as_json:
                results.print_json({"file": file} | verdict_json(verdict))
            else:
                print(printable(f"{file}: {results.verdict_text(verdict)}"))
    if failed:
        raise InvalidInputError(f"{failed} of {len(files)} files could not be classified")
