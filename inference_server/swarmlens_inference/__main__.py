"""The `swarmlens-inference-server` command."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.api.limits import INFERENCE_ADDRESS
from swarmlens.cli import options
from swarmlens.cli.running import run_command
from swarmlens.errors import InvalidInputError
from swarmlens.models import MASK_MODEL
from swarmlens.system.extras import require_extra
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
    http: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also answer HTTP here, as for curl.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Images at once. Default: one a core.")
    ] = None,
    network_core: Annotated[
        int | None,
        typer.Option(metavar="N", help="Handle all calls on this core, which speeds up tiny ones."),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Offer Prometheus metrics here.")
    ] = None,
    insecure_metrics: Annotated[
        bool, typer.Option("--insecure-metrics", help="Let anyone read them, beyond loopback.")
    ] = False,
    follow: Annotated[
        str | None,
        typer.Option(metavar="SEARCH_SERVER", help="Serve what this search server publishes."),
    ] = None,
    connection: options.ConnectionFile = None,
    keys: options.KeysFolder = None,
    insecure: options.Insecure = False,
    provider: Annotated[
        str, typer.Option(metavar="NAME", help="The onnxruntime provider of the classifiers.")
    ] = "CPUExecutionProvider",
    face_detector: options.FaceDetectorFile = None,
) -> None:
    """Classify images and camera streams with swarmlens models."""
    require_extra("serve", "the inference server")
    from swarmlens.system.loopback import is_loopback
    from swarmlens_core.access import Access
    from swarmlens_core.hosting import log_to_stderr, split_address
    from swarmlens_core.native_output import drop_native_output
    from swarmlens_core.runtime import CPU, require_provider
    from swarmlens_inference.process import run_event_loop
    from swarmlens_inference.server import serve

    if connection and not follow:
        raise InvalidInputError("--connection is for the search server of --follow: add that")
    if provider == CPU:  # Another provider's native output may name the cause of a failure.
        drop_native_output()
    log_to_stderr()
    require_provider(provider)
    # Both ports have the same rules, which are those of the one that more people can reach.
    hosts = [split_address(address)[0] for address in (listen, http) if address]
    access = Access.for_host(min(hosts, key=is_loopback), keys, insecure=insecure)
    if metrics and not (insecure_metrics or is_loopback(split_address(metrics)[0])):
        raise InvalidInputError(
            "metrics have no TLS or token: keep them on loopback, or add --insecure-metrics"
        )
    with ExitStack() as stack:
        if follow:
            from swarmlens.api.search_client import SearchClient
            from swarmlens_inference.follower import Follower, default_folder

            models = models or default_folder(follow)
            connect = partial(SearchClient, follow, connection=connection)
            stack.callback(Follower(connect, models).close)
        run_event_loop(
            serve(
                models or MASK_MODEL,
                listen=listen,
                http=http,
                access=access,
                thread_count=threads or usable_cores(),
                network_core=network_core,
                metrics=metrics,
                detector_file=face_detector,
                provider=provider,
            )
        )


def main() -> None:
    run_command(inference_server)


if __name__ == "__main__":
    main()
