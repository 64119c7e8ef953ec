"""Times the search server against a stock `model.fit` loop, on the same candidates and crops.

Both clocks run from building the first network to scoring the last. Neither includes importing
TensorFlow or reading the images.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from harness import HERE, PLAIN_ENVIRONMENT, PSO_WINNER, real_data

# isort: split
import numpy as np

from crops import crops_of
from swarmlens import SearchClient, SearchSpec, Trial
from swarmlens.launch import ServerProcess

PEERS = {"stock": {}, "stock with oneDNN": {"TF_ENABLE_ONEDNN_OPTS": "1"}}


def save_crops(client: SearchClient, search: str, data: Path, file: Path) -> None:
    arrays = crops_of(data, list(map(vars, client.list_images(search))), 100, faces=True)
    means = arrays["train"].mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)
    for part in ("train", "validation"):
        arrays[part] = (arrays[part].astype(np.float32) - means) / 64
    np.savez(file, **arrays)


def run_peer(trials: list[Trial], crops: Path, variables: dict[str, str]) -> tuple[float, float]:
    candidates = [
        {"seed": trial.seed, **{key: int(value) for key, value in trial.hyperparameters.items()}}
        for trial in trials
    ]
    command = [sys.executable, HERE / "stock_keras.py", crops, json.dumps(candidates)]
    done = subprocess.run(
        command, env=PLAIN_ENVIRONMENT | variables, capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    return result["seconds"] / len(trials), fmean(result["accuracies"])


def span(trials: list[Trial]) -> float:
    ends = [trial.end_time.timestamp() for trial in trials if trial.end_time]
    return max(ends) - min(end - trial.seconds for end, trial in zip(ends, trials, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--epochs", default="2..6", help="of the random candidates; the paper: 5..50"
    )
    arguments = parser.parse_args()
    data = real_data("maskedface")
    # The peer trains one network at a time on all cores, so one training gives its pace.
    cases = {
        "the PSO winner": ({**PSO_WINNER, "agents": 1, "replicates": 2}, 1),
        "12 random candidates": ({"agents": 12, "epochs": arguments.epochs}, 12),
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        ServerProcess("search", "--home", scratch, env=PLAIN_ENVIRONMENT) as server,
        SearchClient(server.address) as client,
    ):
        dataset, crops = client.upload_dataset(data).name, Path(scratch, "crops.npz")
        for case, (settings, peer_trials) in cases.items():
            results = defaultdict(list)
            for seed in range(arguments.runs):
                texts = {key: str(value) for key, value in settings.items()} | {"iterations": "0"}
                spec = SearchSpec(
                    dataset, True, "random", preset="mask-paper", seed=seed, settings=texts
                )
                search = client.wait(client.create_search(spec).name)
                trials = client.list_trials(search.name)
                accuracy = fmean(trial.validation_accuracy or 0 for trial in trials)
                results["swarmlens"].append((span(trials) / len(trials), accuracy))
                save_crops(client, search.name, data, crops)
                for peer, variables in PEERS.items():
                    results[peer].append(run_peer(trials[:peer_trials], crops, variables))
            print(case)
            for name, runs in results.items():
                pairs = zip(runs, results["swarmlens"], strict=True)
                print(
                    f"  {name:18} seconds a training: {', '.join(f'{s:.1f}' for s, _ in runs)}; "
                    f"median ratio {median(theirs[0] / ours[0] for theirs, ours in pairs):.2f}; "
                    f"mean validation accuracy {fmean(a for _, a in runs):.2%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
