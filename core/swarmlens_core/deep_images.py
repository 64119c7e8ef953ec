"""Images with more than 8 bits a channel, as thermal, depth and industrial cameras write them."""

import io
import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin

from swarmlens.errors import InvalidInputError

# The values that become black and white. Empty stands for the whole range of the file's type.
Levels = tuple[float, ...]

_PNG = b"\x89PNG\r\n\x1a\n"
_PNM = re.compile(rb"P[2356]" + rb"(?:\s|#[^\n]*\n)+(\d{1,9})" * 3 + rb"\s")
_PNM_HEADER_BYTES = 4096


def deep_size(data: bytes) -> tuple[int, int] | None:
    """The width and height of a deep image, from its header. It is None for any other file."""
    if data.startswith(_PNG) and data[24:25] == b"\x10":
        return int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
    if pnm := _PNM.match(data, 0, _PNM_HEADER_BYTES):
        return (int(pnm[1]), int(pnm[2])) if int(pnm[3]) > 255 else None
    return _deep_tiff_size(data) if data[:4] in TiffImagePlugin.PREFIXES else None


def read_values(data: bytes) -> NDArray[Any]:
    """Decodes to grey, RGB or RGBA with OpenCV, since Pillow would keep 8 bits of a colour."""
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise InvalidInputError("the image is truncated or damaged")
    return values[..., None] if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]


def value_range(values: NDArray[Any]) -> tuple[float, float] | None:
    """The least and the greatest value, without lone dead pixels. None if no value is a number."""
    colours = values[..., :3].astype(np.float32)
    if not (finite := np.isfinite(colours)).any():
        return None
    smoothed = cv2.medianBlur(np.where(finite, colours, np.median(colours[finite])), 3)
    return float(smoothed.min()), float(smoothed.max())


def to_bytes(values: NDArray[Any], levels: Levels) -> NDArray[np.uint8]:
    """Spreads the colours between the levels over 256 steps. An alpha channel keeps its scale."""
    if values.shape[2] == 4:
        return np.dstack([to_bytes(values[..., :3], levels), to_bytes(values[..., 3:], ())])
    black, white = levels or _whole_range(values)
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 256 / (white - black)
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).astype(np.uint8)


def _whole_range(values: NDArray[Any]) -> Levels:
    if values.dtype.kind != "f":
        return 0, 65536
    return (0, 256) if (values > 1).any() else (0, 1)


def _deep_tiff_size(data: bytes) -> tuple[int, int] | None:
    # Only the tags are read, because Pillow does not open colour images of floats.
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if 43 in data[2:4] else 8])
        file = io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        size = int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])
        return size if max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8 else None
    except Exception:  # Pillow raises many kinds on bad bytes, and the caller will name the file
        return None
