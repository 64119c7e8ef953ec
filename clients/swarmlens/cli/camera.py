"""The command that streams a camera to the inference server, or records it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import stop_on_signals
from swarmlens.errors import InvalidInputError
from swarmlens.limits import INFERENCE_ADDRESS, PREVIEW_PORT

OutputVideo = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a video with the boxes and labels.")
]


def camera(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=options.SOURCES)],
    server: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Default: {INFERENCE_ADDRESS}; with --save, no server at all.",
        ),
    ] = None,
    connection: options.ConnectionFile = None,
    model: options.ModelName = "",
    cropped: options.Cropped = False,
    fps: options.Rate = None,
    frames: options.FrameLimit = None,
    preview: options.WithPreview = False,
    preview_port: options.PreviewPort = PREVIEW_PORT,
    video: OutputVideo = None,
    save: options.SaveFolder = None,
    label: options.SaveLabel = None,
    as_json: options.AsJson = False,
) -> None:
    """Classify the frames of SOURCE, or record them as a dataset."""
    from swarmlens.cameras import open_source
    from swarmlens.cameras.feed import Feed, Sighting, in_real_time
    from swarmlens.cli.audience import Audience, Outputs
    from swarmlens.inference_client import InferenceClient
    from swarmlens.lights.colours import MASK_COLOURS

    stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        opened = stack.enter_context(open_source(source, fps=fps))
        opened.require_picture()
        shots = islice(in_real_time(opened) if preview else opened, frames)
        outputs = Outputs(as_json, preview_port if preview else None, save, label, video)
        audience = stack.enter_context(closing(Audience(outputs, MASK_COLOURS, opened.rate)))
        opened.on_problem = audience.trouble
        if save and not (server or connection):
            sightings: Iterator[Sighting] = (Sighting(shot, shot.refusal) for shot in shots)
        else:
            client = stack.enter_context(
                InferenceClient(server, model=model, connection=connection)
            )
            feed = Feed(client, shots, live=opened.live, cropped=cropped)
            feed.require_server()  # or a live source would wait at a wrong address for ever
            sightings = (
                feed.reconnecting(lambda _: None, audience.trouble)
                if opened.live
                else feed.sightings()
            )
        failed = 0
        for sighting in sightings:
            audience.show(sighting)
            failed += bool(sighting.verdict and sighting.verdict.error)
        if failed and not opened.live:
            raise InvalidInputError(f"{failed:,} of the frames had an error")
