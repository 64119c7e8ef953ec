"""Runs the Triton server in the nvidia-pytriton wheel, which has only the Python backend."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from harness import BUILD, HERE, PLAIN_ENVIRONMENT, UV

_PACKAGES = ("nvidia-pytriton==0.7.0", "onnxruntime")
_PYTHON = "3.12"  # The wheel has no backend for a later one.
_PROBABILITIES = '{name: "probabilities" data_type: TYPE_FP32 dims: [%s3]}'
_BOX = '{name: "box" data_type: TYPE_FP32 dims: [-1, 4]}'
_CROPS = 'input {name: "image" data_type: TYPE_UINT8 dims: [100, 100, 3]} max_batch_size: 16'
_MODELS = {
    "frames": 'input {name: "encoded" data_type: TYPE_UINT8 dims: [-1]} '
    f"output [{_PROBABILITIES % '-1, '}, {_BOX}]",
    "crops": f"{_CROPS} output {_PROBABILITIES % ''}",
    "batched_crops": f"{_CROPS} output {_PROBABILITIES % ''} dynamic_batching {{}}",
}


def _environment() -> Path:
    """Triton needs an older Python and numpy, and so an environment of its own."""
    environment = Path(os.environ.get("TRITON_ENVIRONMENT", BUILD / "triton"))
    if not environment.exists():
        subprocess.run([UV, "venv", "--quiet", "--python", _PYTHON, environment], check=True)
        install = (UV, "pip", "install", "--quiet", "--python", environment)
        subprocess.run([*install, *_PACKAGES], check=True)
        # Our own OpenCV: that numpy would bring 4.11, whose YuNet is much slower.
        opencv = f"opencv-python-headless=={version('opencv-python-headless')}"
        subprocess.run([*install, "--no-deps", opencv], check=True)
    return environment


@contextmanager
def triton(model: Path, instances: int, names: Sequence[str] = tuple(_MODELS)) -> Iterator[str]:
    """The address of a Triton with these of the models `frames`, `crops` and `batched_crops`."""
    environment = _environment()
    packages = environment / f"lib/python{_PYTHON}/site-packages"
    python_home = (environment / "bin/python").resolve().parents[1]
    server = packages / "pytriton/tritonserver"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        backend = shutil.copytree(server / "backends/python", Path(scratch, "backends/python"))
        stubs = server / "python_backend_stubs" / _PYTHON
        Path(shutil.copy(stubs / "triton_python_backend_stub", backend)).chmod(0o755)
        for name in names:
            folder = Path(scratch, "models", name)
            (folder / "1").mkdir(parents=True)
            shutil.copy(HERE / "triton_model.py", folder / "1/model.py")
            shutil.copy(HERE / "opencv_pipeline.py", folder / "1")
            group = f"instance_group {{count: {instances} kind: KIND_CPU}}"
            (folder / "config.pbtxt").write_text(f'backend: "python" {_MODELS[name]} {group}')
        libraries = (
            python_home / "lib",
            packages / "nvidia_pytriton.libs",
            server / "lib",
        )
        variables = {
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
            "PYTHONHOME": str(python_home),
            # The stub takes its packages from the first Python on the path.
            "PATH": f"{environment / 'bin'}{os.pathsep}{os.defpath}",
            "MODEL": str(model),
        }
        command = [
            *(server / "bin/tritonserver", f"--model-repository={scratch}/models"),
            *(f"--backend-directory={scratch}/backends", "--exit-timeout-secs=1"),
            *("--grpc-address=127.0.0.1", f"--grpc-port={port}"),
            *(f"--allow-{other}=false" for other in ("http", "metrics", "sagemaker", "vertex-ai")),
        ]
        log = Path(scratch, "log")
        with (
            log.open("wb") as file,
            subprocess.Popen(
                command, env=PLAIN_ENVIRONMENT | variables, stdout=file, stderr=file
            ) as process,
        ):
            try:
                while not _is_ready(f"127.0.0.1:{port}"):
                    if process.poll() is not None:
                        sys.exit(log.read_text())
                    time.sleep(0.5)
                yield f"127.0.0.1:{port}"
            finally:
                process.terminate()


def _is_ready(address: str) -> bool:
    with (
        tritonclient.grpc.InferenceServerClient(address) as client,
        suppress(InferenceServerException),
    ):
        return bool(client.is_server_ready())
    return False
