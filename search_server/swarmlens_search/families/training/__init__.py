"""What the Keras families share. Importing it sets the process and TensorFlow up for training."""

import ctypes
import os
import platform
import sys
from pathlib import Path

from swarmlens_core.imports import without_collecting  # Its package sets numpy up first.
from swarmlens_core.native_output import native_output_to

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # workers share a GPU's memory
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if platform.machine().lower() in ("x86_64", "amd64"):
    # TensorFlow leaves oneDNN off on CPUs without AVX-512, where it is also several times faster.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

if platform.libc_ver()[0] == "glibc":
    # By default each large tensor is mapped afresh, and every step pays for its page faults.
    _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
    for _option, _value in ((_M_TRIM_THRESHOLD, 2**30), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(_option, _value)


def _import_tensorflow() -> None:
    """Imports it without its notices, which no log level silences, and Keras's slow extras."""
    unwanted = {"matplotlib", "pandas", "sklearn"} - set(sys.modules)
    sys.modules.update(dict.fromkeys(unwanted))  # type: ignore[arg-type]
    try:
        with (
            Path(os.devnull).open("wb") as nowhere,
            native_output_to(nowhere),
            without_collecting(),
        ):
            import keras  # noqa: F401
    finally:
        for module in unwanted:
            del sys.modules[module]


def use_threads(count: int) -> None:
    """It must be called before TensorFlow's first operation."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(count)


def use_gpu(worker_number: int) -> None:
    """Workers take the GPUs in turn, if TensorFlow sees any."""
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        tf.config.set_visible_devices(gpus[worker_number % len(gpus)], "GPU")
        # With TensorFloat-32, the export would differ from the trained network.
        tf.config.experimental.enable_tensor_float_32_execution(False)


_import_tensorflow()
use_threads(1)
