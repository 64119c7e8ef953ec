"""Decodes image files to upright RGB, no larger than the caller needs."""

import io
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import cv2
import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from swarmlens.api.limits import MAX_IMAGE_PIXELS
from swarmlens.errors import InvalidInputError, OverloadedError
from swarmlens.system.scaling import JPEG_REDUCTIONS, reduction_for, span_of
from swarmlens.system.scaling import resize as resize
from swarmlens_core.deep_images import Levels, deep_size, read_values, to_bytes
from swarmlens_core.jpeg_ends import with_end_marker, without_padding

Pixels = NDArray[np.uint8]

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `Picture` has its own limit
warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd EXIF blocks, once per frame

# A crop may be enlarged from this share of its size, if that saves decoding a JPEG more finely.
CROP_DETAIL = 0.75

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "PPM")
_BARE_HEADER = re.compile(rb"P6\s(\d{1,9}) (\d{1,9})\s255\n")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
# These hold at the peak of decoding with transparency, which takes the most copies.
_BYTES_PER_PIXEL, _DEEP_BYTES_PER_PIXEL = 20, 40
_COEFFICIENT_BYTES_PER_PIXEL = 6  # a progressive JPEG holds them all, however it is reduced


class Picture:
    """An image file whose header has been checked. `width` and `height` are upright.

    `levels` apply to a file of more than 8 bits a channel. `before_decoding` is told about how
    many bytes of memory each decoding will need, and may wait or raise.
    """

    def __init__(
        self,
        data: bytes,
        levels: Levels = (),
        before_decoding: Callable[[int], None] = lambda needed_bytes: None,
    ) -> None:
        self._data, self._before_decoding = data, before_decoding
        self._decoded: Pixels | None = None
        self._reduction = 1
        began = time.perf_counter()
        if size := deep_size(data):
            before_decoding(_DEEP_BYTES_PER_PIXEL * _checked_area(*size))
            self._decoded = _decode_deep(data, levels)
        elif (bare := _bare_pixels(data)) is not None:
            self._decoded = bare
        elif (header := _open(data)).format in ("JPEG", "MPO"):
            _checked_area(*header.size)
            self._data, orientation = without_padding(data), _orientation(header)
            self._is_plain_jpeg = header.mode in ("RGB", "L") and orientation == 1
            self._is_progressive = bool(header.info.get("progressive"))
            is_sideways = orientation in _SIDEWAYS_ORIENTATIONS
            self.width, self.height = header.size[:: -1 if is_sideways else 1]
        else:
            before_decoding(_BYTES_PER_PIXEL * _checked_area(*header.size))
            self._decoded = _decode_with_pillow(header, 1)
        if self._decoded is not None:
            self.height, self.width = self._decoded.shape[:2]
        self.decode_seconds = time.perf_counter() - began

    def pixels(self, scale: float = 1.0) -> Pixels:
        """The whole image at `scale` times its size or more, but never above its own size."""
        reduction = reduction_for(scale)
        if self._decoded is None or reduction < self._reduction:
            began = time.perf_counter()
            self._decoded, self._reduction = self._decode_jpeg(reduction), reduction
            self.decode_seconds += time.perf_counter() - began
        return self._decoded

    def resized(self, width: int, height: int) -> Pixels:
        return resize(self.pixels(max(width / self.width, height / self.height)), width, height)

    def rectangle(self, box: Sequence[float], width: int, height: int) -> Pixels:
        """Cuts x, y, width and height from a decoding that is fine enough, and scales that."""
        x, y, across, down = box
        pixels = self.pixels(max(width / across, height / down))
        rows = span_of(y / self.height, down / self.height, pixels.shape[0])
        columns = span_of(x / self.width, across / self.width, pixels.shape[1])
        return resize(pixels[rows, columns], width, height)

    def square(self, centre_x: float, centre_y: float, side: float, size: int) -> Pixels:
        """A square of the image, scaled to `size`. Past the edge, the edge repeats."""
        pixels = self.pixels(CROP_DETAIL * size / side)
        height, width = pixels.shape[:2]
        scale = width / self.width
        span = max(1, round(side * scale))
        left = min(max(round(centre_x * scale - span / 2), 1 - span), width - 1)
        top = min(max(round(centre_y * scale - span / 2), 1 - span), height - 1)
        inside = pixels[max(top, 0) : top + span, max(left, 0) : left + span]
        if inside.shape[:2] != (span, span):
            beyond = (max(n, 0) for n in (-top, top + span - height, -left, left + span - width))
            inside = cast(Pixels, cv2.copyMakeBorder(inside, *beyond, cv2.BORDER_REPLICATE))  # type: ignore[call-overload]
        return resize(inside, size, size)

    def _decode_jpeg(self, reduction: int) -> Pixels:
        area = self.width * self.height
        held = _COEFFICIENT_BYTES_PER_PIXEL * area * self._is_progressive
        self._before_decoding(held + _BYTES_PER_PIXEL * area // reduction**2)
        try:
            return self._decode_whole_jpeg(reduction)
        except InvalidInputError:
            if not (completed := with_end_marker(self._data)):
                raise
        self._data = completed
        return self._decode_whole_jpeg(reduction)

    def _decode_whole_jpeg(self, reduction: int) -> Pixels:
        if not self._is_plain_jpeg:
            return _decode_with_pillow(_open(self._data), reduction)
        # OpenCV is about twice as fast as Pillow here.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | JPEG_REDUCTIONS[reduction]
        with _naming_faults("JPEG"):
            pixels = cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)
        if pixels is None:
            raise InvalidInputError("the JPEG is truncated or damaged")
        return cast(Pixels, pixels)


def upright_size(data: bytes) -> tuple[int, int]:
    """The width and height that `Picture` will find, without decoding any pixel."""
    if size := deep_size(data):
        return size
    header = _open(data)
    # Pillow gives a TIFF's size upright, and would decode a PNG to look for a late EXIF block.
    is_sideways = "exif" in header.info and _orientation(header) in _SIDEWAYS_ORIENTATIONS
    return (header.height, header.width) if is_sideways else header.size


def _bare_pixels(data: bytes) -> Pixels | None:
    """Clients send an array as a plain PPM, whose pixels need no decoding and no copy."""
    if not (header := _BARE_HEADER.match(data)):
        return None
    pixels = np.frombuffer(data, np.uint8, offset=header.end())
    width, height = int(header[1]), int(header[2])
    return pixels.reshape(height, width, 3) if 0 < len(pixels) == height * width * 3 else None


def _open(data: bytes) -> Image.Image:
    if not data:
        raise InvalidInputError("the file is empty, missing or not readable")
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:  # A program with a `LocalModel` keeps its limit.
        raise InvalidInputError(str(error)) from None
    except Exception:  # Pillow's readers raise many kinds on bad bytes
        raise InvalidInputError(
            "not a JPEG, PNG, BMP, GIF, WebP, TIFF, HEIC, AVIF or PGM/PPM image"
        ) from None


def _orientation(header: Image.Image) -> object:
    try:
        return header.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:
        raise InvalidInputError("the JPEG's EXIF block is damaged") from None


def _checked_area(width: int, height: int) -> int:
    if width * height > MAX_IMAGE_PIXELS:
        raise InvalidInputError(
            f"{width}×{height} is over the limit of {MAX_IMAGE_PIXELS:,} pixels"
        )
    return width * height


def _decode_deep(data: bytes, levels: Levels) -> Pixels:
    with _naming_faults("image"):
        values = to_bytes(read_values(data), levels)
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        if data.startswith(b"\x89PNG"):  # OpenCV turns a TIFF upright itself, but not a PNG
            image.info["exif"] = _open(data).info.get("exif", b"")
    return _decode_with_pillow(image, 1)


def _decode_with_pillow(image: Image.Image, reduction: int) -> Pixels:
    with _naming_faults(image.format or "image"):
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _naming_faults(kind: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except Exception as error:  # the decoders raise many kinds on bad bytes
        if isinstance(error, MemoryError) or getattr(error, "code", 0) == cv2.Error.StsNoMem:
            raise OverloadedError(
                f"there is not enough memory to decode this {kind}: save it smaller"
            ) from None
        raise InvalidInputError(f"the {kind} is truncated or damaged ({error})") from None
