"""Runs a real search on a machine of a chosen speed, whatever the speed of this one.

The clock moves only by the work that training does and by waiting, so a search of minutes takes
seconds and always goes the same way.
"""

import asyncio
import selectors
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

from swarmlens_search.families.training.trainer import Trainer

# isort: split
from swarmlens.datasets import list_dataset
from swarmlens_search.evaluators import fetcher
from swarmlens_search.families.family import Family
from swarmlens_search.jobs.searches.coordinator import DATASETS, Coordinator
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.store.database import open_storage
from swarmlens_search.store.store import Store
from swarmlens_search.workers.executor import Executor, threads_of
from swarmlens_search.workers.pool import WorkerPool

_SECONDS_OF_A_CALL = 0.3


class Machine(Executor):
    """Two workers and their clock. `speed` gives a core's multiply-adds a second at each time."""

    size = 2

    def __init__(self, speed):
        super().__init__()
        self.now, self._speed, self._job = 1.0, speed, None

    async def run(self, function, job, seconds):
        began, self._job = self.now, job
        self.now += _SECONDS_OF_A_CALL
        try:
            return function(job)
        finally:  # the clock is set back, so that the other worker's job runs beside this one
            taken, self.now = self.now - began, began
            await asyncio.sleep(taken)

    def spend_on(self, images):
        work = images * self._job.candidate.work_per_image()
        self.now += work / self._speed(self.now) / threads_of(self._job)

    def widest(self):
        return self.size

    def warm(self):
        pass

    async def close(self):
        pass


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, machine):
        class Skipping(selectors.SelectSelector):
            def select(self, timeout):
                machine.now += timeout + 1e-9
                return []

        super().__init__(Skipping())

    def run_in_executor(self, executor, function, *arguments):
        async def at_once():
            return function(*arguments)

        return self.create_task(at_once())


def _thread_at_once(target, daemon):
    """The clock would race ahead while a real thread worked."""
    return SimpleNamespace(start=target)


def search_on(machine, data, spec, home, monkeypatch, resume_at=None):
    """The ended search, its trials, and the simulated seconds that it took.

    It is cancelled and resumed once `resume_at` holds for it.
    """
    train = Trainer.train

    def timed(trainer, images, *arguments):
        machine.spend_on(len(images))
        return train(trainer, images, *arguments)

    async def search(store):
        coordinator = Coordinator(home, store, WorkerPool(machine, 60), PlanCatalogue(), None)
        with coordinator.library.upload() as upload:
            upload.add((image.record, image.read()) for image in list_dataset(data))
            dataset = upload.finish().name
        began = machine.now
        name = (await coordinator.create(replace(spec, dataset=dataset), "timed", "", 0)).name
        if resume_at:
            await anext(one async for one, _ in coordinator.watch(name, None) if resume_at(one))
            await coordinator.cancel(name)
            await coordinator.resume(name)
        *_, ended = [search async for search, _ in coordinator.watch(name, None)]
        return ended, coordinator.get(name).trials, machine.now - began

    with (
        monkeypatch.context() as patch,
        open_storage(None, home) as storage,
        closing(Store(storage)) as store,
        closing(_Loop(machine)) as loop,
    ):
        patch.setattr(time, "monotonic", lambda: machine.now)
        patch.setattr(Trainer, "train", timed)
        patch.setattr(Family, "datasets", home / DATASETS, raising=False)
        patch.setattr(Family, "cache", home / "cache", raising=False)
        patch.setattr(fetcher, "threading", SimpleNamespace(Thread=_thread_at_once))
        return loop.run_until_complete(search(store))
