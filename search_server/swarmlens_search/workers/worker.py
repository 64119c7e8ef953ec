"""The functions that run in a worker process. The server imports this, but never TensorFlow."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodedImages
from swarmlens_search.families import FAMILIES, family_of
from swarmlens_search.families.exporting import export_and_score, foretold_footprint
from swarmlens_search.families.family import KERAS_TRAINING, Family, KerasFamily
from swarmlens_search.families.pretrained import folds
from swarmlens_search.families.worker_jobs import (
    Exported,
    ExportJob,
    Footprint,
    FootprintJob,
    Logits,
    Trained,
    TrainJob,
)

# The process that TensorFlow's workers are forked from imports these.
PRELOAD = [f"{KERAS_TRAINING}.trial", f"{KERAS_TRAINING}.export", __name__]
PRELOAD += [f.training_module for f in FAMILIES.values() if isinstance(f, KerasFamily)]


def start(datasets: Path, threads: int, number: int, needs_tensorflow: bool) -> None:
    Family.datasets, Family.cache = datasets, datasets.parent / "cache"
    # A Python handler would have to wait for TensorFlow to return.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    if needs_tensorflow:
        from swarmlens_search.families.training import use_gpu, use_threads

        use_threads(threads)
        use_gpu(number)


def do_nothing(job: None) -> None:
    """Running it starts a worker before its first real job."""


def train(job: TrainJob) -> Trained:
    return family_of(job.candidate).train(job, _images_of(job))


def export(job: ExportJob) -> Exported:
    return export_and_score(job, _images_of(job))


def measure(job: FootprintJob) -> Footprint:
    return foretold_footprint(job)


def cross_validate(job: folds.FoldJob) -> Logits:
    return folds.cross_validate(job, _images_of(job), Family.cache)


def _images_of(job: TrainJob | ExportJob | folds.FoldJob) -> Pixels:
    return DecodedImages(Family.datasets, job.data.decoding).images(job.candidate.shape)


def _exit_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
