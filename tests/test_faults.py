"""Servers and workers that are killed, hang or run out of disk."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from samples import TINY, TINY_SPACE, eventually, write_stripes
from searching import FROZEN, is_gone, outcomes, start, start_frozen, until, workers_of
from swarmlens import ComparisonSpec, SearchClient, SearchSpec, SwarmlensError, errors
from swarmlens.launch import ServerProcess

SHARED = {key: value for key, value in TINY.items() if key != "stop_when_perfect"}


def carry_on(client, data, searches_wanted):
    """The whole job, in steps that can each be asked for again."""
    dataset = client.upload_dataset(data).name
    specs = [
        SearchSpec(dataset, method="pso", space=TINY_SPACE, trials=9, settings=TINY),
        SearchSpec(dataset, trials=4, settings={"epochs": "8", "stop_when_perfect": "false"}),
    ]
    for number, spec in enumerate(specs[:searches_wanted]):
        client.create_search(spec, name=f"s{number}", request_id=f"s{number}")
    if searches_wanted > len(specs):
        shared = SearchSpec(dataset, space=TINY_SPACE, trials=6, settings=SHARED)
        runs = (searches_wanted - len(specs)) // 2
        client.comparisons.create(
            ComparisonSpec(shared, ("bat",), runs=runs), name="c", request_id="c"
        )
        client.comparisons.wait("c")
    for search in client.list_searches():
        client.wait(search.name)


def everything(client, count):
    """The searches that exist so far, with their trials."""
    found = {}
    for name in [f"s{n}" for n in range(min(2, count))] + [f"c-{n}" for n in range(count - 2)]:
        with suppress(errors.NotFoundError):
            found[name] = (client.get_search(name), client.list_trials(name))
    return found


def ends(found):
    return {
        name: (s.best.number, s.test, [(t.point, t.validation_loss, t.state) for t in trials])
        for name, (s, trials) in found.items()
    }


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_random_kills_lose_nothing_and_change_nothing(stripes, tmp_path):
    kills, count = 30, 12
    rng, finished, home = random.Random(kills), {}, tmp_path / "killed"
    for _ in range(kills):
        with (
            ServerProcess("search", "--home", home, "--workers", rng.choice("123")) as server,
            SearchClient(server.address) as client,
            ThreadPoolExecutor(1) as thread,
        ):
            job = thread.submit(carry_on, client, stripes, count)

            def ended():
                found = everything(client, count).values()
                return {t.name: t for _, trials in found for t in trials if t.end_time}

            # Now during the upload or the start, and now a few trials on, or in an export.
            wanted = len(finished) + (rng.randint(1, 3) if rng.random() < 0.75 else 0)
            eventually(lambda: job.done() or len(ended()) >= wanted)  # noqa: B023
            time.sleep(rng.uniform(0, 0.4) ** 2 * 4)
            now = ended()
            assert finished.items() <= now.items()
            finished, family = now, psutil.Process(server.process.pid).children(recursive=True)
            server.process.kill()
            eventually(lambda: all(map(is_gone, family)))  # noqa: B023
            assert isinstance(job.exception(), errors.UnavailableError), "the job was too short"

    results = []
    for folder in (home, tmp_path / "calm"):
        with (
            ServerProcess("search", "--home", folder) as server,
            SearchClient(server.address) as client,
        ):
            carry_on(client, stripes, count)
            results.append(everything(client, count))
    assert ends(results[0]) == ends(results[1])
    assert len(results[0]) == count
    assert finished.items() <= {t.name: t for _, ts in results[0].values() for t in ts}.items()
    assert not list(home.rglob(".*"))


@pytest.mark.long
def test_a_hung_worker_costs_no_trial(searches, stripes, tmp_path):
    calm = start(searches, stripes, trials=4)
    with (
        ServerProcess("search", "--home", tmp_path, "--workers=1", "--patience=1") as server,
        SearchClient(server.address) as client,
    ):
        name = start(client, stripes, trials=4)
        until(client, name, lambda search: search.trials >= 1)
        (frozen,) = eventually(lambda: workers_of(server))
        frozen.suspend()
        assert client.wait(name).test == searches.wait(calm).test
        assert outcomes(client, name) == outcomes(searches, calm)
        eventually(lambda: is_gone(frozen))


@pytest.fixture
def small_disk(tmp_path, require):
    (disk := tmp_path / "disk").mkdir()
    mounting = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=False
    )
    require(mounting.returncode == 0, "the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.mark.long
def test_a_full_disk_fails_the_search_and_it_resumes(searches, stripes, small_disk, tmp_path):
    calm = start(searches, stripes)
    with (
        ServerProcess("search", "--home", small_disk, "--workers=1") as server,
        SearchClient(server.address) as client,
    ):
        name = start(client, stripes)
        until(client, name, lambda search: search.trials >= 1)
        fill(small_disk)
        with pytest.raises(SwarmlensError, match="disk is full"):
            client.wait(name)
        with pytest.raises(errors.NotReadyError, match="disk is full"):
            client.upload_dataset(write_stripes(tmp_path / "more", seed=3))
        (small_disk / "filler").unlink()
        assert client.wait(client.resume(name).name).test == searches.wait(calm).test
        assert outcomes(client, name) == outcomes(searches, calm)
        assert not list(small_disk.rglob(".*"))
        fill(small_disk)
        client.delete(name)
        client.delete_dataset(client.list_datasets()[0].name)
        assert client.list_searches() == client.list_datasets() == []


@pytest.mark.long
def test_views_do_not_pile_up(tmp_path, searches, search_home):
    data = write_stripes(tmp_path, each=4, seed=11)
    for size in range(8, 14):
        name = start_frozen(searches, data, FROZEN | {"image_size": str(size)})
        # Not at once: a job that waits for a worker to start still counts as using its view.
        dataset = until(searches, name, lambda search: search.trials).spec.dataset
        searches.delete(name)
    assert 1 <= len(list((search_home / dataset / "views").iterdir())) <= 4
