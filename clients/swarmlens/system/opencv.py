"""Sets OpenCV up for cameras and videos. Import `cv2` from here."""

import os
from pathlib import Path

# Its warnings quote URLs, passwords and all.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")  # as `STALL_SECONDS` of the sources

import cv2

__all__ = ["cv2", "open_video"]


def open_video(file: Path) -> cv2.VideoCapture:
    # The path is made absolute, or FFmpeg would read a colon in the name as a protocol.
    capture = cv2.VideoCapture(str(file.absolute()), cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Not every OpenCV does this by default.
    return capture
