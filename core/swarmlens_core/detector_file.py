"""Gets the YuNet face detector's file (Shiqi Yu, MIT licence) and checks it."""

import hashlib
import os
from pathlib import Path

import platformdirs

from swarmlens.errors import NotReadyError

FILE_NAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
URL = (
    "https://huggingface.co/opencv/face_detection_yunet/resolve/"
    f"3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/{FILE_NAME}"
)


def read_detector(file: Path | None = None, *, url: str = URL) -> bytes:
    """Reads the named copy, or the cached one, which is fetched on first use."""
    file = Path(file or os.environ.get("SWARMLENS_FACE_DETECTOR") or _fetch(url))
    try:
        data = file.read_bytes()
    except OSError as error:
        raise NotReadyError(f"the face detector {file} cannot be read: {error.strerror}") from None
    if hashlib.sha256(data).hexdigest() != SHA256:
        raise NotReadyError(f"{file} is not the expected face detector: get it from {url}")
    return data


def _fetch(url: str) -> str:
    import pooch

    cache = platformdirs.user_cache_path("swarmlens")
    pooch.get_logger().setLevel("WARNING")
    try:
        return str(pooch.retrieve(url, f"sha256:{SHA256}", fname=FILE_NAME, path=cache))
    except (OSError, ValueError) as error:
        raise NotReadyError(
            f"the face detector could not be fetched ({type(error).__name__}): "
            f"get {url} and put it in {cache}"
        ) from error
