"""What the benchmarks share: real data, the command line, and memory readings."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

# Taken before swarmlens is imported and sets its own variables, so that peers run untouched.
PLAIN_ENVIRONMENT = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
HERE = Path(__file__).parent


def real_data(name: str) -> Path:
    path = Path(os.environ.get("SWARMLENS_DATA", "SWARMLENS_DATA")) / name
    if not path.exists():
        sys.exit(f"{path} is missing: set SWARMLENS_DATA as docs/development.md describes")
    return path


def swarmlens(*arguments: object) -> Any:
    """Runs a command as a user would, and returns its one JSON object."""
    command = [sys.executable, "-m", "swarmlens", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=PLAIN_ENVIRONMENT)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def megabytes(pid: int, *, with_children: bool = True) -> float:
    """Proportional set size, which counts a page that processes share only once."""
    root = psutil.Process(pid)
    total = 0
    for process in [root, *(root.children(recursive=True) if with_children else ())]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6
