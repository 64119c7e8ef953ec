"""Sources give frames from cameras, streams and files."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from swarmlens.datasets.walking import is_image
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens.system.extras import require_extra
from swarmlens.watch.sources.folder import FolderSource
from swarmlens.watch.sources.live import LiveSource
from swarmlens.watch.sources.source import Source, without_secrets

PI_CAMERA = "picamera"
_MOST_FPS = 10_000


def open_source(name: str, *, fps: float | None = None) -> Source:
    """Opens a webcam's number, `picamera`, a URL, a video, an image or a folder of images.

    `fps` makes a folder a recording at that rate, and is the most that a live source gives.
    """
    if fps is not None and not 0 < fps <= _MOST_FPS:
        raise InvalidInputError(f"the frame rate must be above 0, and at most {_MOST_FPS:,}")
    if pi_camera := re.fullmatch(rf"{PI_CAMERA}(?::(\d+))?", name):
        if not find_spec("picamera2"):
            raise NotReadyError(
                "the Pi camera needs picamera2: run sudo apt install python3-picamera2, in an "
                "environment made with --system-site-packages, or choose another source"
            )
        from swarmlens.watch.sources.pi_camera import PiCamera

        return LiveSource(lambda: PiCamera(int(pi_camera[1] or 0)), fps)

    is_live = name.isdecimal() or "://" in name or name.startswith("/dev/")
    if not is_live:
        path = Path(name)
        if not path.exists():
            is_mistyped_url = re.search(r"[@?]|^\w\w+:", name)
            shown = without_secrets(name) if is_mistyped_url else name
            raise InvalidInputError(
                f"{shown} does not exist: give a webcam's number, {PI_CAMERA}, a URL, "
                "a video or a folder of images"
            )
        if path.is_dir() or is_image(name):
            return FolderSource(path, fps)

    require_extra("camera", "a webcam, stream or video")
    from swarmlens.watch.sources.video import VideoFile, open_camera, wait_until_allowed

    if not is_live:
        if fps is not None:
            raise InvalidInputError("a video has its own frame rate: leave out --fps")
        return VideoFile(Path(name))
    if sys.platform == "darwin" and name.isdecimal():
        wait_until_allowed(name)
    return LiveSource(lambda: open_camera(name), fps)
