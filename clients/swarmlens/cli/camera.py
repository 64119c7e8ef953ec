"""The command that streams a camera to the inference server, or records it."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.api.limits import INFERENCE_ADDRESS, PREVIEW_PORT
from swarmlens.cli import options
from swarmlens.cli.running import stop_on_signals
from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra
from swarmlens.system.files import require_writable

OutputVideo = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a video with the boxes and labels.")
]
Resolution = Annotated[
    str | None,
    typer.Option(metavar="WxH", help="What to ask a webcam or Pi camera for. Default: 640x480."),
]


def size_of(resolution: str | None) -> tuple[int, int] | None:
    if resolution is None:
        return None
    if not (sides := re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", resolution)):
        raise InvalidInputError(f"{resolution!r} is not a resolution: write it as 1280x720")
    return int(sides[1]), int(sides[2])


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
    resolution: Resolution = None,
    frames: options.FrameLimit = None,
    preview: options.WithPreview = False,
    preview_port: options.PreviewPort = PREVIEW_PORT,
    video: OutputVideo = None,
    save: options.SaveFolder = None,
    label: options.SaveLabel = None,
    as_json: options.AsJson = False,
) -> None:
    """Classify the frames of SOURCE, or record them as a dataset."""
    from swarmlens.api.inference_client import InferenceClient
    from swarmlens.cli.frame_outputs import add_outputs
    from swarmlens.cli.frame_printer import FramePrinter
    from swarmlens.watch import CameraLoop, Outputs, open_source
    from swarmlens.watch.colours import MASK_COLOURS

    stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack, Outputs() as outputs:
        opened = stack.enter_context(open_source(source, fps=fps, resolution=size_of(resolution)))
        opened.require_picture()
        if video:
            require_extra("camera", "writing a video")
            from swarmlens.watch.outputs.annotated import AnnotatedVideo

            require_writable(video)
            outputs.add(AnnotatedVideo(video, opened.rate))
        port = preview_port if preview else None
        add_outputs(outputs, opened, stack, FramePrinter(as_json), port, MASK_COLOURS, save, label)
        client = None
        if server or connection or not save:
            client = stack.enter_context(InferenceClient(server, connection=connection))
        failed = CameraLoop(
            opened, client, outputs, model=model, cropped=cropped, frames=frames, real_time=preview
        ).run()
        if failed and not opened.live:
            raise InvalidInputError(f"{failed:,} of the frames had an error")
