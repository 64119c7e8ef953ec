"""OpenCV, set up for cameras. Import `cv2` from here."""

import os

from swarmlens.cameras.source import STALL_SECONDS

# Its warnings quote URLs, passwords and all.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(STALL_SECONDS))

import cv2

__all__ = ["cv2"]
