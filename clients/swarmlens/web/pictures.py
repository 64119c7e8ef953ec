"""Turns any image file that swarmlens reads into one that a browser can show. It needs Pillow."""

import io
from collections.abc import Sequence
from math import ceil
from typing import cast

import pi_heif
from PIL import Image, ImageOps

from swarmlens.api.limits import MAX_IMAGE_PIXELS
from swarmlens.errors import InvalidInputError

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # The limit is checked below.

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "PPM")
_QUALITY = 85


def as_jpeg(data: bytes, side: int, region: Sequence[float] = ()) -> bytes:
    """The upright picture, or a region of it in shares of its sides, at most `side` pixels long."""
    x, y, across, down = region or (0, 0, 1, 1)
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise InvalidInputError("the picture has too many pixels: save it smaller")
        scale = side / min(across, down) / max(image.size)
        image.draft("RGB", (ceil(scale * image.width), ceil(scale * image.height)))
        image = ImageOps.exif_transpose(image)
        left, top = int(x * image.width), int(y * image.height)
        right, bottom = left + ceil(across * image.width), top + ceil(down * image.height)
        image = _as_rgb(image.crop((left, top, min(right, image.width), min(bottom, image.height))))
    except (OSError, ValueError, SyntaxError):  # Pillow raises each of these for a bad file.
        raise InvalidInputError("it is damaged, or is not a picture") from None
    image.thumbnail((side, side))
    image.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return file.getvalue()


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Such a picture is spread from black to white.
        image = image.convert("F")
        low, high = cast(tuple[float, float], image.getextrema())
        image = image.point(lambda value: (value - low) * (255 / (high - low or 1)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
