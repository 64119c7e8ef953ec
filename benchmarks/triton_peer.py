"""Runs the Triton server in the nvidia-pytriton wheel, which has only the Python backend."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from harness import BUILD, HERE, PLAIN_ENVIRONMENT

_PACKAGES = ("nvidia-pytriton==0.7.0", "onnxruntime")
_PROBABILITIES = '{name: "probabilities" data_type: TYPE_FP32 dims: [%s3]}'
_BOX = '{name: "box" data_type: TYPE_FP32 dims: [-1, 4]}'
_CROPS = 'input {name: "image" data_type: TYPE_UINT8 dims: [100, 100, 3]} max_batch_size: 16'
_MODELS = {
    "frames": 'input {name: "encoded" data_type: TYPE_UINT8 dims: [-1]} '
    f"output [{_PROBABILITIES % '-1, '}, {_BOX}]",
    "crops": f"{_CROPS} output {_PROBABILITIES % ''}",
    "batched_crops": f"{_CROPS} output {_PROBABILITIES % ''} dynamic_batching {{}}",
}


def _site_packages() -> Path:
    """Triton needs an older numpy, and so an environment of its own."""
    environment = Path(os.environ.get("TRITON_ENVIRONMENT", BUILD / "triton"))
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *_PACKAGES], check=True)
        # Our own OpenCV: pip would pick 4.11 for that numpy, whose YuNet is much slower.
        opencv = f"opencv-python-headless=={version('opencv-python-headless')}"
        subprocess.run(
            [environment / "bin/pip", "install", "--quiet", "--no-deps", opencv], check=True
        )
    return next(environment.glob("lib/python*/site-packages"))


@contextmanager
def triton(model: Path, instances: int, names: Sequence[str] = tuple(_MODELS)) -> Iterator[str]:
    """The address of a Triton with these of the models `frames`, `crops` and `batched_crops`."""
    packages = _site_packages()
    server = packages / "pytriton/tritonserver"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        backend = shutil.copytree(server / "backends/python", Path(scratch, "backends/python"))
        stubs = server / "python_backend_stubs" / sysconfig.get_python_version()
        Path(shutil.copy(stubs / "triton_python_backend_stub", backend)).chmod(0o755)
        for name in names:
            folder = Path(scratch, "models", name)
            (folder / "1").mkdir(parents=True)
            shutil.copy(HERE / "triton_model.py", folder / "1/model.py")
            shutil.copy(HERE / "opencv_pipeline.py", folder / "1")
            group = f"instance_group {{count: {instances} kind: KIND_CPU}}"
            (folder / "config.pbtxt").write_text(f'backend: "python" {_MODELS[name]} {group}')
        libraries = (
            Path(sys.base_prefix, "lib"),
            packages / "nvidia_pytriton.libs",
            server / "lib",
        )
        variables = {
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
            "PYTHONHOME": sys.base_prefix,
            # The stub takes its packages from the first Python on the path.
            "PATH": f"{packages.parents[2] / 'bin'}{os.pathsep}{os.defpath}",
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
