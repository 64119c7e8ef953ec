"""The memory of the search server and its workers over 200 different trials."""

import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from harness import PLAIN_ENVIRONMENT, real_data
from swarmlens import SearchClient, SearchSpec
from swarmlens.launch import ServerProcess

TRIALS, STEP = 200, 40


def allocated_megabytes(*processes: psutil.Process) -> float:
    """It leaves out mapped libraries, whose share falls whenever another program loads them too."""
    kibibytes = 0
    for process in processes:
        with suppress(OSError):  # A worker may just have been replaced.
            sizes = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            kibibytes += sum(map(int, re.findall(r"Pss_Anon: +(\d+)", sizes)))
    return kibibytes * 1024 / 1e6


def main() -> None:
    readings = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as home,
        ServerProcess("search", "--home", home, env=PLAIN_ENVIRONMENT) as server,
        SearchClient(server.address) as client,
    ):
        spec = SearchSpec(
            dataset=client.upload_dataset(real_data("maskedface")).name,
            method="random",
            space="conv-dense",
            trials=TRIALS,
            test_share=0.6,
            settings={"epochs": "1", "image_size": "48", "stop_when_perfect": "false"},
        )
        root = psutil.Process(server.process.pid)
        for search in client.watch(client.create_search(spec).name):
            if 0 < search.trials < TRIALS:
                reading = allocated_megabytes(root), allocated_megabytes(root, *root.children(True))
                readings[search.trials // STEP].append(reading)
    print(f"{search.state.lower()} with {search.trials} trials in {search.seconds:.0f} s")
    for block, some in readings.items():
        alone, together = zip(*some, strict=True)
        print(
            f"trials {block * STEP:3} to {(block + 1) * STEP:3}: server {median(alone):.0f} MB; "
            f"with workers, median {median(together):.0f} MB and peak {max(together):.0f} MB"
        )


if __name__ == "__main__":
    main()
