"""What the benchmarks share: real data, the command line, and memory readings."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

DATA = Path(os.environ.get("SWARMLENS_DATA", "SWARMLENS_DATA")).absolute()
# The peers get the same detector as swarmlens.
if (_detector := DATA / "face_detection_yunet_2023mar.onnx").exists():
    os.environ.setdefault("SWARMLENS_FACE_DETECTOR", str(_detector))
# Taken before swarmlens is imported and sets its own variables, so that peers run untouched.
PLAIN_ENVIRONMENT = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
HERE = Path(__file__).parent
BUILD = HERE.parent / "build" / "benchmarks"
UV = Path(f"{sys.prefix}-uv/bin/uv")  # `make install` puts it there.
PSO_WINNER = {
    **{"conv_layers": 4, "dense_layers": 4, "batch_size": 8, "epochs": 12},
    **{f"filters_{i}": n for i, n in enumerate((16, 16, 28, 23), 1)},
    **{f"neurons_{i}": n for i, n in enumerate((150, 10, 117, 19), 1)},
}


def real_data(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        sys.exit(f"{path} is missing: set SWARMLENS_DATA as docs/development.md describes")
    return path


def swarmlens(*arguments: object, lines: bool = False) -> Any:
    """Runs a command as a user would, and returns its JSON object, or that of each line."""
    command = [sys.executable, "-m", "swarmlens", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=PLAIN_ENVIRONMENT)
    if done.returncode:
        sys.exit(done.stderr)
    return list(map(json.loads, done.stdout.splitlines())) if lines else json.loads(done.stdout)


def mask_model() -> Path:
    """The mask paper's PSO winner, trained on maskedface once. All serving figures use it."""
    file = BUILD / "masks.onnx"
    if not file.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        settings = [f"--set={key}={value}" for key, value in PSO_WINNER.items()]
        data = real_data("maskedface")
        swarmlens(
            "search",
            data,
            "--faces",
            "--space=conv-dense",
            "--trials=1",
            *settings,
            "--out",
            file,
            "--home",
            BUILD / "home",
        )
    return file


def megabytes(pid: int) -> float:
    """Proportional set size, which counts a page that processes share only once."""
    root = psutil.Process(pid)
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6
