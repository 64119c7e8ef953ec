"""The command that lights a Raspberry Pi's LEDs for what its camera sees."""

import time
from contextlib import ExitStack, closing, suppress
from typing import Annotated

import typer

from swarmlens.api.limits import PREVIEW_PORT
from swarmlens.api.records import Model
from swarmlens.cli import options, parsing
from swarmlens.cli.camera import Resolution, size_of
from swarmlens.cli.running import say, stop_on_signals
from swarmlens.errors import InvalidInputError

_LEAST_RATE_FOR_LIGHTS = 2
_SECONDS_TO_SHOW_AN_ERROR = 2.5

Pin = Annotated[int, typer.Option(metavar="GPIO", help="The LED's GPIO (BCM) number.")]


def pi(
    source: Annotated[
        str, typer.Option("--source", metavar="SOURCE", help=options.SOURCES)
    ] = "picamera",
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
    fps: options.Rate = None,
    resolution: Resolution = None,
    frames: options.FrameLimit = None,
    preview: options.WithPreview = False,
    preview_port: options.PreviewPort = PREVIEW_PORT,
    save: options.SaveFolder = None,
    label: options.SaveLabel = None,
    as_json: options.AsJson = False,
) -> None:
    """Light green, yellow or red for what a camera sees. Red and yellow flash on a fault."""
    from swarmlens.api.inference_client import InferenceClient
    from swarmlens.cli.frame_outputs import add_outputs
    from swarmlens.cli.frame_printer import FramePrinter
    from swarmlens.watch import CameraLoop, Outputs, open_source
    from swarmlens.watch.colours import MASK_COLOURS, Colour, read_colours, require_colours_for
    from swarmlens.watch.outputs.lights.door import DoorLight
    from swarmlens.watch.outputs.lights.lamps import Leds, TerminalLamps, light_each
    from swarmlens.watch.steady_light import SteadyLight

    chosen = read_colours(parsing.parse_pairs("--light", light))
    colours = MASK_COLOURS | chosen
    if fps is not None and fps < _LEAST_RATE_FOR_LIGHTS:
        raise InvalidInputError(
            f"the lights need --fps {_LEAST_RATE_FOR_LIGHTS} or more to stay fresh"
        )

    def on_connect(served: Model) -> None:
        require_colours_for(served.labels, chosen)
        if not served.crop.faces and Colour.OFF not in chosen.values():
            say("note: this model was trained without --faces, so it also judges an empty doorway")

    stop_on_signals()
    lamps = TerminalLamps() if terminal else Leds(green_pin, yellow_pin, red_pin)
    if self_test or off:
        with suppress(KeyboardInterrupt), closing(lamps):
            if self_test:
                light_each(lamps, lambda colour: say(f"only the {colour} light should be on"))
        return
    door = DoorLight(lamps, steady := SteadyLight(colours))
    # The outputs are innermost, so that the lights go off before anything slow is closed.
    with suppress(KeyboardInterrupt), ExitStack() as stack, Outputs(door) as outputs:
        try:
            opened = stack.enter_context(
                open_source(source, fps=fps, resolution=size_of(resolution))
            )
            client = stack.enter_context(InferenceClient(server, connection=connection))
            printer, port = FramePrinter(as_json, terminal), preview_port if preview else None
            add_outputs(outputs, opened, stack, printer, port, colours, save, label)
            CameraLoop(
                opened,
                client,
                outputs,
                model=model,
                cropped=cropped,
                frames=frames,
                real_time=True,
                patient=True,
                steady=steady,
                on_connect=on_connect,
            ).run()
        except Exception as error:
            steady.fail(str(error) or "an error")
            if not terminal:  # A service that keeps failing must not look like an empty doorway.
                time.sleep(_SECONDS_TO_SHOW_AN_ERROR)
            raise
