"""What the camera loop tells its outputs about each frame."""

from dataclasses import dataclass
from typing import Any

from swarmlens.api.records import Verdict
from swarmlens.watch.events import time_text, wall_time
from swarmlens.watch.sources.source import Shot
from swarmlens.watch.steady_light import Light


@dataclass(frozen=True)
class Observation:
    shot: Shot
    verdict: Verdict | None  # It is None if the loop has no server.
    latency: float = 0.0  # This many seconds passed between the shot and its verdict.
    fps: float | None = None
    light: Light | None = None

    def as_json(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"frame": self.shot.frame.id}
        facts["time"] = time_text(wall_time(self.shot.taken))
        if self.shot.file:
            facts["file"] = self.shot.file
        if self.verdict:
            facts |= verdict_json(self.verdict)
            if self.verdict.blank:
                facts["blank"] = True
            facts["latency_ms"] = round(1000 * self.latency, 1)
        facts["fps"] = self.fps and round(self.fps, 1)
        if self.light:
            facts["light"] = self.light.colour.value
            if self.light.fault:
                facts["fault"] = self.light.fault
        return facts


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    if verdict.error:
        return {"error": str(verdict.error)}
    fields = (vars(prediction).items() for prediction in verdict.predictions)
    return {"predictions": [{k: v for k, v in items if v is not None} for items in fields]}
