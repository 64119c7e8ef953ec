"""What `swarmlens run` reports: a view's state has changed, or a face has come by."""

import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from swarmlens.system.text import printable

# These are the states beside a model's labels. Only a face model has the last two.
UNKNOWN, UNAVAILABLE, NOBODY, MIXED = "unknown", "unavailable", "nobody", "mixed"
CHANGE, VISIT = "change", "visit"
MOST_EVENTS_WAITING = 10_000


@dataclass(frozen=True)
class Event:
    time: float  # It is in seconds since 1970.
    camera: str
    view: str
    kind: str
    old: str | None  # A visit has none.
    new: str
    confidence: float | None = None
    reason: str | None = None  # It says why the view is unavailable.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"time": time_text(self.time)}

    def as_text(self) -> str:
        what = f"visit: {self.new}" if self.kind == VISIT else f"{self.old} -> {self.new}"
        detail = self.reason or (self.confidence and f"{self.confidence:.0%}")
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))
        return printable(f"{when}  {self.camera}/{self.view}  {what}  {detail or ''}".rstrip())


def wall_time(monotonic: float) -> float:
    return time.time() - (time.monotonic() - monotonic)


def time_text(seconds: float) -> str:
    """ISO 8601 in local time, with its offset."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="milliseconds")
