"""The `swarmlens-inference-server` command."""

from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import run_command
from swarmlens.extras import require_extra
from swarmlens.limits import INFERENCE_ADDRESS
from swarmlens.models import MASK_MODEL
from swarmlens_core.cores import usable_cores


def inference_server(
    models: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MODEL.onnx|DIR]",
            help="A model, or a folder of them. Changes are picked up. Default: the mask model.",
        ),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 picks a free one.")
    ] = INFERENCE_ADDRESS,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Images at once. Default: one a core.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Offer Prometheus metrics here.")
    ] = None,
    face_detector: options.FaceDetectorFile = None,
) -> None:
    """Classify images and camera streams with swarmlens models."""
    require_extra("serve", "the inference server")
    import asyncio

    from swarmlens_core.hosting import log_to_stderr
    from swarmlens_inference.server import serve

    log_to_stderr()
    asyncio.run(
        serve(
            models or MASK_MODEL,
            listen=listen,
            thread_count=threads or usable_cores(),
            metrics=metrics,
            detector_file=face_detector,
        )
    )


def main() -> None:
    run_command(inference_server)


if __name__ == "__main__":
    main()
