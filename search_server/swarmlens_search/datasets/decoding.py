"""Builds a view: decodes and crops every file, on all cores."""

import hashlib
import json
import mmap
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from swarmlens.errors import InvalidInputError
from swarmlens.files import write_whole, writing_whole
from swarmlens.records import CropRule
from swarmlens.serial import to_plain
from swarmlens_core.cores import usable_cores
from swarmlens_core.crops import crop
from swarmlens_core.faces import FaceDetector
from swarmlens_core.pictures import Picture, Pixels
from swarmlens_search.datasets.copies import find_lookalikes, thumbnail
from swarmlens_search.datasets.library import StoredDataset, StoredFile
from swarmlens_search.datasets.views import Findings, View

_FILES_PER_TASK = 16


class _Decoded(NamedTuple):
    crops: list[Pixels]
    thumbnail: Pixels | None = None
    problem: str = ""


def build_view(
    dataset: StoredDataset,
    rules: Sequence[CropRule],
    detector: FaceDetector | None,
    folder: Path,
    on_progress: Callable[[int], None],
) -> None:
    """Writes the view to `folder`. `on_progress` may raise to abandon it."""
    folder.parent.mkdir(exist_ok=True)
    problems: list[str] = []
    thumbnails: list[Pixels | None] = []
    twins: list[int] = []
    first_with_pixels: dict[bytes, int] = {}
    with tempfile.TemporaryDirectory(prefix=".draft", dir=folder.parent) as draft:
        # Plain writes, because a memory map answers a full disk with SIGBUS.
        with ExitStack() as stack:
            paths = (Path(draft, View.images_file(rule.height, rule.width)) for rule in rules)
            files = [stack.enter_context(writing_whole(path)) for path in paths]
            decoded = stack.enter_context(closing(_decode_all(dataset, rules, detector)))
            for index, image in enumerate(decoded):
                for file, pixels in zip(files, image.crops, strict=True):
                    file.write(pixels.data)
                digest = hashlib.sha256(image.crops[-1].data).digest()
                twins.append(
                    index if image.problem else first_with_pixels.setdefault(digest, index)
                )
                problems.append(image.problem)
                thumbnails.append(image.thumbnail)
                on_progress(index + 1)
        findings = Findings(problems, twins, find_lookalikes(thumbnails))
        write_whole(Path(draft, View.FINDINGS), json.dumps(to_plain(findings)).encode())
        Path(draft).rename(folder)


def _decode_all(
    dataset: StoredDataset, rules: Sequence[CropRule], detector: FaceDetector | None
) -> Generator[_Decoded, None, None]:
    files, threads = dataset.files, usable_cores()
    with dataset.pack() as pack, ThreadPoolExecutor(threads) as pool:
        running: deque[Future[list[_Decoded]]] = deque()
        for start in range(0, len(files), _FILES_PER_TASK):
            some = map(
                partial(_decode, pack, rules, detector), files[start : start + _FILES_PER_TASK]
            )
            running.append(pool.submit(list, some))
            if len(running) > 2 * threads:  # keeps memory flat if the disk is the slower
                yield from running.popleft().result()
        for task in running:
            yield from task.result()


def _decode(
    pack: mmap.mmap, rules: Sequence[CropRule], detector: FaceDetector | None, file: StoredFile
) -> _Decoded:
    try:
        picture = Picture(pack[file.offset : file.offset + file.size])
        faces = detector.find(picture) if detector else [None]
        if faces:
            # Smallest first, so that each is cut from a decoding as coarse as serving's.
            crops = [np.ascontiguousarray(crop(picture, rule, faces[0])) for rule in rules]
            return _Decoded(crops, thumbnail(picture))
        problem = "faceless: no face was found"
    except InvalidInputError as error:
        problem = f"unreadable: {error}"
    return _Decoded(
        [np.zeros((rule.height, rule.width, 3), np.uint8) for rule in rules], problem=problem
    )
