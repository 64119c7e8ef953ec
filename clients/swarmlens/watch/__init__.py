"""Watches cameras: source → verdicts → steady state → outputs. Start at `CameraLoop`."""

from swarmlens.watch.loop import CameraLoop
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Output, Outputs
from swarmlens.watch.sources import open_source

__all__ = ["CameraLoop", "Observation", "Output", "Outputs", "open_source"]
