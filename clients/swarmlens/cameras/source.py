"""What every source of frames is."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

from swarmlens.errors import UnavailableError
from swarmlens.records import Frame, Verdict

JPEG_QUALITY = 85
CAMERA_SIZE = (640, 480)
STALL_SECONDS = 3
OPEN_SECONDS = 10


@dataclass(frozen=True)
class Shot:
    frame: Frame
    # When the frame reached this process, by `time.monotonic`.
    taken: float = field(default_factory=time.monotonic)
    file: str = ""
    # Why its file could not be read. The frame is then empty.
    refusal: Verdict | None = None


class Source(ABC):
    """Iterate it for shots. Close it, or use it in a `with` block."""

    live = False
    # Frames a second, where that is known.
    rate: float | None = None
    # Why a live source has no picture at the moment.
    problem = ""
    # Called at each failed try, on the thread that reads the camera.
    on_problem: Callable[[str], None] | None = None

    @abstractmethod
    def __iter__(self) -> Iterator[Shot]: ...

    def require_picture(self) -> None:  # noqa: B027 (only a live source can lack one)
        """Raises if the first few tries to get a frame fail."""

    def close(self) -> None:  # noqa: B027 (only a live source holds anything)
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def stream_name(url: str) -> str:
    return f"the stream {without_secrets(url)}"


def not_opening(url: str) -> UnavailableError:
    return UnavailableError(f"{stream_name(url)} does not open: check its address and password")


def without_secrets(url: str) -> str:
    """The host and port alone: cameras also take passwords in the path and the query."""
    before, _, after = url.split("://", 1)[-1].rpartition("@")
    return "…" if re.search(r"[/?#]", before) else re.split(r"[/?#]", after)[0]
