"""What every source of frames is."""

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from swarmlens.api.records import Frame
from swarmlens.errors import InvalidInputError, UnavailableError

JPEG_QUALITY = 85
CAMERA_SIZE = (640, 480)
STALL_SECONDS = 3
OPEN_SECONDS = 10
_STILLS_RATE = 10.0

Size = tuple[int, int]


@dataclass(frozen=True)
class Shot:
    """A frame, with the `time.monotonic` at which it reached this process."""

    frame: Frame
    taken: float = field(default_factory=time.monotonic)
    file: str = ""
    error: InvalidInputError | None = None  # If the file cannot be read, the frame is empty.


class Source(AbstractContextManager["Source"]):
    """A camera or a recording. Iterate it for shots, and close it or use a `with` block."""

    live = False
    has_stills = False  # Its frames are then unrelated, and numbered from 0.
    rate: float | None = None  # It is in frames a second, where that is known.
    problem = ""  # It says why a live source has no picture at the moment.
    on_problem: Callable[[str], None] | None = None  # The camera's thread calls it at each failure.

    @abstractmethod
    def __iter__(self) -> Iterator[Shot]: ...

    def in_real_time(self) -> Iterator[Shot]:
        """Plays a recording at its own speed, and stills at ten a second."""
        began = time.monotonic()
        for number, shot in enumerate(self):
            due = began + number / (self.rate or _STILLS_RATE)
            time.sleep(max(0.0, due - time.monotonic()))
            began += max(0.0, time.monotonic() - due - 0.1)  # It does not hurry after a pause.
            yield replace(shot, taken=time.monotonic())

    def require_picture(self) -> None:
        """Raises if the first few tries to get a frame fail."""

    def close(self) -> None:
        """Releases the camera, which ends the iteration of a live source."""

    def __exit__(self, *_: object) -> None:
        self.close()


def stream_name(url: str) -> str:
    return f"the stream {without_secrets(url)}"


def not_opening(url: str) -> UnavailableError:
    return UnavailableError(f"{stream_name(url)} does not open: check its address and password")


def without_secrets(url: str) -> str:
    """Keeps only the host and port, as cameras also take passwords in the path and the query."""
    before, _, after = url.split("://", 1)[-1].rpartition("@")
    return "…" if re.search(r"[/?#]", before) else re.split(r"[/?#]", after)[0]
