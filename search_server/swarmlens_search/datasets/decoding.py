"""Decodes and crops every file of a dataset, on as many cores as pay."""

import hashlib
import json
import mmap
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from swarmlens.api.batching import batches
from swarmlens.api.conversion import to_plain
from swarmlens.api.records import CropRule
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import write_whole, writing_whole
from swarmlens_core.cores import usable_cores
from swarmlens_core.faces import Face
from swarmlens_core.locators import Locator
from swarmlens_core.pictures import Picture, Pixels
from swarmlens_search.datasets.copies import find_lookalikes, thumbnail
from swarmlens_search.datasets.decoded import DecodedImages, DecodingKey, Findings
from swarmlens_search.datasets.fingerprints import fingerprints_of
from swarmlens_search.datasets.library import StoredDataset, StoredFile

_FILES_PER_TASK = 16
# Smaller files spend most of their time in Python, where threads only hold each other up.
_LEAST_BYTES_FOR_THREADS = 2000
_NO_MARKS = (0.0,) * 10


class _Decoded(NamedTuple):
    crops: list[Pixels]
    thumbnail: Pixels | None = None
    problem: str = ""
    marks: tuple[float, ...] = _NO_MARKS


def decode_dataset(
    dataset: StoredDataset,
    key: DecodingKey,
    locator: Locator,
    folder: Path,
    on_progress: Callable[[int], None],
    abandoned: threading.Event,
) -> None:
    """Writes the decoding to `folder`. Once `abandoned` is set, it starts on no further file."""
    folder.parent.mkdir(exist_ok=True)
    problems: list[str] = []
    thumbnails: list[Pixels | None] = []
    twins: list[int] = []
    marks = np.zeros((len(dataset.files) if locator.has_boxes else 0, 10), np.float32)
    first_with_pixels: dict[bytes, int] = {}
    with tempfile.TemporaryDirectory(prefix=".draft", dir=folder.parent) as draft:
        # The files are written plainly, because a memory map answers a full disk with SIGBUS.
        with ExitStack() as stack:
            paths = (
                Path(draft, DecodedImages.images_file(rule.height, rule.width))
                for rule in key.rules
            )
            files = [stack.enter_context(writing_whole(path)) for path in paths]
            decoded = stack.enter_context(closing(_decode_all(dataset, key, locator, abandoned)))
            for index, image in enumerate(decoded):
                for file, pixels in zip(files, image.crops, strict=True):
                    file.write(pixels.data)
                digest = hashlib.sha256(image.crops[-1].data).digest()
                twins.append(
                    index if image.problem else first_with_pixels.setdefault(digest, index)
                )
                problems.append(image.problem)
                thumbnails.append(image.thumbnail)
                marks[index : index + 1] = image.marks
                on_progress(index + 1)
        findings = Findings(
            problems, twins, find_lookalikes(thumbnails), fingerprints_of(thumbnails)
        )
        write_whole(Path(draft, DecodedImages.FINDINGS), json.dumps(to_plain(findings)).encode())
        write_whole(Path(draft, DecodedImages.MARKS), marks.tobytes())
        Path(draft).rename(folder)


def _decode_all(
    dataset: StoredDataset, key: DecodingKey, locator: Locator, abandoned: threading.Event
) -> Generator[_Decoded]:
    photos = (list(own) for _, own in groupby(dataset.files, lambda file: file.sha256))
    is_light = fmean(file.size for file in dataset.files) < _LEAST_BYTES_FOR_THREADS
    threads = 1 if is_light and not locator.has_boxes else usable_cores()

    def decode(some: list[list[StoredFile]]) -> list[_Decoded]:
        decoded = []
        for files in some:
            if abandoned.is_set():
                raise InterruptedError
            decoded += _decode(pack, key.rules, key.least_face, locator, files)
        return decoded

    with dataset.pack() as pack, ThreadPoolExecutor(threads) as pool:
        running: deque[Future[list[_Decoded]]] = deque()
        for some in batches(photos, lambda files: files[0].size, _FILES_PER_TASK):
            running.append(pool.submit(decode, some))
            if len(running) > 2 * threads:  # keeps memory flat if the disk is the slower
                yield from running.popleft().result()
        for task in running:
            yield from task.result()


def _decode(
    pack: mmap.mmap,
    rules: Sequence[CropRule],
    least_face: int,
    locator: Locator,
    files: list[StoredFile],
) -> list[_Decoded]:
    """The records of one photo."""

    def left_out(problem: str) -> _Decoded:
        blanks = [np.zeros((rule.height, rule.width, 3), np.uint8) for rule in rules]
        return _Decoded(blanks, problem=problem)

    try:
        picture = Picture(pack[files[0].offset : files[0].offset + files[0].size], rules[0].levels)
        places = locator.find_labelled(picture, [file.record.box for file in files])
        # The smallest is cut first, so that each comes from a decoding as coarse as serving's.
        cut = [
            [np.ascontiguousarray(locator.crop(picture, rule, p)) if p else None for p in places]
            for rule in rules
        ]
        decoded, small = (
            [],
            [thumbnail(picture, locator.region_in(picture.width, picture.height)[:4])],
        )
    except InvalidInputError as error:
        return [left_out(f"unreadable: {error}")] * len(files)
    for place, crops in zip(places, zip(*cut, strict=True), strict=True):
        if not place:
            decoded.append(left_out(locator.nothing_found))
        elif locator.has_boxes and place.side < least_face:
            decoded.append(left_out(f"small: the face has {place.side:.0f} pixels"))
        else:
            # The thumbnail is given once for a photo, since its boxes are one group already.
            marks = _marks_in_crop(place, rules[0]) if place.marks else _NO_MARKS
            decoded.append(_Decoded(list(crops), small.pop() if small else None, marks=marks))
    return decoded


def _marks_in_crop(face: Face, rule: CropRule) -> tuple[float, ...]:
    shares = np.reshape(face.marks, (5, 2)) * (face.width, face.height) / face.side
    return tuple((0.5 + shares / rule.face_scale).ravel())
