"""What every executor must do, and a search on a Dask cluster that loses a worker."""

import asyncio
import math
import os
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from samples import eventually
from searching import ENDLESS, is_busy, is_gone, outcomes, start, until
from services import Cluster
from swarmlens import SearchClient, SearchState
from swarmlens.errors import UnavailableError
from swarmlens.launch import ServerProcess
from swarmlens_search.families.pretrained.folds import FoldJob, InnerSearch
from swarmlens_search.workers.cluster import DaskExecutor
from swarmlens_search.workers.cluster_member import with_clock_moved
from swarmlens_search.workers.executor import WorkerLostError
from swarmlens_search.workers.local import LocalExecutor


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("dask"))) as started:
        started.first_worker = started.add_worker()
        yield started


@pytest.fixture(scope="module", params=["local", "dask"])
def running(request, tmp_path_factory):
    """An executor, and a function that runs a coroutine on its loop."""
    folder = tmp_path_factory.mktemp("datasets")
    with asyncio.Runner() as runner:
        if request.param == "local":
            executor = LocalExecutor(1, folder)
        else:
            address = request.getfixturevalue("cluster").address
            executor = runner.run(DaskExecutor.connect(address, folder))
        yield executor, runner.run
        runner.run(executor.close())


def process_of(executor, run):
    return psutil.Process(int(run(executor.run(os.readlink, "/proc/self", 200))))


def test_a_job_returns_or_raises_in_another_process(running):
    executor, run = running
    assert run(executor.run(math.sqrt, 9, 200)) == 3
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        run(executor.run(math.sqrt, -1, 200))
    assert process_of(executor, run).pid != os.getpid()
    assert executor.size == executor.widest() == 1


@pytest.mark.parametrize(
    ("function", "seconds", "how"), [(os._exit, 200, "died"), (time.sleep, 0.5, "hung")]
)
def test_a_job_that_dies_or_hangs_is_lost_alone(running, function, seconds, how):
    executor, run = running
    process = process_of(executor, run)
    with pytest.raises(WorkerLostError, match=how):
        run(executor.run(function, 250, seconds))
    assert run(executor.run(math.sqrt, 4, 200)) == 2
    eventually(lambda: is_gone(process))


def test_cancelling_really_stops_a_job(running, tmp_path):
    executor, run = running
    process = process_of(executor, run)
    os.mkfifo(pipe := tmp_path / "pipe")

    async def cancel_midway():
        job = asyncio.create_task(executor.run(type(pipe).read_bytes, pipe, 200))
        with await asyncio.to_thread(pipe.open, "wb"):  # returns once the job has opened it too
            job.cancel()
            await asyncio.to_thread(eventually, lambda: is_gone(process))
        return job

    assert run(cancel_midway()).cancelled()


def test_a_job_beyond_the_size_does_not_wait(running):
    executor, run = running

    async def overbooked():
        sleeper = asyncio.create_task(executor.run(time.sleep, 1000, 2000))
        results = [await executor.run(abs, number, 200) for number in (-1, -2)]
        assert not sleeper.done()
        sleeper.cancel()
        return results

    assert run(overbooked()) == [1, 2]


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster, searches, stripes, tmp_path):
    local, doomed = start(searches, stripes, trials=9, seed=5), cluster.add_worker()
    with (
        ServerProcess("search", "--home", tmp_path, "--dask", cluster.address) as server,
        SearchClient(server.address) as client,
    ):
        eventually(lambda: sum("has joined" in line for line in server.log) == 2)
        name = start(client, stripes, trials=9, seed=5)
        until(client, name, lambda search: search.trials >= 4)
        family = doomed.children(recursive=True)
        cluster.kill(doomed)
        assert client.wait(name).test == searches.wait(local).test
        assert outcomes(client, name) == outcomes(searches, local)
        assert sum("sending dataset" in line for line in server.log) == 2
        eventually(lambda: all(map(is_gone, family)))

        endless = start(client, stripes, ENDLESS)
        assert (
            until(client, endless, lambda s: s.activity == "searching").state is SearchState.RUNNING
        )
        everyone = cluster.first_worker.children
        busy = eventually(lambda: [p for p in everyone(recursive=True) if is_busy(p)])
        server.process.kill()
        eventually(lambda: any(map(is_gone, busy)))


@pytest.mark.long
def test_jobs_run_again_when_a_lost_scheduler_is_back(tmp_path):
    with closing(Cluster(tmp_path)) as cluster, asyncio.Runner() as runner:
        worker = cluster.add_worker()
        executor = runner.run(DaskExecutor.connect(cluster.address, tmp_path))
        assert runner.run(executor.run(abs, -1, 200)) == 1
        cluster.kill(cluster.scheduler)
        with pytest.raises(WorkerLostError):
            runner.run(executor.run(abs, -2, 200))
        worker.wait(120)  # Dask closes it, and our processes must not hold it back
        cluster.start_scheduler(cluster.address.rpartition(":")[2])
        cluster.add_worker()
        assert runner.run(executor.run(abs, -3, 200)) == 3
        runner.run(executor.close())


def test_the_deadline_of_a_search_inside_folds_travels_as_the_time_left():
    job = FoldJob(None, None, (1,), InnerSearch(None, None, 1, 1, 0, stop_at=1005.0))
    assert with_clock_moved(with_clock_moved(job, -1000), 20).search.stop_at == 25


def test_jobs_that_read_features_keep_to_a_member_until_it_is_full(tmp_path):
    async def placed():
        executor, addresses = DaskExecutor("", None, tmp_path), []
        executor._watching.cancel()
        executor._threads = {"a": 2, "b": 2}
        job = SimpleNamespace(data=SimpleNamespace(decoding="photos"))
        for _ in range(3):
            addresses.append(executor._member_for(job))
            executor._busy[addresses[-1]] += 1
        return addresses

    assert asyncio.run(placed()) == ["a", "a", "b"]


def test_a_bad_scheduler_address_is_named(tmp_path):
    with pytest.raises(UnavailableError, match="no Dask scheduler answers at nothing://here"):
        ServerProcess("search", "--home", tmp_path, "--dask", "nothing://here")
