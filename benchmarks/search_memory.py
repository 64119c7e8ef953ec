"""The memory of the search server and its workers over 200 different trials."""

import tempfile
from collections import defaultdict
from statistics import median

from harness import PLAIN_ENVIRONMENT, megabytes, real_data
from swarmlens import SearchClient, SearchSpec
from swarmlens.launch import ServerProcess

TRIALS, STEP = 200, 40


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
        pid = server.process.pid
        for search in client.watch(client.create_search(spec).name):
            if 0 < search.trials < TRIALS:
                reading = (megabytes(pid, with_children=False), megabytes(pid))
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
