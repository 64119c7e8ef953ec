"""Cuts a dataset's boxes out of its photos, to score a model that was trained on such crops."""

import io
from collections.abc import Iterator, Sequence
from itertools import groupby

from swarmlens.api.records import CropRule
from swarmlens.datasets import ListedImage, Record
from swarmlens.datasets.overlap import in_pixels, within
from swarmlens.system.extras import require_extra


def box_crops(
    images: Sequence[ListedImage], least_box: float, rule: CropRule
) -> Iterator[tuple[Record, bytes]]:
    """A photo that cannot be read is passed on whole, so that the server says what is wrong."""
    require_extra("serve", "cutting out boxes")
    from PIL import Image, ImageOps

    for _, group in groupby(images, lambda image: image.file):
        own = list(group)
        try:
            photo = ImageOps.exif_transpose(Image.open(io.BytesIO(own[0].read()))).convert("RGB")
        except (OSError, Image.DecompressionBombError):
            yield from ((image.record, image.read()) for image in own)
            continue
        for record in (image.record for image in own):
            box = within(in_pixels(record.box or (0, 0, 1, 1), *photo.size), *photo.size)
            if box and min(box[2:]) >= least_box:
                crop, file = photo.crop((*box[:2], box[0] + box[2], box[1] + box[3])), io.BytesIO()
                crop.thumbnail((2 * max(rule.width, rule.height),) * 2)  # This keeps memory low.
                crop.save(file, "PNG", compress_level=1)
                yield record, file.getvalue()
