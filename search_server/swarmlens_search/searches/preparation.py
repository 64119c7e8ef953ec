"""Takes a search from its dataset to the examples that it trains, validates and tests on."""

import asyncio
import filecmp
import gc
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from weakref import WeakValueDictionary

import cv2
import numpy as np

from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens.names import id_of
from swarmlens.records import PARTS, TRAIN, VALIDATION, Image, SearchSpec
from swarmlens_core.crops import crop_rule
from swarmlens_core.deep_images import Levels
from swarmlens_core.faces import FaceDetector, shared_detector
from swarmlens_search.datasets.decoding import build_view
from swarmlens_search.datasets.fingerprints import fingerprint, joined
from swarmlens_search.datasets.library import Library, StoredDataset, StoredFile
from swarmlens_search.datasets.splits import split, summarise
from swarmlens_search.datasets.survey import largest_input, levels_of
from swarmlens_search.datasets.views import View, ViewKey, trim_views
from swarmlens_search.jobs import Examples, TestData, TrainingData
from swarmlens_search.searches.start_model import StartModel, read_start_model
from swarmlens_search.searches.warnings import warnings_on_data
from swarmlens_search.spaces.space import Space
from swarmlens_search.state.search_files import SearchFiles
from swarmlens_search.state.tracking import TrackedSearch

_IMAGES_FOR_MEANS = 4096
_MOST_OF_A_SIZE_LIMIT = 0.1  # that the fingerprints of what a model saw may take
_SECONDS_BETWEEN_REPORTS = 0.5
_SECONDS_TO_JUDGE_PACE = 10  # the first say little, as TensorFlow is loading meanwhile


class Preparation:
    def __init__(self, library: Library, detector_file: Path | None) -> None:
        self._library = library
        self._detector_file = detector_file
        self._building: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A view is in use for as long as something holds its key.
        self._in_use: WeakValueDictionary[Path, ViewKey] = WeakValueDictionary()

    async def prepare(self, tracked: TrackedSearch, space: Space) -> tuple[TrainingData, TestData]:
        """Fits the space to the images, and splits them unless an earlier run has."""
        search = tracked.search
        dataset = self._library.get(search.spec.dataset)
        start = await asyncio.to_thread(self._start_model, tracked.files)
        if search.data:
            space.largest_input = search.data.largest_height, search.data.largest_width
            levels = search.data.levels
        else:
            detector = await self._detector(search.spec.faces)
            levels = start.model.crop.levels if start else ()
            levels = levels or await asyncio.to_thread(levels_of, dataset)
            space.largest_input = await asyncio.to_thread(largest_input, dataset, levels, detector)
        view = await self.view(search.spec, space, levels, tracked)
        images = await asyncio.to_thread(_split_once, tracked, dataset, view, start)
        summary = await asyncio.to_thread(summarise, images, space.largest_input, levels)
        if tracked.comparison and not summary.test:
            raise InvalidInputError(f"methods cannot be compared: {summary.shortfall}")
        tracked.update(data=summary, warnings=warnings_on_data(summary, start))
        return await self.examples(tracked, space)

    async def examples(self, tracked: TrackedSearch, space: Space) -> tuple[TrainingData, TestData]:
        """What trials may see and, apart from it, the test examples."""
        search = tracked.search
        assert search.data is not None
        view = await self.view(search.spec, space, search.data.levels)
        start = await asyncio.to_thread(self._start_model, tracked.files)
        dataset = self._library.get(search.spec.dataset)
        return await asyncio.to_thread(_examples, tracked, dataset, view, start)

    def _start_model(self, files: SearchFiles) -> StartModel | None:
        if not files.start_model.exists():
            return None
        start = read_start_model(files.start_model.read_bytes())
        if not start.seen:  # the file does not say, but this home may hold its dataset and split
            with suppress(NotFoundError, InvalidInputError):
                stored = self._library.get(start.model.dataset).files
                old = files.beside(start.model.search)
                is_its_own = old.model.exists() and filecmp.cmp(old.model, files.start_model)
                parts = [image.part for image in old.images()] if is_its_own else repeat(TRAIN)
                return replace(start, seen=_seen(stored, parts))
        return start

    async def view(
        self, spec: SearchSpec, space: Space, levels: Levels, report_to: TrackedSearch | None = None
    ) -> View:
        rules = tuple(
            crop_rule(*shape, faces=spec.faces, face_scale=space.settings.face_scale, levels=levels)
            for shape in space.shapes()
        )
        key = ViewKey(id_of(spec.dataset), rules, space.settings.least_face)
        folder = key.folder(self._library.folder)
        key = self._in_use.setdefault(folder, key)
        async with self._building[folder]:
            if not folder.exists():
                gc.collect()  # the traceback of a cancelled search still holds its key
                trim_views(folder.parent, keep=set(self._in_use))
                await self._build(report_to, self._library.get(spec.dataset), key)
        return View(self._library.folder, key)

    async def _detector(self, faces: bool) -> FaceDetector | None:
        return await asyncio.to_thread(shared_detector, self._detector_file) if faces else None

    async def _build(
        self, tracked: TrackedSearch | None, dataset: StoredDataset, key: ViewKey
    ) -> None:
        total, done = dataset.summary.images, 0
        detector = await self._detector(key.rules[0].faces)
        abandoned = threading.Event()

        def on_progress(count: int) -> None:
            nonlocal done
            done = count

        def build() -> None:
            folder = key.folder(self._library.folder)
            with suppress(InterruptedError):
                build_view(dataset, key, detector, folder, on_progress, abandoned)

        began = time.monotonic()
        building = asyncio.ensure_future(asyncio.to_thread(build))
        try:
            while not building.done():
                if tracked:
                    tracked.update(activity=f"reading images ({done:,} of {total:,})")
                    if done and (spent := time.monotonic() - began) > _SECONDS_TO_JUDGE_PACE:
                        tracked.reading_ends = began + spent * total / done
                await asyncio.wait([building], timeout=_SECONDS_BETWEEN_REPORTS)
            building.result()
        finally:
            abandoned.set()
            await asyncio.gather(building, return_exceptions=True)


def _split_once(
    tracked: TrackedSearch, dataset: StoredDataset, view: View, start: StartModel | None
) -> Sequence[Image]:
    """A resumed search keeps its split, so no image that it trained on can become a test image."""
    if not tracked.files.images():
        spec, files = tracked.search.spec, dataset.files
        records = [file.record for file in files]
        shares = (spec.test_share or 0, spec.validation_share or 0)
        seen = {n for n, f in enumerate(files) if start and fingerprint(f.sha256) in start.seen}
        tracked.files.save_images(split(records, view.findings(), *shares, spec.seed, seen))
    return tracked.files.images()


def _seen(files: Sequence[StoredFile], parts: Iterable[str]) -> set[str]:
    used = zip(files, parts, strict=False)
    return {fingerprint(file.sha256) for file, part in used if part in (TRAIN, VALIDATION)}


def _examples(
    tracked: TrackedSearch, dataset: StoredDataset, view: View, start: StartModel | None
) -> tuple[TrainingData, TestData]:
    search, images, smallest = tracked.search, tracked.files.images(), view.key.rules[0]
    assert search.data is not None
    labels = search.data.labels
    labels = start.model.labels if start else labels
    pixels = view.images((smallest.height, smallest.width))
    numbers = {label: number for number, label in enumerate(labels)}
    everything = Examples(
        np.arange(len(images), dtype=np.int32),
        np.array([numbers[image.label] for image in images], np.int32),
    )
    parts = np.array([image.part for image in images])
    train, validation, test = (everything[np.flatnonzero(parts == part)] for part in PARTS)
    # Rows are ordered by a hash of their content, so the first ones are a fair sample.
    means = np.mean([cv2.mean(pixels[row])[:3] for row in train.rows[:_IMAGES_FOR_MEANS]], 0)
    data = TrainingData(view.key, labels, train, validation, tuple(means.tolist()), view.marks())
    if start and start.model.recipe:
        data = replace(data, channel_means=start.model.recipe.channel_means, start=start.weights)
    seen = joined(_seen(dataset.files, parts) | (start.seen if start else set()))
    if len(seen) > _MOST_OF_A_SIZE_LIMIT * (search.spec.max_size_bytes or math.inf):
        seen = ""
    if start and set(labels) != set(search.data.labels):
        test = test[:0]  # a score on some classes would hide what the others have lost
    return data, TestData(test, tuple(images[row].group for row in test.rows), seen)
