"""How busy the coordinator keeps 64 workers on a comparison. Trials are simulated: 5 s of sleep.

The store, the plans, the pool and the splits are real. Only the executor is a stand-in.
"""

import argparse
import asyncio
import random
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness import real_data
from swarmlens import ComparisonSpec, SearchSpec, SearchState
from swarmlens.datasets import list_dataset
from swarmlens.scoring.scores import score
from swarmlens_search.families.worker_jobs import Exported, ExportJob, Footprint, Trained, TrainJob
from swarmlens_search.jobs.comparisons.coordinator import Comparisons
from swarmlens_search.jobs.searches.coordinator import Coordinator
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.store.database import open_storage
from swarmlens_search.store.store import Store
from swarmlens_search.workers.executor import Executor
from swarmlens_search.workers.pool import WorkerPool

TRIAL_SECONDS, SHORT_JOB_SECONDS = 5, 0.7
REHEARSAL_IMAGES = 32


class Sleepers(Executor):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self._places = size, asyncio.Semaphore(size)
        self.trial_seconds = self.other_seconds = 0.0

    async def run(self, function: object, job: TrainJob | ExportJob, seconds: float) -> object:
        is_trial = isinstance(job, TrainJob) and len(job.data.validation) > REHEARSAL_IMAGES
        async with self._places:
            await asyncio.sleep(TRIAL_SECONDS if is_trial else SHORT_JOB_SECONDS)
        self.trial_seconds += is_trial * TRIAL_SECONDS
        self.other_seconds += (not is_trial) * SHORT_JOB_SECONDS
        if isinstance(job, ExportJob):
            labels = [job.data.labels[number] for number in job.test.examples.classes]
            model = replace(
                job.model, test=score(job.data.labels, zip(labels, labels, strict=True))
            )
            return Exported(bytes(200_000), model, tuple(labels), Footprint(200_000, 0.1))
        accuracy, pace = random.uniform(0.9, 0.99), TRIAL_SECONDS / job.images
        return Trained(bytes(200_000), 50_000, job.images, accuracy, None, 0.1, (), 5, pace, (), "")

    def widest(self) -> int:
        return 1

    def warm(self) -> None:
        pass

    async def close(self) -> None:
        pass


async def compare(home: Path, store: Store, workers: int, runs: int) -> None:
    sleepers = Sleepers(workers)
    coordinator = Coordinator(home, store, WorkerPool(sleepers, 60), PlanCatalogue(), None)
    with coordinator.library.upload() as upload:
        upload.add((image.record, image.read()) for image in list_dataset(real_data("maskedface")))
        dataset = upload.finish().name
    comparisons = Comparisons(coordinator, store)
    shared = SearchSpec(dataset, preset="mask-paper", settings={"image_size": "16"})
    spec = ComparisonSpec(shared, ("pso", "gwo", "woa", "bat"), runs=runs)
    began, cpu = time.monotonic(), time.process_time()
    async for comparison in comparisons.watch((await comparisons.create(spec, "load", "")).name):  # noqa: B007
        pass
    assert comparison.state is SearchState.SUCCEEDED, comparison.error
    seconds = time.monotonic() - began
    print(
        f"{comparison.searches} searches, {comparison.trials:,} trials in {seconds:.0f} s: workers "
        f"spent {sleepers.trial_seconds / workers / seconds:.1%} of it on trials and "
        f"{sleepers.other_seconds / workers / seconds:.1%} on rehearsals and exports; "
        f"the server used {(time.process_time() - cpu) / seconds:.2f} cores"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--storage")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        open_storage(arguments.storage, Path(home)) as storage,
        closing(Store(storage)) as store,
    ):
        asyncio.run(compare(Path(home), store, arguments.workers, arguments.runs))


if __name__ == "__main__":
    main()
