"""Times each command at a usual size and at ten times that, to show how they grow."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness import PLAIN_ENVIRONMENT, megabytes, real_data
from swarmlens import InferenceClient, SearchClient, SearchSpec
from swarmlens.launch import ServerProcess
from swarmlens.models import MASK_MODEL
from swarmlens_search.families.compact.space import CompactSpace
from swarmlens_search.store.database import open_storage
from swarmlens_search.store.store import Store

ONE_SHORT_TRIAL = SearchSpec(trials=1, settings={"epochs": "1", "width": "32"})


def show(what: str, figure: float, unit: str = "s") -> None:
    print(f"  {what:46}{figure:7.2f} {unit}", flush=True)


def timed(what: str, action: Callable[[], object]) -> None:
    began = time.monotonic()
    action()
    show(what, time.monotonic() - began)


def words(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "swarmlens", *map(str, arguments)]


def command(*arguments: object) -> Callable[[], object]:
    return lambda: subprocess.run(
        words(*arguments), capture_output=True, check=True, env=PLAIN_ENVIRONMENT
    )


def starting(scratch: Path) -> None:
    print("starting")
    timed("swarmlens --help", command("--help"))
    for count in (1, 10):
        (folder := scratch / f"models-{count}").mkdir()
        for number in range(count):
            shutil.copy(MASK_MODEL, folder / f"{number}.onnx")
        began = time.monotonic()
        with ServerProcess("inference", folder) as server:
            show(f"inference server with {count} mask models", time.monotonic() - began)
            show("its memory", megabytes(server.process.pid), "MB")
    home = ("--home", scratch / "first")
    search = words("search", real_data("maskedface"), "--faces", "--space=compact", *home)
    began = time.monotonic()
    with subprocess.Popen(search, stderr=subprocess.PIPE, text=True, cwd=scratch) as running:
        next(line for line in running.stderr if line.startswith("search "))
        with SearchClient.at_home(home[1]) as client:
            name = client.list_searches()[0].name
            next(search for search in client.watch(name) if search.activity == "scouting")
            show("first trial on maskedface, in a new home", time.monotonic() - began)
            client.cancel(name)
        running.communicate()


def images(data: Path, scratch: Path, address: str) -> str:
    files, model = sorted(data.glob("*/*")), scratch / f"{data.name}.onnx"
    print(f"{len(files):,} images")
    for file in files:  # so that both sizes start from the system's cache
        file.read_bytes()
    with SearchClient(address) as client:
        timed("SDK: upload", lambda: client.upload_dataset(data))
        timed("SDK: upload again", lambda: client.upload_dataset(data))
        name = client.start_search(data, ONE_SHORT_TRIAL).name
        timed("SDK: decode and split", lambda: next(s for s in client.watch(name) if s.data))
        client.wait(name)
    timed("CLI: images", command("images", name, "--json", "--server", address))
    timed("CLI: report", command("report", name, "--out", scratch / "r.html", "--server", address))
    timed("CLI: download", command("download", name, "--out", model, "--server", address))
    with ServerProcess("inference", model) as server, InferenceClient(server.address) as served:
        there = ("--server", server.address)
        timed("SDK: classify_many", lambda: list(served.classify_many(files)))
        timed("CLI: classify", command("classify", data, "--json", *there))
        timed("CLI: evaluate", command("evaluate", data, *there))
        timed("CLI: camera on the folder", command("camera", data, "--json", *there))
    return name


async def repeat_last_trial(store: Store, name: str, count: int) -> None:
    *earlier, last = await store.trials(name)
    for number in range(len(earlier) + 1, count):
        copy = replace(last, name=f"{name}/trials/{number}", number=number, same_as=0)
        await store.add_trial(name, copy, CompactSpace.genes)


def trials(name: str, count: int, scratch: Path) -> None:
    with open_storage(None, scratch / "home") as storage, closing(Store(storage)) as store:
        asyncio.run(repeat_last_trial(store, name, count))
    print(f"{count:,} trials")
    began = time.monotonic()
    with ServerProcess("search", "--home", scratch / "home") as server:
        show("search server", time.monotonic() - began)
        there = ("--server", server.address)
        timed("CLI: list", command("list", *there))
        timed("CLI: trials", command("trials", name, *there))
        with SearchClient(server.address) as client:
            timed("SDK: watch_trials", lambda: list(client.watch_trials(name)))
        timed("CLI: report", command("report", name, "--out", scratch / "r.html", *there))
        if count == 10_000:
            timed("CLI: delete", command("delete", name, *there))


def main() -> None:
    large = real_data("cifar10") / "train"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        starting(scratch := Path(folder))
        for file in sorted(large.glob("*/*"))[::10]:
            (scratch / "tenth" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, scratch / "tenth" / file.parent.name)
        with ServerProcess("search", "--home", scratch / "home") as server:
            name, _ = (images(data, scratch, server.address) for data in (scratch / "tenth", large))
        for count in (1000, 10_000):
            trials(name, count, scratch)


if __name__ == "__main__":
    main()
