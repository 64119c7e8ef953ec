"""The default search, in a fifth of the time, beside KerasTuner and Optuna on the same split.

It needs `pip install keras-tuner tensorboard`. The peers get decoded crops, and their clocks start
after importing TensorFlow. Ours covers the whole command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, HERE, PLAIN_ENVIRONMENT, real_data

# isort: split
import numpy as np
from matplotlib.figure import Figure

from crops import crops_of
from default_search import summary, timed_search

# The peers' seconds, input size and most epochs, and whether faces are cropped.
CASES = {"maskedface": (300, 48, 18, True), "cifar10": (450, 32, 9, False)}


def run_peer(*arguments: object) -> dict:
    command = [sys.executable, HERE / "stock_tuners.py", *map(str, arguments)]
    variables = PLAIN_ENVIRONMENT | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def measure(name: str, seed: int) -> dict[str, list[tuple[float, float]]]:
    """Seconds and validation accuracies, for each contender."""
    (seconds, size, epochs, faces), data = CASES[name], real_data(name)
    options = ("--space=compact", f"--time={seconds // 5}s", "--seed", seed)
    ours = timed_search(data, *options, *["--faces"] * faces)
    print(f"{name}, swarmlens: {summary(ours)}", flush=True)
    ended = sorted((t["wall"], t.get("validation_accuracy") or 0) for t in ours["each_trial"])
    moments, accuracies = np.transpose(ended)
    best_so_far = zip(moments, np.maximum.accumulate(accuracies), strict=True)
    curves = {"swarmlens": [*best_so_far, (ours["wall"], ours["validation_accuracy"])]}
    with tempfile.TemporaryDirectory() as scratch:
        crops = Path(scratch, "crops.npz")
        np.savez(crops, **crops_of(data, ours["images"], size, faces=faces))
        for tuner in ("KerasTuner", "Optuna"):
            result = run_peer(tuner, crops, seconds, epochs)
            curves[tuner] = curve = result["curve"]
            found = next(moment for moment, accuracy in curve if accuracy == curve[-1][1])
            print(
                f"{name}, {tuner}: {curve[-1][0]:.0f} s, validation {curve[-1][1]:.2%} "
                f"from {found:.0f} s, test {result['test']:.2%}",
                flush=True,
            )
    return curves


def plot(name: str, curves: dict[str, list[tuple[float, float]]]) -> Path:
    figure = Figure((4.6, 3), layout="constrained")
    axes = figure.subplots()
    for contender, curve in curves.items():
        seconds, accuracies = np.transpose(curve)
        axes.step(seconds, 100 * accuracies, "o-", markevery=[-1], where="post", label=contender)
    axes.set(title=name, xlabel="seconds", ylabel="validation accuracy, %", xlim=(0, None))
    axes.legend(loc="lower right")
    BUILD.mkdir(parents=True, exist_ok=True)
    figure.savefig(file := BUILD / f"tuners-{name}.png", dpi=110)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar=" ".join(CASES))
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()
    for name in arguments.cases:
        print(f"wrote {plot(name, measure(name, arguments.seed))}")


if __name__ == "__main__":
    main()
