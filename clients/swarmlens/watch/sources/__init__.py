"""Sources give frames from cameras, streams and files."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from swarmlens.datasets.walking import is_image
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens.system.extras import require_extra
from swarmlens.system.files import exists
from swarmlens.watch.sources.folder import FolderSource
from swarmlens.watch.sources.live import LiveSource
from swarmlens.watch.sources.source import CAMERA_SIZE, Size, Source, without_secrets

PI_CAMERA = "picamera"
_PI_CAMERA = re.compile(rf"{PI_CAMERA}(?::(\d+))?")
_MOST_FPS = 10_000
_MOST_PIXELS_A_SIDE = 16_384


def open_source(name: str, *, fps: float | None = None, resolution: Size | None = None) -> Source:
    """Opens a webcam's number, `picamera`, a URL, a video, an image or a folder of images.

    `fps` makes a folder a recording at that rate, and is the most that a live source gives.
    `resolution` is the width and height that a webcam or a Pi camera is asked for.
    """
    if fps is not None and not 0 < fps <= _MOST_FPS:
        raise InvalidInputError(f"the frame rate must be above 0, and at most {_MOST_FPS:,}")
    require_source(name, resolution)
    size = resolution or CAMERA_SIZE
    if pi_camera := _PI_CAMERA.fullmatch(name):
        from swarmlens.watch.sources.pi_camera import PiCamera

        return LiveSource(lambda: PiCamera(int(pi_camera[1] or 0), size), fps)

    if not is_live(name) and is_stills(name):
        return FolderSource(Path(name), fps)

    require_extra("camera", "a webcam, stream or video")
    from swarmlens.watch.sources.video import VideoFile, open_camera, wait_until_allowed

    if not is_live(name):
        if fps is not None:
            raise InvalidInputError("a video has its own frame rate: leave out --fps")
        return VideoFile(Path(name))
    if sys.platform == "darwin" and name.isdecimal():
        wait_until_allowed(name)
    return LiveSource(lambda: open_camera(name, fps, size), fps)


def is_live(name: str) -> bool:
    return "://" in name or _is_plugged_in(name)


def is_stills(name: str) -> bool:
    return Path(name).is_dir() or is_image(name)


def require_source(name: str, resolution: Size | None) -> None:
    """Checks what can be known without opening anything."""
    is_mistyped_url = re.search(r"[@?]|^\w\w+:", name)
    shown = without_secrets(name) if is_mistyped_url else name
    try:
        is_there = is_live(name) or exists(Path(name))
    except OSError as error:  # Its own text quotes the name, which may hold a password.
        raise InvalidInputError(f"{shown} cannot be used: {error.strerror}") from None
    if not is_there:
        raise InvalidInputError(
            f"{shown} does not exist: give a webcam's number, {PI_CAMERA}, a URL, "
            "a video or a folder of images"
        )
    if _PI_CAMERA.fullmatch(name) and not find_spec("picamera2"):
        raise NotReadyError(
            "the Pi camera needs picamera2: run sudo apt install python3-picamera2, in an "
            "environment made with --system-site-packages, or choose another source"
        )
    if resolution and not _is_plugged_in(name):
        raise InvalidInputError("only a webcam or a Pi camera takes a resolution: leave it out")
    if resolution and not all(0 < side <= _MOST_PIXELS_A_SIDE for side in resolution):
        raise InvalidInputError(f"a resolution's sides are from 1 to {_MOST_PIXELS_A_SIDE:,}")


def _is_plugged_in(name: str) -> bool:
    return name.isdecimal() or name.startswith("/dev/") or bool(_PI_CAMERA.fullmatch(name))
