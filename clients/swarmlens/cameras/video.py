"""Webcams, network streams and video files, through OpenCV."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from swarmlens.cameras.opencv import cv2
from swarmlens.cameras.source import (
    CAMERA_SIZE,
    JPEG_QUALITY,
    STALL_SECONDS,
    Shot,
    Source,
    without_secrets,
)
from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.records import Frame

_OPEN_SECONDS = 10
_USUAL_RATE = 30.0
_MOST_SECONDS_BEHIND = 1.0
_CLOCK_DRIFT = 0.01


class VideoCamera:
    """A webcam, by number or device file, or an RTSP or HTTP stream."""

    def __init__(self, name: str) -> None:
        self._has_real_times = name.lower().startswith("rtsp")  # Motion JPEG's are made up
        self._least_delay = math.inf
        if "://" in name:
            self._name = f"the stream {without_secrets(name)}"
            options = [
                *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * _OPEN_SECONDS),
                *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * STALL_SECONDS),
            ]
            if hasattr(cv2, "CAP_PROP_N_THREADS"):  # not in the OpenCV of Debian 12
                options += [cv2.CAP_PROP_N_THREADS, 1]  # each decoding thread holds a frame back
            self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, options)
            cure = "check its address and password"
        else:
            self._name = f"webcam {name}"
            # V4L2 has the stall timeout, and is not every build's first choice.
            backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
            self._capture = cv2.VideoCapture(int(name) if name.isdecimal() else name, backend)
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, CAMERA_SIZE[0])
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, CAMERA_SIZE[1])
            cure = "check that it is plugged in, allowed, and not in use"
        if not self._capture.isOpened():
            raise UnavailableError(f"{self._name} does not open: {cure}")

    def grab(self) -> Callable[[], bytes]:
        ok, pixels = self._capture.read()
        if not ok:
            raise UnavailableError(f"{self._name} has stopped sending pictures")
        if self._has_real_times:
            self._require_no_backlog()
        return partial(_jpeg, pixels)

    def _require_no_backlog(self) -> None:
        """Old pictures that wait in the network's buffers must not pass for new ones."""
        shown = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        delay = time.monotonic() * (1 - _CLOCK_DRIFT) - shown
        self._least_delay = min(self._least_delay, delay)
        if delay - self._least_delay > _MOST_SECONDS_BEHIND:
            raise UnavailableError(
                f"{self._name} has fallen behind: if this recurs, choose a smaller stream"
            )

    def close(self) -> None:
        self._capture.release()


class VideoFile(Source):
    def __init__(self, file: Path) -> None:
        self._file = file
        capture = self._open()
        rate = capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
        if not capture.grab():
            raise InvalidInputError(f"{file} is not a video that can be read, or has no frames")

    def __iter__(self) -> Iterator[Shot]:
        capture = self._open()
        rate, shown = self.rate or _USUAL_RATE, 0.0
        for number in count():
            ok, pixels = capture.read()
            if not ok:
                break
            # Some videos carry no times.
            shown = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or number / rate
            yield Shot(Frame(number, _jpeg(pixels), shown))
        # The stated length is rough, and may be that of the sound.
        length = capture.get(cv2.CAP_PROP_FRAME_COUNT) / rate
        if shown < 0.9 * length - 2:
            raise InvalidInputError(
                f"{self._file} is damaged: it ends at {shown:.0f} of {length:.0f} s"
            )

    def _open(self) -> cv2.VideoCapture:
        # Absolute, or FFmpeg would read a colon in the name as a protocol.
        capture = cv2.VideoCapture(str(self._file.absolute()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # not the default in OpenCV 4.11
        return capture


def _jpeg(bgr: "cv2.typing.MatLike") -> bytes:
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
