"""The functions that run in a worker process. The server imports this, but never TensorFlow."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

from swarmlens_search.datasets.views import View
from swarmlens_search.jobs import Exported, ExportJob, Footprint, FootprintJob, Trained, TrainJob

PRELOAD = ["swarmlens_search.training.trial", "swarmlens_search.training.export", __name__]

_datasets = Path()


def start(datasets: Path, threads: int, number: int) -> None:
    global _datasets
    _datasets = datasets
    # A Python handler would have to wait for TensorFlow to return.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    from swarmlens_search.training import use_gpu, use_threads

    use_threads(threads)
    use_gpu(number)


def train(job: TrainJob) -> Trained:
    from swarmlens_search.training.trial import run_trial

    return run_trial(job, View(_datasets, job.data.view).images(job.candidate.shape))


def export(job: ExportJob) -> Exported:
    from swarmlens_search.training.export import export_and_score

    return export_and_score(job, View(_datasets, job.data.view).images(job.candidate.shape))


def measure(job: FootprintJob) -> Footprint:
    from swarmlens_search.training.export import measure

    return measure(job)


def _exit_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
