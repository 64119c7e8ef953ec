"""The output that prints each frame's verdict, as text or JSON."""

import json
import os
import shutil
import sys
import time
from collections import deque
from contextlib import suppress
from statistics import median
from typing import TextIO

from swarmlens.cli.results import verdict_text
from swarmlens.cli.running import say
from swarmlens.system.text import printable
from swarmlens.watch import Observation, Output
from swarmlens.watch.steady_light import Light

_FRAMES_FOR_LATENCY = 10_000


class FramePrinter(Output):
    """With `quiet`, it prints only faults, and leaves the terminal to the lights."""

    def __init__(self, as_json: bool, quiet: bool = False) -> None:
        self._as_json, self._quiet = as_json, quiet
        self._out = copy_of(sys.stdout)
        self._in_place = sys.stdout.isatty() and not (as_json or quiet)
        self._began, self._frames = time.monotonic(), 0
        self._latencies: deque[float] = deque(maxlen=_FRAMES_FOR_LATENCY)
        self._last_light: Light | None = None

    def show(self, observation: Observation) -> None:
        light = observation.light
        self._frames, self._seconds = self._frames + 1, time.monotonic() - self._began
        if observation.verdict:
            self._latencies.append(observation.latency)
        if self._as_json:
            print(json.dumps(observation.as_json()), file=self._out)
        elif self._quiet:
            if light and light.fault and light != self._last_light:
                say(f"fault: {light.fault}")
        elif self._in_place:
            line = _line(observation)[: shutil.get_terminal_size().columns - 1]
            print(f"\x1b[K{line}", end="\r", file=self._out)
        elif light is None or light != self._last_light:  # A door's log keeps only changes.
            print(_line(observation), file=self._out)
        self._last_light = light

    def trouble(self, reason: str) -> None:
        with suppress(OSError):  # A closed log must not end the camera.
            say(f"{reason} (trying again)")

    def close(self) -> None:
        with self._out:
            if self._in_place and self._frames:
                print(file=self._out)

    def say_summary(self) -> None:
        if self._latencies:
            say(
                f"{self._frames:,} frames at {self._frames / self._seconds:.1f} a second, "
                f"median latency {1000 * median(self._latencies):.0f} ms"
            )


def copy_of(stream: TextIO) -> TextIO:
    """Python aborts if it exits while a thread is blocked in sys.stdout or sys.stderr itself."""
    return os.fdopen(stream.fileno(), "w", 1, stream.encoding, stream.errors, closefd=False)


def _line(seen: Observation) -> str:
    pieces = [f"frame {seen.shot.frame.id}", f"{seen.fps or 0:.1f}/s"]
    if seen.verdict:
        pieces.append(f"{1000 * seen.latency:.0f} ms")
        if seen.light:
            pieces.append(f"fault: {seen.light.fault}" if seen.light.fault else seen.light.colour)
        pieces.append(verdict_text(seen.verdict))
    return printable("  ".join(pieces))
