"""Reads a backbone's weights, checks them, and brings them into one form."""

from collections import Counter
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_search.families.backbones.catalogue import Backbone, Network
from swarmlens_search.families.backbones.fetching import fetch

# Each layer has `NAME.weight` and `NAME.bias`, with timm's names and PyTorch's order of axes.
NamedWeights = dict[str, NDArray[np.float32]]

# A transformer adds these to its tokens. The first row is the class token.
POSITIONS = "positions"

_NORM_EPSILON = 1e-5
_DINO_LAYERS = {
    "norm1": "norm1",
    "norm2": "norm2",
    "mlp.fc1": "mlp.fc1",
    "mlp.fc2": "mlp.fc2",
    "attn.proj": "attention.output.dense",
}


def published(backbone: Backbone) -> NamedWeights:
    from safetensors.numpy import load

    return load(fetch(backbone).read_bytes())


def weights_of(network: Network) -> NamedWeights:
    """They lack the publisher's classifier, and must not be changed."""
    weights = dict(_in_one_form(network.backbone))
    if patch := network.backbone.patch:
        (token,), patches = np.split(weights[POSITIONS], [1])
        old, new = round(len(patches) ** 0.5), (network.side // patch,) * 2
        planes = np.ascontiguousarray(patches.T).reshape(-1, old, old)
        resized = [cv2.resize(one, new, interpolation=cv2.INTER_CUBIC).ravel() for one in planes]
        weights[POSITIONS] = np.vstack([token, np.transpose(resized)])
    return weights


@cache
def _in_one_form(backbone: Backbone) -> NamedWeights:
    weights = published(backbone)
    if not backbone.patch:
        return _with_norms_folded(weights)
    weights = weights if "cls_token" in weights else _with_timms_names(weights)
    weights[POSITIONS] = weights.pop("pos_embed")[0].copy()
    weights[POSITIONS][0] += weights.pop("cls_token")[0, 0]
    return {name: array for name, array in weights.items() if not name.startswith("head.")}


def _with_norms_folded(weights: NamedWeights) -> NamedWeights:
    """timm numbers a block's batch norms in the order in which its convolutions run."""
    folded, counts = {name: a for name, a in weights.items() if ".se." in name}, Counter[str]()
    for block in dict.fromkeys(name.partition("bn1.")[0] for name in weights if "bn1." in name):
        is_widened = f"{block}conv_pwl.weight" in weights
        order = ("_pw", "_dw", "_pwl") if is_widened else ("", "_stem", "_head", "_dw", "_pw")
        for layer in (f"{block}conv{end}" for end in order):
            counts[block] += f"{layer}.weight" in weights
            norm = f"{block}bn{counts[block]}"
            if f"{layer}.weight" in weights and f"{norm}.weight" in weights:
                spread = np.sqrt(weights[f"{norm}.running_var"] + np.float32(_NORM_EPSILON))
                scale = np.asarray(weights[f"{norm}.weight"] / spread, np.float32)
                folded[f"{layer}.weight"] = weights[f"{layer}.weight"] * scale[:, None, None, None]
                shift = weights[f"{norm}.running_mean"] * scale
                folded[f"{layer}.bias"] = weights[f"{norm}.bias"] - shift
    return folded


def _with_timms_names(dino: NamedWeights) -> NamedWeights:
    """DINOv2 also scales each branch's output, which is folded into the branch's last layer."""
    weights = {
        "cls_token": dino["embeddings.cls_token"],
        "pos_embed": dino["embeddings.position_embeddings"],
    }
    blocks = sorted({int(name.split(".")[2]) for name in dino if name.startswith("encoder.")})
    for part in ("weight", "bias"):
        weights[f"patch_embed.proj.{part}"] = dino[f"embeddings.patch_embeddings.projection.{part}"]
        weights[f"norm.{part}"] = dino[f"layernorm.{part}"]
        for old, new in ((f"encoder.layer.{block}", f"blocks.{block}") for block in blocks):
            for ours, theirs in _DINO_LAYERS.items():
                weights[f"{new}.{ours}.{part}"] = dino[f"{old}.{theirs}.{part}"]
            weights[f"{new}.attn.qkv.{part}"] = np.concatenate(
                [dino[f"{old}.attention.attention.{n}.{part}"] for n in ("query", "key", "value")]
            )
            for number, name in enumerate((f"{new}.attn.proj.{part}", f"{new}.mlp.fc2.{part}"), 1):
                weights[name] = (weights[name].T * dino[f"{old}.layer_scale{number}.lambda1"]).T
    return weights
