"""What runs in a Dask worker: it keeps decoded images, and runs jobs as a server would."""

import asyncio
import multiprocessing
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import distributed
from distributed.worker_state_machine import SecedeEvent

from swarmlens.errors import NotReadyError
from swarmlens_search.datasets.decoded import DecodingKey
from swarmlens_search.families.pretrained.folds import FoldJob
from swarmlens_search.families.worker_jobs import TrainJob
from swarmlens_search.workers.local import LocalExecutor

# Other versions would give other results.
_PACKAGES = ("swarmlens", "keras", "numpy", "onnxruntime", "tensorflow", "tf2onnx")
VERSIONS = {
    name: installed.version
    for installed in distributions()
    if (name := re.sub("[-_][cg]pu$", "", installed.name)) in _PACKAGES
}

_MOST_DECODINGS = 4
_SECONDS_BETWEEN_LOOKS = 0.2

_executor: LocalExecutor | None = None
_decodings: list[DecodingKey] = []  # the last used comes last


class Parcel:
    """A plain class: Dask would take a dataclass apart, to look for its own collections."""

    def __init__(
        self, key: str, function: Callable[[Any], Any], job: object, seconds: float
    ) -> None:
        self.key, self.function, self.job, self.seconds = key, function, job, seconds


class _Closer(distributed.WorkerPlugin):  # type: ignore[misc]
    """A worker that Dask closes would wait for our processes for ever."""

    async def teardown(self, worker: Any) -> None:
        assert _executor is not None
        await _executor.close()


def with_clock_moved[J](job: J, seconds: float) -> J:
    """Machines do not share a monotonic clock, so a deadline travels as the time left."""
    if isinstance(job, TrainJob) and job.stop_at is not None:
        return replace(job, stop_at=job.stop_at + seconds)
    if isinstance(job, FoldJob) and job.search and job.search.stop_at is not None:
        return replace(job, search=replace(job.search, stop_at=job.search.stop_at + seconds))
    return job


async def join(versions: dict[str, str], dask_worker: Any) -> None:
    global _executor
    if versions != VERSIONS:
        raise NotReadyError(f"it has {VERSIONS}, and the server {versions}")
    if _executor is None:
        # A daemon may have no children, lest they outlive it. Ours watch their parent themselves.
        multiprocessing.current_process().daemon = False
        _executor = LocalExecutor(dask_worker.state.nthreads, _datasets(dask_worker))
        _executor.warm()
        await dask_worker.plugin_add(_Closer(), name="swarmlens")


async def run(parcel: Parcel) -> Any:
    assert _executor is not None
    worker, job = distributed.get_worker(), with_clock_moved(parcel.job, time.monotonic())
    # The pool overbooks on purpose, so Dask must not queue other jobs behind this one.
    worker.handle_stimulus(SecedeEvent(key=parcel.key, compute_duration=0, stimulus_id=parcel.key))
    running = asyncio.create_task(_executor.run(parcel.function, job, parcel.seconds))
    # Dask stops no running task. It only marks one that was cancelled, or whose client has gone.
    try:
        while not (await asyncio.wait([running], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            if worker.state.tasks[parcel.key].state == "cancelled":
                return None
        return running.result()
    finally:
        running.cancel()


def has_decoding(decoding: DecodingKey) -> bool:
    return decoding in _decodings


async def take_piece(
    decoding: DecodingKey, name: str, start: int, piece: bytes, dask_worker: Any
) -> None:
    folder = decoding.folder(_datasets(dask_worker))

    def write() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("r+b" if start else "wb") as file:
            file.seek(start)
            file.write(piece)

    try:
        await asyncio.to_thread(write)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def keep_decoding(decoding: DecodingKey, dask_worker: Any) -> set[DecodingKey]:
    """Returns the decodings that are here, now that the oldest has made room."""
    _decodings[:] = [*(other for other in _decodings if other != decoding), decoding]
    while len(_decodings) > max(_MOST_DECODINGS, dask_worker.state.nthreads):
        shutil.rmtree(_decodings.pop(0).folder(_datasets(dask_worker)))
    return set(_decodings)


def _datasets(worker: Any) -> Path:
    return Path(worker.local_directory) / "swarmlens"
