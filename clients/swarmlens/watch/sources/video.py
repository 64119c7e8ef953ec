"""Webcams, network streams and video files, through OpenCV."""

import ssl
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from itertools import count
from pathlib import Path

from swarmlens.api.records import Frame
from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.system.opencv import cv2, open_video
from swarmlens.watch.sources.freshness import LagDetector
from swarmlens.watch.sources.live import Capture, Device
from swarmlens.watch.sources.motion_jpeg import MotionJpegCamera
from swarmlens.watch.sources.mp4 import extent_of
from swarmlens.watch.sources.snapshots import SnapshotCamera
from swarmlens.watch.sources.source import (
    CAMERA_SIZE,
    JPEG_QUALITY,
    OPEN_SECONDS,
    STALL_SECONDS,
    Shot,
    Size,
    Source,
    not_opening,
    stream_name,
)
from swarmlens.watch.sources.web import Fetcher

_USUAL_RATE = 30.0
# Nothing can be shown before a keyframe, and a camera that saves bandwidth sends few.
_SECONDS_FOR_A_KEYFRAME = 15
_SECONDS_TO_ALLOW_A_WEBCAM = 30
# One row of each block of a video still holds some of a sensor's noise, and is quick to sum.
_ROWS_BETWEEN_SUMMED = 16


def open_camera(name: str, rate: float | None, size: Size) -> Device:
    is_http = name.lower().startswith(("http://", "https://"))
    return (is_http and _open_web_camera(name, rate)) or VideoCamera(name, size)


def _open_web_camera(url: str, rate: float | None) -> Device | None:
    """Gives None to leave another format to OpenCV."""
    try:
        response = (fetcher := Fetcher(url)).get(OPEN_SECONDS)
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
            raise UnavailableError(
                f"{stream_name(url)} has a certificate that is not trusted: name its file in "
                "SSL_CERT_FILE, and use the host's name that it states"
            ) from None
        raise not_opening(url) from None
    if response.headers.get_content_maintype() == "multipart":
        return MotionJpegCamera(response, stream_name(url))
    if response.headers.get_content_maintype() == "image":
        return SnapshotCamera(fetcher, response, rate)
    response.close()
    return None


def wait_until_allowed(webcam: str) -> None:
    """macOS asks the user only on the main thread, and opening fails until they have answered."""
    for _ in range(_SECONDS_TO_ALLOW_A_WEBCAM):
        with suppress(UnavailableError):
            VideoCamera(webcam).close()
            return
        time.sleep(1)


class VideoCamera:
    """A webcam, by number or device file, or a stream that FFmpeg reads."""

    def __init__(self, name: str, size: Size = CAMERA_SIZE) -> None:
        self._is_stream = "://" in name
        self._name = stream_name(name) if self._is_stream else f"webcam {name}"
        # Only RTSP is checked, because the times of other streams may be made up.
        self._lag = LagDetector(self._name) if name.lower().startswith("rtsp") else None
        self._has_begun = False
        if self._is_stream:
            options = [
                *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * OPEN_SECONDS),
                *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * STALL_SECONDS),
                *(cv2.CAP_PROP_N_THREADS, 1),  # Each thread holds a frame back.
            ]
            self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, options)
            fault = not_opening(name)
        else:
            # V4L2 has the stall timeout, and is not every build's first choice.
            backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
            self._capture = cv2.VideoCapture(int(name) if name.isdecimal() else name, backend)
            if size[0] > CAMERA_SIZE[0]:  # USB 2 carries few large pictures unless compressed.
                self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
            fault = UnavailableError(
                f"{self._name} does not open: check that it is plugged in, allowed, and not in use"
            )
        if not self._capture.isOpened():
            raise fault

    def grab(self, due: float) -> Capture | None:
        self._wait_for_picture()
        if self._lag:
            shown = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self._lag.require_on_time(shown, time.monotonic())
        is_keyframe = self._is_keyframe()
        # A stream's keyframes are few, and only they can show that it is frozen.
        if time.monotonic() < due and not (self._is_stream and is_keyframe):
            return None
        ok, pixels = self._capture.retrieve()
        if not ok:
            raise UnavailableError(f"{self._name} sends pictures that cannot be read")
        checksum = zlib.crc32(pixels[::_ROWS_BETWEEN_SUMMED].tobytes())
        return Capture(partial(jpeg_of, pixels), checksum, is_keyframe, pixels)

    def _wait_for_picture(self) -> None:
        is_patient = self._is_stream and not self._has_begun
        for _ in range(_SECONDS_FOR_A_KEYFRAME // STALL_SECONDS if is_patient else 1):
            if self._capture.grab():
                self._has_begun = True
                return
        raise UnavailableError(f"{self._name} has stopped sending pictures")

    def _is_keyframe(self) -> bool:
        return not self._is_stream or self._capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")

    def close(self) -> None:
        self._capture.release()


class VideoFile(Source):
    def __init__(self, file: Path) -> None:
        self._file = file
        capture = open_video(self._file)
        rate = capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
        if not capture.grab():
            raise InvalidInputError(f"{file} is not a video that can be read, or has no frames")

    def __iter__(self) -> Iterator[Shot]:
        capture = open_video(self._file)
        rate, shown = self.rate or _USUAL_RATE, 0.0
        for number in count():
            ok, pixels = capture.read()
            if not ok:
                break
            # Some videos carry no times.
            shown = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or number / rate
            yield Shot(Frame(number, jpeg_of(pixels), shown))
        # The stated length is rough and may be that of the sound, so the margin is generous.
        extent = extent_of(self._file)
        length = min(capture.get(cv2.CAP_PROP_FRAME_COUNT) / rate, extent.shown_seconds)
        if extent.is_cut or shown < 0.9 * length - 2:
            raise InvalidInputError(
                f"{self._file} is damaged: it ends at {shown:.0f} of {length:.0f} s"
            )


def jpeg_of(bgr: "cv2.typing.MatLike", quality: int = JPEG_QUALITY) -> bytes:
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()
