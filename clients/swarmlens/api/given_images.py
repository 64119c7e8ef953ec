"""Turns an image, in any form that a program may hold it, into the bytes of an image file.

Pixels are wrapped without loss, so they get the answer that their file would. Nothing here imports
numpy, and Pillow is imported only by a caller who has it.
"""

import array
import io
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.api.records import Frame
from swarmlens.datasets.image_files import image_or_error
from swarmlens.errors import InvalidInputError


class _OpenFile(Protocol):
    def read(self) -> bytes: ...


class _Pixels(Protocol):
    """An array or a PIL image."""

    @property
    def __array_interface__(self) -> Any: ...


AnyImage = bytes | bytearray | memoryview | str | os.PathLike[str] | _OpenFile | _Pixels

_PNM_KINDS = {(): 5, (1,): 5, (3,): 6}  # by the shape of a pixel
_PNM_WHITES = {"B": 255, "H": 65535}  # by the format of a value


def image_bytes(image: AnyImage) -> bytes:
    """An array is height × width × 3 in RGB order, or height × width, of uint8 or uint16."""
    if isinstance(data := _file_or_error(image), InvalidInputError):
        raise data
    return data


def files_or_errors(images: Iterable[AnyImage]) -> Iterator[bytes | InvalidInputError]:
    # Each of these is one image, whose letters, lines or rows would be taken for many.
    shape = tuple(getattr(images, "shape", ()))
    if isinstance(images, str | bytes | os.PathLike | io.IOBase) or shape[2:] in ((1,), (3,), (4,)):
        raise InvalidInputError("this is one image: put it in a list, or call classify")
    return map(_file_or_error, images)


def with_file(frame: Frame) -> Frame:
    image: AnyImage = frame.image
    return frame if isinstance(image, bytes) else replace(frame, image=image_bytes(image))


def _file_or_error(image: Any) -> bytes | InvalidInputError:
    try:
        return image_or_error(_path_or_bytes(image))
    except InvalidInputError as error:
        return error
    except (OSError, ValueError) as error:  # a closed file, or a PIL image whose file is damaged
        return InvalidInputError(f"the image cannot be read: {error}")


def _path_or_bytes(image: Any) -> str | bytes:
    if isinstance(image, bytes | str | os.PathLike):
        return image if isinstance(image, bytes) else os.fsdecode(image)
    if isinstance(image, io.TextIOBase):
        raise InvalidInputError('the file is open as text: open it with "rb"')
    if hasattr(image, "read"):
        return bytes(image.read())
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(image, pillow.Image):
        return _from_pillow(image)
    try:
        source = image.__array__() if hasattr(image, "__array__") else image
        values = memoryview(source)
    except TypeError:
        raise InvalidInputError(
            f"a {type(image).__name__} is not an image: "
            "give a path, bytes, an open file, an array or a PIL image"
        ) from None
    is_file = values.ndim == 1 and values.format == "B"  # as `cv2.imencode` gives it
    return values.tobytes() if is_file else _from_array(source, values)


def _from_array(source: Any, values: memoryview) -> bytes:
    shape = values.shape or ()
    if values.format not in _PNM_WHITES:
        raise InvalidInputError(
            "an array must hold uint8 or uint16: scale it to 0 to 255, and use astype('uint8')"
        )
    if len(shape) < 2 or 0 in shape or shape[2:] not in _PNM_KINDS:
        raise InvalidInputError(
            f"an array must be height × width × 3 in RGB order, or height × width, not {shape}"
        )
    kind, white = _PNM_KINDS[shape[2:]], _PNM_WHITES[values.format]
    # A view such as `bgr[..., ::-1]` is copied many times faster by its own library.
    pixels: Any = values if values.c_contiguous else source.tobytes()
    if values.itemsize == 2 and sys.byteorder == "little":
        pixels = array.array("H", bytes(pixels))
        pixels.byteswap()
    return b"".join([b"P%d %d %d %d\n" % (kind, shape[1], shape[0], white), pixels])


def _from_pillow(image: Any) -> bytes:
    from PIL import ExifTags, ImageOps

    image.load()  # This turns a TIFF upright.
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    file = io.BytesIO()
    if image.mode.startswith(("I", "F")):  # These have more than 8 bits.
        image.save(file, "TIFF")
    elif image.has_transparency_data:
        image.convert("RGBA").save(file, "PNG", compress_level=1)
    elif 3 * image.width * image.height > MAX_IMAGE_BYTES:
        image.convert("RGB").save(file, "PNG", compress_level=1)
    else:
        (image if image.mode == "RGB" else image.convert("RGB")).save(file, "PPM")
    return file.getvalue()
