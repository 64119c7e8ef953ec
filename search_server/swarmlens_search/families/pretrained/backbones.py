"""The pretrained networks, which are fetched from Hugging Face by name and checked by hash."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarmlens.errors import NotReadyError

_FILE = "model.safetensors"


@dataclass(frozen=True)
class Backbone:
    repository: str
    revision: str
    sha256: str
    # These two have an entry for each stage of blocks. The last activation is also the stem's.
    strides: tuple[int, ...]
    activations: tuple[str, ...]
    # This is about what an image of 224 × 224 pixels takes.
    multiply_adds: int

    @property
    def terms(self) -> str:
        return (
            f"{self.repository} is under Apache-2.0. It was trained on ImageNet, whose terms "
            "allow only non-commercial use, and its publisher says to assume that they apply."
        )


BACKBONES = {
    "mobilenetv3-small": Backbone(
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        (2, 2, 2, 1, 2, 1),
        ("Relu",) * 2 + ("HardSwish",) * 4,
        60_000_000,
    ),
    "mobilenetv3-large": Backbone(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        (1, 2, 2, 2, 1, 2, 1),
        ("Relu",) * 3 + ("HardSwish",) * 4,
        220_000_000,
    ),
    "efficientnet-b0": Backbone(
        "timm/efficientnet_b0.ra_in1k",
        "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
        (1, 2, 2, 2, 1, 2, 1),
        ("Swish",) * 7,
        390_000_000,
    ),
}


@cache
def weights_of(backbone: Backbone) -> dict[str, NDArray[np.float32]]:
    """A file of a fixed revision is taken from Hugging Face's cache without any request."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load

    try:
        file = Path(hf_hub_download(backbone.repository, _FILE, revision=backbone.revision))
    except Exception as error:  # Its HTTP library's errors share no base class with its own.
        raise NotReadyError(
            f"{backbone.repository} could not be fetched ({type(error).__name__}): connect this "
            "machine once, or copy Hugging Face's cache to it, or use --space compact"
        ) from error
    if hashlib.sha256(data := file.read_bytes()).hexdigest() != backbone.sha256:
        raise NotReadyError(f"{file.resolve()} is damaged: delete it, and it is fetched again")
    return load(data)
