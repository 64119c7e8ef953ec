"""The commands that stream a camera: camera, and pi, which adds the lights."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.cli import options
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.limits import INFERENCE_ADDRESS, PREVIEW_PORT
from swarmlens.records import Model

_SOURCES = "A webcam's number, picamera, an RTSP or HTTP URL, a video, or a folder of images."
_LEAST_RATE_FOR_LIGHTS = 2
_SECONDS_TO_SHOW_AN_ERROR = 2.5

Rate = Annotated[
    float | None,
    typer.Option(
        "--fps",
        metavar="N",
        help="The most frames a second from a camera. Makes a folder a recording at this rate.",
    ),
]
FrameLimit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N frames.")]
WithPreview = Annotated[
    bool, typer.Option("--preview", help="Show the picture on a local web page.")
]
PreviewPort = Annotated[
    int, typer.Option(metavar="PORT", min=0, max=65535, help="The page's port.")
]
VideoFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a video with the boxes and labels.")
]
SaveFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Add the frames to this dataset, as one group.")
]
SaveLabel = Annotated[str | None, typer.Option(metavar="L", help="The label of the saved frames.")]
Pin = Annotated[int, typer.Option(metavar="GPIO", help="The LED's GPIO (BCM) number.")]


def camera(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCES)],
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
    fps: Rate = None,
    frames: FrameLimit = None,
    preview: WithPreview = False,
    preview_port: PreviewPort = PREVIEW_PORT,
    video: VideoFile = None,
    save: SaveFolder = None,
    label: SaveLabel = None,
    as_json: options.AsJson = False,
) -> None:
    """Classify the frames of SOURCE, or record them as a dataset."""
    from swarmlens.cameras import open_source
    from swarmlens.cameras.feed import Feed, Sighting, in_real_time
    from swarmlens.cli.audience import Audience
    from swarmlens.inference_client import InferenceClient
    from swarmlens.lights.colours import MASK_COLOURS

    _stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        opened = stack.enter_context(open_source(source, fps=fps))
        opened.require_picture()
        shots = islice(in_real_time(opened) if preview else opened, frames)
        port = preview_port if preview else None
        audience = Audience(opened, MASK_COLOURS, as_json, port, video, save, label)
        stack.enter_context(closing(audience))
        if save and not (server or connection):
            sightings: Iterator[Sighting] = (Sighting(shot, None) for shot in shots)
        else:
            client = stack.enter_context(
                InferenceClient(server, model=model, connection=connection)
            )
            client.get_model()  # a wrong address is an error, where a server lost later is not
            feed = Feed(client, shots, live=opened.live, cropped=cropped)
            sightings = (
                feed.reconnecting(lambda _: None, audience.trouble)
                if opened.live
                else feed.sightings()
            )
        for sighting in sightings:
            audience.show(sighting)


def pi(
    source: Annotated[str, typer.Option("--source", metavar="SOURCE", help=_SOURCES)] = "picamera",
    server: options.InferenceServer = None,
    connection: options.ConnectionFile = None,
    model: options.ModelName = "",
    light: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=COLOUR", help="green, yellow, red or off, for each label."),
    ] = None,
    green_pin: Pin = 17,
    yellow_pin: Pin = 27,
    red_pin: Pin = 22,
    terminal: Annotated[
        bool, typer.Option("--terminal", help="Show the lights here, without a Pi.")
    ] = False,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Light each LED in turn, and stop.")
    ] = False,
    off: Annotated[bool, typer.Option("--off", help="Switch the LEDs off, and stop.")] = False,
    cropped: options.Cropped = False,
    fps: Rate = None,
    frames: FrameLimit = None,
    preview: WithPreview = False,
    preview_port: PreviewPort = PREVIEW_PORT,
    save: SaveFolder = None,
    label: SaveLabel = None,
    as_json: options.AsJson = False,
) -> None:
    """Light green, yellow or red for what a camera sees. Red and yellow flash on a fault."""
    from swarmlens.cameras import open_source
    from swarmlens.cameras.feed import Feed, in_real_time
    from swarmlens.cli.audience import Audience
    from swarmlens.inference_client import InferenceClient
    from swarmlens.lights import lamps
    from swarmlens.lights.colours import MASK_COLOURS, read_colours, require_colours_for
    from swarmlens.lights.door import DoorLight

    chosen = read_colours(options.parse_pairs("--light", light))
    colours = MASK_COLOURS | chosen
    if fps is not None and fps < _LEAST_RATE_FOR_LIGHTS:
        raise InvalidInputError(
            f"the lights need --fps {_LEAST_RATE_FOR_LIGHTS} or more to stay fresh"
        )

    def on_connect(served: Model) -> None:
        require_colours_for(served.labels, chosen)
        if not served.crop.faces and not chosen:
            say("note: this model was trained without --faces, so it also judges an empty doorway")

    def on_loss(reason: str) -> None:
        door.fail(reason)
        audience.trouble(reason)

    _stop_on_signals()
    three = lamps.TerminalLamps() if terminal else lamps.Leds(green_pin, yellow_pin, red_pin)
    if self_test or off:
        with suppress(KeyboardInterrupt), closing(three):
            if self_test:
                lamps.self_test(three, lambda colour: say(f"only the {colour} light should be on"))
        return
    # The lights are innermost, so that they go off before anything slow is closed.
    with (
        suppress(KeyboardInterrupt),
        ExitStack() as stack,
        closing(DoorLight(three, colours)) as door,
    ):
        try:
            opened = stack.enter_context(open_source(source, fps=fps))
            client = stack.enter_context(
                InferenceClient(server, model=model, connection=connection)
            )
            port = preview_port if preview else None
            audience = Audience(opened, colours, as_json, port, None, save, label, quiet=terminal)
            stack.enter_context(closing(audience))
            opened.on_problem = on_loss
            feed = Feed(
                client, islice(in_real_time(opened), frames), live=opened.live, cropped=cropped
            )
            for sighting in feed.reconnecting(on_connect, on_loss):
                assert sighting.verdict is not None
                audience.show(sighting, door.see(sighting.verdict, sighting.shot.taken))
        except Exception as error:
            door.fail(str(error) or "an error")
            if not terminal:  # or a service that keeps failing would look like an empty doorway
                time.sleep(_SECONDS_TO_SHOW_AN_ERROR)
            raise


def _stop_on_signals() -> None:
    """Whatever would end or freeze the process ends it as Ctrl-C does, with everything closed."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"):
        number = getattr(signal, name, None)
        ignored_by_nohup = (
            name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
        )
        if number and not ignored_by_nohup:
            signal.signal(number, signal.default_int_handler)
