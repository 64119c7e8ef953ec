"""Takes a search from its dataset to the examples that it trains, validates and tests on."""

import asyncio
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import cv2
import numpy as np

from swarmlens.names import id_of
from swarmlens.records import PARTS, Image, SearchSpec
from swarmlens_core.crops import crop_rule
from swarmlens_core.faces import FaceDetector, shared_detector
from swarmlens_search.datasets.decoding import build_view
from swarmlens_search.datasets.library import Library, StoredDataset
from swarmlens_search.datasets.splits import split, summarise
from swarmlens_search.datasets.survey import largest_input
from swarmlens_search.datasets.views import View, ViewKey, trim_views
from swarmlens_search.jobs import Examples, TrainingData
from swarmlens_search.searches.start_model import read_start_model
from swarmlens_search.spaces.space import Space
from swarmlens_search.state.search_files import SearchFiles
from swarmlens_search.state.tracking import TrackedSearch

_IMAGES_FOR_MEANS = 4096
_SECONDS_BETWEEN_REPORTS = 0.5
_SECONDS_TO_JUDGE_PACE = 10  # the first say little, as TensorFlow is loading meanwhile


class Preparation:
    def __init__(self, library: Library, detector_file: Path | None) -> None:
        self._library = library
        self._detector_file = detector_file
        self._building: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A view is in use for as long as something holds its key.
        self._in_use: WeakValueDictionary[Path, ViewKey] = WeakValueDictionary()

    async def prepare(self, tracked: TrackedSearch, space: Space) -> tuple[TrainingData, Examples]:
        """Fits the space to the images, and splits them unless an earlier run has."""
        search = tracked.search
        dataset = self._library.get(search.spec.dataset)
        if search.data:
            space.largest_input = search.data.largest_height, search.data.largest_width
        else:
            detector = await self._detector(search.spec.faces)
            space.largest_input = await asyncio.to_thread(largest_input, dataset, detector)
        view = await self.view(search.spec, space, tracked)
        images = await asyncio.to_thread(_split_once, tracked, dataset, view)
        tracked.update(data=await asyncio.to_thread(summarise, images, space.largest_input))
        return await self.examples(tracked, space)

    async def examples(self, tracked: TrackedSearch, space: Space) -> tuple[TrainingData, Examples]:
        """What trials may see and, apart from it, the test examples."""
        search = tracked.search
        assert search.data is not None
        view = await self.view(search.spec, space)
        return await asyncio.to_thread(_examples, tracked.files, search.data.labels, view)

    async def view(
        self, spec: SearchSpec, space: Space, report_to: TrackedSearch | None = None
    ) -> View:
        rules = tuple(
            crop_rule(*shape, faces=spec.faces, face_scale=space.settings.face_scale)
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
            if abandoned.is_set():
                raise InterruptedError

        def build() -> None:
            build_view(dataset, key, detector, key.folder(self._library.folder), on_progress)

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


def _split_once(tracked: TrackedSearch, dataset: StoredDataset, view: View) -> Sequence[Image]:
    """A resumed search keeps its split, so no image that it trained on can become a test image."""
    if not tracked.files.images():
        spec = tracked.search.spec
        records = [file.record for file in dataset.files]
        shares = (spec.test_share or 0, spec.validation_share or 0)
        tracked.files.save_images(split(records, view.findings(), *shares, spec.seed))
    return tracked.files.images()


def _examples(
    files: SearchFiles, labels: tuple[str, ...], view: View
) -> tuple[TrainingData, Examples]:
    images, smallest = files.images(), view.key.rules[0]
    start = read_start_model(files.start_model.read_bytes()) if files.start_model.exists() else None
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
    return data, test
