"""The models in service, kept in step with their files."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from swarmlens.api.names import id_of, model_name
from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens.system.files import exists
from swarmlens_inference import metrics
from swarmlens_inference.pipeline import Pipeline

_log = logging.getLogger(__name__)

# Files are polled, because change notices miss network disks and swapped links.
_SECONDS_BETWEEN_LOOKS = 0.5
# Some tools replace a file by deleting it first.
_SECONDS_UNTIL_GONE = 5
_LOOKS_BETWEEN_DETECTOR_TRIES = 60


class Registry:
    def __init__(self, source: Path, detector_file: Path | None, provider: str) -> None:
        """Loads a model file, or every model of a folder."""
        if not exists(source):
            raise NotFoundError(f"{source} does not exist: name a model file or a folder of them")
        self._source = source
        self._is_folder = source.is_dir()
        self._detector_file, self._provider = detector_file, provider
        # This dict is replaced whole and never changed, so that any thread may read it.
        self._pipelines: dict[str, Pipeline] = {}
        self._versions: dict[Path, object] = {}
        self._last_seen: dict[str, float] = {}
        problems = self.refresh()
        if problems and not self._pipelines:
            raise InvalidInputError(problems[0])
        for problem in problems:
            _log.error("%s", problem)
        if not self._pipelines:
            _log.warning("%s has no .onnx file yet", source)

    def all(self) -> list[Pipeline]:
        return [pipeline for _, pipeline in sorted(self._pipelines.items())]

    def get(self, name: str, option: str = "--model") -> Pipeline:
        """`option` is how the caller's user would name a model."""
        pipelines = self._pipelines
        if name and model_name(name) in pipelines:
            return pipelines[model_name(name)]
        if not name and len(pipelines) == 1:
            return next(iter(pipelines.values()))
        known = ", ".join(map(id_of, sorted(pipelines)))
        if not pipelines:
            raise NotFoundError(
                "the server has no model yet: publish one, or put one in its folder"
            )
        if name:
            raise NotFoundError(f"the server has no model {name[:100]!r}: choose from {known}")
        raise InvalidInputError(
            f"the server has several models: choose one of {known} with {option}"
        )

    async def follow_files(self, after_look: Callable[[], Awaitable[None]]) -> None:
        for look in count(1):
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            try:
                problems = await asyncio.to_thread(self.refresh)
                if look % _LOOKS_BETWEEN_DETECTOR_TRIES == 0:
                    for pipeline in self.all():
                        await asyncio.to_thread(pipeline.load_locator)
            except OSError as error:
                problems = [str(error)]
            for problem in problems:
                _log.error("%s; what was in service stays", problem)
            await after_look()

    def refresh(self) -> list[str]:
        """Loads and warms new or changed files, then swaps them in. Returns what went wrong."""
        pipelines, problems, now = dict(self._pipelines), [], time.monotonic()
        versions = self._current_versions()
        for file, version in versions.items():
            self._last_seen[model_name(file.stem)] = now
            if version != self._versions.get(file):
                try:
                    pipeline = Pipeline(file, self._detector_file, self._provider)
                except Exception as error:
                    metrics.BROKEN.inc()
                    problems.append(f"{file} cannot be served: {error}")
                else:
                    pipelines[pipeline.model.name] = pipeline
                    metrics.LOADED.inc()
                    _log.info("serving %s: %s", file.stem, ", ".join(pipeline.model.labels))
        for name, seen in list(self._last_seen.items()):
            if self._is_folder and now - seen > _SECONDS_UNTIL_GONE:
                del self._last_seen[name]
                if pipelines.pop(name, None):
                    _log.info("%s is gone", id_of(name))
        self._pipelines, self._versions = pipelines, versions
        metrics.MODELS.set(len(pipelines))
        return problems

    def _current_versions(self) -> dict[Path, object]:
        versions: dict[Path, object] = {}
        for file in _model_files(self._source) if self._is_folder else [self._source]:
            with suppress(OSError):  # gone since the listing
                status = file.stat()
                versions[file] = (
                    status.st_ino,
                    status.st_size,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                )
        return versions


def _model_files(folder: Path) -> list[Path]:
    """`glob` would take a folder that cannot be listed just now for an empty one."""
    files = folder.iterdir() if exists(folder) else ()
    return sorted(file for file in files if file.match("[!.]*.onnx", case_sensitive=False))
