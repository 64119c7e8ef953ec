"""Chooses the floats that this machine trains on fastest."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import tensorflow as tf


@cache
def best_precision() -> str:
    if tf.config.get_visible_devices("GPU"):
        return "float32"
    with suppress(FileNotFoundError):  # Only Linux has this file.
        if {"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
            return "bfloat16"
    return "float32"
