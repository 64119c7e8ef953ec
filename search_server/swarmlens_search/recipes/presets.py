"""Named choices of method, space and settings."""

import math
from dataclasses import dataclass

from swarmlens.api.records import SearchSpec

DEFAULT_SECONDS = 300
# By default, a model is small and quick enough for a Raspberry Pi.
DEFAULT_MOST_BYTES, DEFAULT_MOST_MILLISECONDS = 25_000_000, 10.0
# The ladder sizes its networks by its budget, so it can be given room that a swarm would waste.
LADDER_BOUNDS = {
    "image_size": "16..128",
    "width": "8..384",
    "epochs": "400",
    "batch_size": "32..256",
}


@dataclass(frozen=True)
class Preset:
    method: str
    space: str
    settings: dict[str, str]
    # The time limit if neither it nor a number of trials is given.
    seconds: float | None = None


DEFAULT = Preset("ladder", "compact", {}, DEFAULT_SECONDS)
PRESETS = {
    "masks": Preset(
        "ladder",
        "compact",
        {
            "draw_masks": "true",
            "face_scale": "1.35",
            "least_face": "20",
            "image_size": "64",
            "mirror": "1",
            "rotate": "0",
            "recolour": "0",
            "stop_when_perfect": "false",
        },
        2 * DEFAULT_SECONDS,
    ),
    "mask-paper": Preset(
        "pso", "conv-dense", {"agents": "10", "iterations": "10", "image_size": "100"}
    ),
    "bees-paper": Preset(
        "bayes-bees",
        "sections",
        {"epochs": "60", "batch_size": "256", "flip": "true", "image_size": "32"},
    ),
}


def has_tight_limits(spec: SearchSpec) -> bool:
    size, latency = spec.max_size_bytes or math.inf, spec.max_latency_ms or math.inf
    return size < DEFAULT_MOST_BYTES or latency < DEFAULT_MOST_MILLISECONDS
