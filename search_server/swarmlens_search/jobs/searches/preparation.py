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
from functools import partial
from itertools import repeat
from pathlib import Path
from weakref import WeakValueDictionary

import cv2
import numpy as np

from swarmlens.api.names import id_of
from swarmlens.api.records import (
    FACES,
    PARTS,
    TRAIN,
    VALIDATION,
    CropRule,
    DataSummary,
    SearchSpec,
    locator_name,
)
from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens_core.deep_images import Levels
from swarmlens_core.detector_file import read_detector
from swarmlens_core.locators import LOCATORS, Locator
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodedImages, DecodingKey, trim_decodings
from swarmlens_search.datasets.decoding import decode_dataset
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.datasets.fingerprints import joined
from swarmlens_search.datasets.library import Library, StoredDataset
from swarmlens_search.datasets.splits import summarise
from swarmlens_search.datasets.survey import largest_input, levels_of
from swarmlens_search.evaluators.fetcher import Fetcher
from swarmlens_search.families.pretrained import copies
from swarmlens_search.families.space import Space
from swarmlens_search.families.worker_jobs import TestData, TrainingData
from swarmlens_search.jobs.searches.splitting import (
    pooled_if_scarce,
    split_for,
    with_copies_by_features,
)
from swarmlens_search.jobs.searches.start_model import StartModel, read_start_model
from swarmlens_search.jobs.searches.warnings import warnings_on_data
from swarmlens_search.plans.automatic.plan import AUTO
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.store.search_files import SearchFiles
from swarmlens_search.store.tracking import TrackedSearch

_IMAGES_FOR_MEANS = 4096
_MOST_OF_A_SIZE_LIMIT = 0.1  # that the fingerprints of what a model saw may take
_ALL_SEEN = "there is no test score, because the old model has seen all of these images"
_SECONDS_BETWEEN_REPORTS = 0.5
_SECONDS_TO_JUDGE_PACE = 10  # the first say little, as TensorFlow is loading meanwhile


class Preparation:
    def __init__(self, library: Library, plans: PlanCatalogue, detector_file: Path | None) -> None:
        self._library, self._plans = library, plans
        self._detector_file = detector_file
        self._building: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A decoding is in use for as long as something holds its key.
        self._in_use: WeakValueDictionary[Path, DecodingKey] = WeakValueDictionary()

    async def prepare(
        self, tracked: TrackedSearch, fetcher: Fetcher
    ) -> tuple[TrainingData, TestData]:
        """Surveys and decodes the images, and splits them unless an earlier run has."""
        spec, survey, files = tracked.search.spec, tracked.search.data, tracked.files
        dataset = self._library.get(spec.dataset)
        start = await asyncio.to_thread(self._start_model, files)
        if survey is None:
            levels = start.model.crop.levels if start else ()
            levels = levels or await asyncio.to_thread(levels_of, dataset)
            locator = await self._locator(spec)
            shape = await asyncio.to_thread(largest_input, dataset, levels, locator)
            survey = DataSummary((), 0, 0, 0, {}, (), *shape, levels)
        space = self._plans.space_for(spec, survey)
        decoding = await self.decoding(spec, space, survey.levels, tracked)
        # A resumed search keeps its split, so no image that it trained on can become a test image.
        if not await asyncio.to_thread(files.images):
            findings = await asyncio.to_thread(decoding.findings)
            if space.backbones() and await fetcher.has([copies.NETWORK.backbone]):
                tracked.update(activity="looking for copies")
                pixels = decoding.images(space.shapes()[-1])
                findings = await asyncio.to_thread(
                    with_copies_by_features, findings, dataset, pixels
                )
            is_compared = bool(tracked.comparison)
            split = partial(split_for, spec, dataset, findings, start, needs_test_part=is_compared)
            await asyncio.to_thread(lambda: files.save_images(split()))
        summary = await asyncio.to_thread(
            summarise, files.images(), (survey.largest_height, survey.largest_width), survey.levels
        )
        if start and not (summary.validation or any(image.fold for image in files.images())):
            summary = replace(summary, shortfall=_ALL_SEEN)
        if tracked.comparison and not summary.test:
            raise InvalidInputError(f"methods cannot be compared: {summary.shortfall}")
        tracked.update(data=summary, warnings=warnings_on_data(summary, start))
        return await asyncio.to_thread(self._examples, tracked, space, decoding, start)

    async def examples(self, tracked: TrackedSearch, space: Space) -> tuple[TrainingData, TestData]:
        """What trials of this space may see and, apart from it, the test examples."""
        search = tracked.search
        assert search.data is not None
        report_to = None if search.ended else tracked
        decoding = await self.decoding(search.spec, space, search.data.levels, report_to)
        start = await asyncio.to_thread(self._start_model, tracked.files)
        return await asyncio.to_thread(self._examples, tracked, space, decoding, start)

    def pixels(self, data: TrainingData, shape: tuple[int, int]) -> Pixels:
        return DecodedImages(self._library.folder, data.decoding).images(shape)

    def digests(self, dataset: str) -> set[str]:
        return {file.sha256 for file in self._library.get(dataset).files}

    def _examples(
        self,
        tracked: TrackedSearch,
        space: Space,
        decoding: DecodedImages,
        start: StartModel | None,
    ) -> tuple[TrainingData, TestData]:
        data, test = _examples(tracked, decoding, start)
        if space.recipe.locator == FACES:
            data = replace(data, detector=read_detector(self._detector_file))
        return data, test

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
                digests = _used([file.sha256 for file in stored], parts)
                return replace(start, seen_files=frozenset(digests))
        return start

    async def decoding(
        self, spec: SearchSpec, space: Space, levels: Levels, report_to: TrackedSearch | None = None
    ) -> DecodedImages:
        name, scale = locator_name(spec), space.settings.face_scale
        rules = tuple(
            replace(LOCATORS[name].rule(name, one, scale, levels), region=spec.region)
            for one in space.shapes()
        )
        key = DecodingKey(id_of(spec.dataset), rules, space.settings.least_face)
        folder = key.folder(self._library.folder)
        key = self._in_use.setdefault(folder, key)
        async with self._building[folder]:
            if not folder.exists():
                gc.collect()  # the traceback of a cancelled search still holds its key
                trim_decodings(folder.parent, keep=set(self._in_use))
                await self._build(report_to, self._library.get(spec.dataset), key)
        return DecodedImages(self._library.folder, key)

    async def _locator(self, of: SearchSpec | CropRule) -> Locator:
        return await asyncio.to_thread(LOCATORS[locator_name(of)], self._detector_file, of.region)

    async def _build(
        self, tracked: TrackedSearch | None, dataset: StoredDataset, key: DecodingKey
    ) -> None:
        total, done = dataset.summary.images, 0
        locator = await self._locator(key.rules[0])
        abandoned = threading.Event()

        def on_progress(count: int) -> None:
            nonlocal done
            done = count

        def build() -> None:
            folder = key.folder(self._library.folder)
            with suppress(InterruptedError):
                decode_dataset(dataset, key, locator, folder, on_progress, abandoned)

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


def _used(of_files: Sequence[str], parts: Iterable[str]) -> list[str]:
    return [one for one, part in zip(of_files, parts, strict=False) if part in (TRAIN, VALIDATION)]


def _examples(
    tracked: TrackedSearch,
    decoding: DecodedImages,
    start: StartModel | None,
) -> tuple[TrainingData, TestData]:
    search, images, smallest = tracked.search, tracked.files.images(), decoding.key.rules[0]
    assert search.data is not None
    labels = tuple(dict.fromkeys((*(start.model.labels if start else ()), *search.data.labels)))
    pixels = decoding.images((smallest.height, smallest.width))
    numbers = {label: number for number, label in enumerate(labels)}
    everything = Examples(
        np.arange(len(images), dtype=np.int32),
        np.array([numbers[image.label] for image in images], np.int32),
    )
    parts = np.array([image.part for image in images])
    train, validation, test = (everything[np.flatnonzero(parts == part)] for part in PARTS)
    # Rows are ordered by a hash of their content, so the first ones are a fair sample.
    means = np.mean([cv2.mean(pixels[row])[:3] for row in train.rows[:_IMAGES_FOR_MEANS]], 0)
    data = TrainingData(
        decoding.key, labels, train, validation, tuple(means.tolist()), decoding.marks()
    )
    # An image of store format 1 has no group, and so stands alone.
    groups = np.array([image.group or -1 - row for row, image in enumerate(images)], np.int32)
    folds = None if len(validation) else np.array([image.fold for image in images], np.int32)
    data = replace(data, groups=groups, folds=folds)
    if search.spec.method == AUTO and len(validation):
        data = pooled_if_scarce(data, images, search.spec.seed)
    if start and start.model.recipe:
        data = replace(data, channel_means=start.model.recipe.channel_means, start=start.weights)
    seen = joined(_used(decoding.findings().fingerprints, parts), start.seen if start else "")
    if len(seen) > _MOST_OF_A_SIZE_LIMIT * (search.spec.max_size_bytes or math.inf):
        seen = ""
    if start and set(labels) != set(search.data.labels):
        test = test[:0]  # a score on some classes would hide what the others have lost
    return data, TestData(test, tuple(images[row].group for row in test.rows), seen)
