"""Times each command on a dataset and on ten times as much of it, to show how they grow."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import PLAIN_ENVIRONMENT, megabytes, real_data
from swarmlens import InferenceClient, SearchClient, SearchSpec
from swarmlens.launch import ServerProcess

SETTINGS = {"image_size": "32", "epochs": "1", "batch_size": "128"}


def timed(what: str, action: Callable[[], object]) -> None:
    began = time.monotonic()
    action()
    print(f"  {what:46}{time.monotonic() - began:6.2f} s", flush=True)


def command(*arguments: object) -> Callable[[], object]:
    words = [sys.executable, "-m", "swarmlens", *map(str, arguments)]
    return lambda: subprocess.run(words, capture_output=True, check=True, env=PLAIN_ENVIRONMENT)


def measure(data: Path, scratch: Path, address: str) -> None:
    files, model = sorted(data.glob("*/*")), scratch / f"{data.name}.onnx"
    print(f"{len(files):,} images")
    with SearchClient(address) as client:
        timed("SDK: upload", lambda: client.upload_dataset(data))
        timed("SDK: upload again", lambda: client.upload_dataset(data))
        name = client.start_search(data, SearchSpec(trials=1, settings=SETTINGS)).name
        timed("SDK: decode and split", lambda: next(s for s in client.watch(name) if s.data))
        client.wait(name)
    timed("CLI: images", command("images", name, "--json", "--server", address))
    timed("CLI: download", command("download", name, "--out", model, "--server", address))
    began = time.monotonic()
    with ServerProcess("inference", model) as server, InferenceClient(server.address) as served:
        print(f"  {'inference server: start':46}{time.monotonic() - began:6.2f} s")
        there = ("--server", server.address)
        timed("SDK: classify_many", lambda: list(served.classify_many(files)))
        timed("CLI: classify", command("classify", data, "--json", *there))
        timed("CLI: evaluate", command("evaluate", data, *there))
        timed("CLI: camera on the folder", command("camera", data, "--json", *there))
        print(f"  {'inference server: memory':46}{megabytes(server.process.pid):6.0f} MB")


def main() -> None:
    timed("swarmlens --help", command("--help"))
    large = real_data("cifar10") / "train"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for file in sorted(large.glob("*/*"))[::10]:
            (scratch / "tenth" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, scratch / "tenth" / file.parent.name)
        with ServerProcess("search", "--home", scratch / "home") as server:
            for data in (scratch / "tenth", large):
                measure(data, scratch, server.address)


if __name__ == "__main__":
    main()
