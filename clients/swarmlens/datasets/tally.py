"""What a listing keeps track of as it goes: the files that it passes over, and the time."""

import time
from collections import defaultdict
from pathlib import Path

from swarmlens.errors import NotReadyError


class Tally:
    def __init__(self, deadline: float | None = None) -> None:
        """The deadline is by `time.monotonic`."""
        self.passed_over: dict[str, list[str]] = defaultdict(list)
        self._deadline = deadline

    def pass_over(self, file: str | Path, reason: str) -> None:
        self.passed_over[reason].append(str(file))

    def require_time(self) -> None:
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise NotReadyError(
                "no trial can finish, as the time ran out while listing the images: "
                "give a longer --time"
            )

    def lines(self) -> list[str]:
        return [
            f"passed over {len(files):,} ({reason}): {files[0]}{', ...' if files[1:] else ''}"
            for reason, files in self.passed_over.items()
        ]
