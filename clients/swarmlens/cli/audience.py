"""Everything that is told of each frame: the terminal, the preview, a video and a dataset."""

import shutil
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Protocol

from swarmlens.cameras.feed import Sighting
from swarmlens.cameras.preview import Preview
from swarmlens.cameras.recorder import Recorder
from swarmlens.cli import results
from swarmlens.cli.inputs import require_writable
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.extras import require_extra
from swarmlens.lights.decider import Light
from swarmlens.text import printable

_FRAMES_FOR_RATE = 30
_FRAMES_FOR_LATENCY = 10_000


class _Keeper(Protocol):
    def show(self, sighting: Sighting) -> None: ...


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    preview_port: int | None
    save: Path | None
    label: str | None
    video: Path | None = None
    # The terminal is left to the lights.
    quiet: bool = False


class Audience:
    def __init__(self, outputs: Outputs, colours: Mapping[str, str], rate: float | None) -> None:
        save, label = outputs.save, outputs.label
        if (save is None) != (label is None):
            raise InvalidInputError("--save DIR and --label L go together")
        self._as_json, self._quiet = outputs.as_json, outputs.quiet
        self._in_place = sys.stdout.isatty() and not outputs.as_json
        self._began, self._frames = time.monotonic(), 0
        self._times: deque[float] = deque([self._began], maxlen=_FRAMES_FOR_RATE)
        self._latencies: deque[float] = deque(maxlen=_FRAMES_FOR_LATENCY)
        self._troubles: set[str] = set()
        self._last_light: Light | None = None
        self._keepers: list[_Keeper] = []
        self._closing = ExitStack()
        self._preview: Preview | None = None
        if outputs.video:
            self._add_video(outputs.video, rate)
        if outputs.preview_port is not None:
            self._preview = self._closing.enter_context(
                closing(Preview(outputs.preview_port, dict(colours)))
            )
            say(f"preview: {self._preview.url}")
        if save and label is not None:  # last, as it writes the manifest
            recorder = Recorder(save, label)
            self._keepers.append(recorder)
            self._closing.callback(lambda: say(f"saved {recorder.saved} frames in {save / label}"))

    def show(self, sighting: Sighting, light: Light | None = None) -> None:
        self._troubles.clear()
        facts = self._facts(sighting, light)
        if self._preview:
            self._preview.publish(sighting.shot.frame.image, facts)
        for keeper in self._keepers:
            keeper.show(sighting)
        if self._as_json:
            results.print_json(facts)
        elif self._quiet:
            if light and light.fault and light != self._last_light:
                say(f"fault: {light.fault}")
        elif self._in_place:
            line = _line(sighting, facts)[: shutil.get_terminal_size().columns - 1]
            print(f"\x1b[K{line}", end="\r", flush=True)
        elif light is None or light != self._last_light:  # a door's log keeps only changes
            print(_line(sighting, facts), flush=True)
        self._last_light = light

    def trouble(self, reason: str) -> None:
        """Told once, until a frame gets through."""
        if reason not in self._troubles:
            self._troubles.add(reason)
            say(f"{reason} (trying again)")

    def close(self) -> None:
        if self._in_place and self._frames and not self._quiet:
            print()
        self._closing.close()
        if self._latencies:
            say(
                f"{self._frames:,} frames at {self._frames / (self._times[-1] - self._began):.1f} "
                f"a second, median latency {1000 * median(self._latencies):.0f} ms"
            )

    def _add_video(self, file: Path, rate: float | None) -> None:
        require_extra("camera", "writing a video")
        from swarmlens.cameras.annotated import AnnotatedVideo

        require_writable(file)
        if file.exists():  # it could be the very video that is being read
            raise InvalidInputError(f"{file} exists: remove it or choose another name")
        self._keepers.append(self._closing.enter_context(closing(AnnotatedVideo(file, rate))))

    def _facts(self, sighting: Sighting, light: Light | None) -> dict[str, Any]:
        self._frames += 1
        self._times.append(time.monotonic())
        span = self._times[-1] - self._times[0]
        facts: dict[str, Any] = {"frame": sighting.shot.frame.id}
        if sighting.shot.file:
            facts["file"] = sighting.shot.file
        if sighting.verdict:
            self._latencies.append(sighting.latency)
            facts |= results.verdict_json(sighting.verdict)
            if sighting.verdict.blank:
                facts["blank"] = True
            facts["latency_ms"] = round(1000 * sighting.latency, 1)
        facts["fps"] = round((len(self._times) - 1) / span, 1) if span else None
        if light:
            facts["light"] = light.colour.value
            if light.fault:
                facts["fault"] = light.fault
        return facts


def _line(sighting: Sighting, facts: dict[str, Any]) -> str:
    pieces = [f"frame {facts['frame']}", f"{facts['fps'] or 0:.1f}/s"]
    if sighting.verdict:
        pieces.append(f"{facts['latency_ms']:.0f} ms")
        if "light" in facts:
            pieces.append(f"fault: {facts['fault']}" if "fault" in facts else facts["light"])
        pieces.append(results.verdict_text(sighting.verdict))
    return printable("  ".join(pieces))
