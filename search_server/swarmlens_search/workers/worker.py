"""The functions that run in a worker process. The server imports this, but never TensorFlow."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodedImages
from swarmlens_search.families import FAMILIES, family_of
from swarmlens_search.families.exporting import export_and_score, footprint_of
from swarmlens_search.families.family import KERAS_TRAINING, Family, KerasFamily
from swarmlens_search.families.worker_jobs import (
    Exported,
    ExportJob,
    Footprint,
    FootprintJob,
    Trained,
    TrainJob,
)

# The process that TensorFlow's workers are forked from imports these.
PRELOAD = [f"{KERAS_TRAINING}.trial", f"{KERAS_TRAINING}.export", __name__]
PRELOAD += [f.training_module for f in FAMILIES.values() if isinstance(f, KerasFamily)]

_datasets = Path()


def start(datasets: Path, threads: int, number: int, needs_tensorflow: bool) -> None:
    global _datasets
    _datasets, Family.cache = datasets, datasets.parent / "cache"
    # A Python handler would have to wait for TensorFlow to return.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    if needs_tensorflow:
        from swarmlens_search.families.training import use_gpu, use_threads

        use_threads(threads)
        use_gpu(number)


def train(job: TrainJob) -> Trained:
    return family_of(job.candidate).train(job, _images_of(job))


def export(job: ExportJob) -> Exported:
    return export_and_score(job, _images_of(job))


def measure(job: FootprintJob) -> Footprint:
    return footprint_of(family_of(job.candidate).untrained_graph(job.candidate, job.classes))


def _images_of(job: TrainJob | ExportJob) -> Pixels:
    return DecodedImages(_datasets, job.data.decoding).images(job.candidate.shape)


def _exit_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
