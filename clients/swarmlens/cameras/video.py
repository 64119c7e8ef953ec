"""Webcams, network streams and video files, through OpenCV."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from swarmlens.cameras.opencv import cv2
from swarmlens.cameras.source import CAMERA_SIZE, JPEG_QUALITY, STALL_SECONDS, Shot, Source
from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.records import Frame

_OPEN_SECONDS = 10
_USUAL_RATE = 30.0


class VideoCamera:
    """A webcam, by number or device file, or an RTSP or HTTP stream."""

    def __init__(self, name: str) -> None:
        if "://" in name:
            self._name = f"the stream {without_secrets(name)}"
            options = (
                *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * _OPEN_SECONDS),
                *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * STALL_SECONDS),
                *(cv2.CAP_PROP_N_THREADS, 1),  # each decoding thread holds a frame back
            )
            self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, options)
            cure = "check its address and password"
        else:
            self._name = f"webcam {name}"
            self._capture = (
                cv2.VideoCapture(int(name)) if name.isdecimal() else cv2.VideoCapture(name)
            )
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, CAMERA_SIZE[0])
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, CAMERA_SIZE[1])
            cure = "check that it is plugged in, allowed, and not in use"
        if not self._capture.isOpened():
            raise UnavailableError(f"{self._name} does not open: {cure}")

    def grab(self) -> Callable[[], bytes]:
        ok, pixels = self._capture.read()
        if not ok:
            raise UnavailableError(f"{self._name} has stopped sending pictures")
        return partial(_jpeg, pixels)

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
        for number in count():
            ok, pixels = capture.read()
            if not ok:
                return
            # Some formats carry no times.
            time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or number / (self.rate or _USUAL_RATE)
            yield Shot(Frame(number, _jpeg(pixels), time))

    def _open(self) -> cv2.VideoCapture:
        # Absolute, or FFmpeg would read a colon in the name as a protocol.
        return cv2.VideoCapture(str(self._file.absolute()), cv2.CAP_FFMPEG)


def without_secrets(url: str) -> str:
    """Scheme, host and port alone: cameras also take passwords in the path and the query."""
    scheme, _, rest = url.partition("://")
    host = re.split(r"[/?#]", rest.rpartition("@")[2])[0]
    is_plain = "@" not in rest or not re.search(r"[/?#]", rest.rpartition("@")[0])
    return f"{scheme}://{host if is_plain else '…'}"


def _jpeg(bgr: cv2.typing.MatLike) -> bytes:
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
