"""Turns a missing optional dependency into one line that says how to install it."""

import json
import os
import shlex
import sys
from importlib.util import find_spec

from swarmlens.errors import NotReadyError

_MODULES = {
    "camera": ("cv2",),
    "pi": ("gpiozero",),
    "serve": ("cv2", "onnxruntime", "grpc_health", "cryptography", *["uvloop"] * (os.name != "nt")),
    "search": (
        "cv2",
        "onnxruntime",
        "tensorflow",
        "tf2onnx",
        "optuna",
        "huggingface_hub",
        "safetensors",
    ),
    "benchmarks": ("hpo_benchmarks", "cocoex"),
    "mealpy": ("mealpy",),
    "optuna-gp": ("torch",),
    "cluster": ("distributed", "psycopg"),
}
# The other extras bring onnxruntime, which has no build for a later Python.
_CLIENT_EXTRAS = ("camera", "pi")
_LAST_PYTHON_OF_SERVERS = (3, 14)


def require_extra(extra: str, purpose: str) -> None:
    if not all(find_spec(module) for module in _MODULES[extra]):
        advice = _how_to_install(extra)
        if extra not in _CLIENT_EXTRAS and sys.version_info[:2] > _LAST_PYTHON_OF_SERVERS:
            python = ".".join(map(str, _LAST_PYTHON_OF_SERVERS))
            advice += f" under Python {python}, as onnxruntime has no build for this Python"
        raise NotReadyError(f"{purpose} needs the [{extra}] extra: {advice}")


def _how_to_install(extra: str) -> str:
    """Someone who installed a wheel or a git URL has no clone. The installer noted which it was."""
    from importlib.metadata import distributions

    for installed in distributions(name="swarmlens"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        url = origin.get("url")
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        if url and "dir_info" not in origin:
            return f"run pip install {shlex.quote(f'swarmlens[{extra}] @ {url}')}"
    return f"in a clone of swarmlens, run pip install '.[{extra}]'"
