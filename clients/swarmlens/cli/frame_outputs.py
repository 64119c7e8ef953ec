"""Turns the options that `camera` and `pi` share into outputs."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from swarmlens.cli.frame_printer import FramePrinter
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.watch import Outputs
from swarmlens.watch.outputs.recorder import Recorder
from swarmlens.watch.sources.source import Source


def add_outputs(
    outputs: Outputs,
    source: Source,
    afterwards: ExitStack,
    printer: FramePrinter,
    preview_port: int | None,
    colours: Mapping[str, str],
    save: Path | None,
    label: str | None,
) -> None:
    """`afterwards` sums the run up, so it must close after the outputs."""
    if (save is None) != (label is None):
        raise InvalidInputError("--save DIR and --label L go together")
    outputs.add(printer)
    afterwards.callback(printer.say_summary)
    afterwards.callback(_say_losses, outputs)
    if preview_port is not None:
        from swarmlens.watch.outputs.preview import Preview

        preview = afterwards.enter_context(Preview(preview_port, dict(colours), source))
        outputs.add(preview)
        say(f"preview: {preview.url}")
        preview.wait_for_page(say)
    if save and label is not None:  # This comes last, because it writes the manifest.
        outputs.add(recorder := Recorder(save, label))
        afterwards.callback(lambda: say(f"saved {recorder.saved} frames in {save / label}"))


def _say_losses(outputs: Outputs) -> None:
    for output, lost in outputs.lost.items():
        if lost:
            say(f"the output {type(output).__name__} was too slow, and missed {lost:,} frames")
