"""The pretrained networks, each with its source, its preprocessing and its terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_IMAGENET_TERMS = (
    "trained on ImageNet, whose terms allow only non-commercial use, and the publisher says to "
    "assume that they apply"
)
# An input is never enlarged in the cache of decoded images, but in the graph.
_INPUT_SIDES = (32, 48, 64, 96, 128, 160, 224, 320)


@dataclass(frozen=True)
class Backbone:
    repository: str
    revision: str
    sha256: str
    parameters: int
    # These two are about what an image of 224 × 224 pixels takes. The milliseconds are those of
    # one core of an AMD EPYC with AVX-512, and only say what is worth timing.
    multiply_adds: int
    milliseconds: float
    # A convolutional network has an entry in these for each stage of blocks. The last
    # activation is also the stem's.
    strides: tuple[int, ...] = ()
    activations: tuple[str, ...] = ()
    # A transformer has the side of its patches.
    patch: int = 0
    # The inputs of these layers have outliers, which 8 bits cannot hold.
    exact_layers: tuple[str, ...] = ()
    means: tuple[float, ...] = (0.485, 0.456, 0.406)
    spreads: tuple[float, ...] = (0.229, 0.224, 0.225)
    saw_imagenet_labels: bool = True


BACKBONES = {
    "mobilenetv3-small": Backbone(
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        920_952,
        60_000_000,
        1.2,
        (2, 2, 2, 1, 2, 1),
        ("Relu",) * 2 + ("HardSwish",) * 4,
    ),
    "mobilenetv3-large": Backbone(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        2_959_752,
        220_000_000,
        3.6,
        (1, 2, 2, 2, 1, 2, 1),
        ("Relu",) * 3 + ("HardSwish",) * 4,
    ),
    "efficientnet-b0": Backbone(
        "timm/efficientnet_b0.ra_in1k",
        "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
        3_986_540,
        390_000_000,
        6.4,
        (1, 2, 2, 2, 1, 2, 1),
        ("Swish",) * 7,
    ),
    "vit-tiny": Backbone(
        "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106",
        "fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed",
        5_524_224,
        1_250_000_000,
        7.5,
        patch=16,
        exact_layers=("blocks.7.mlp.fc2",),
        means=(0.5,) * 3,
        spreads=(0.5,) * 3,
    ),
    "dinov2-small": Backbone(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        21_619_200,
        6_100_000_000,
        28,
        patch=14,
        saw_imagenet_labels=False,
    ),
}


class Network(NamedTuple):
    """A backbone that is given pictures of this side. It is written `vit-tiny@160`."""

    name: str
    side: int

    def __str__(self) -> str:
        return f"{self.name}@{self.side}"

    @classmethod
    def parse(cls, text: str) -> "Network":
        name, _, side = text.strip().lower().partition("@")
        if name not in BACKBONES or not (side.isdecimal() and 32 <= int(side) <= 512):
            raise ValueError(
                f"write a network as NAME@SIDE, with a side of 32 to 512 and one of "
                f"{', '.join(BACKBONES)}"
            )
        step = BACKBONES[name].patch or 1
        return cls(name, int(side) // step * step)

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.name]

    @property
    def multiply_adds(self) -> int:
        return round(self.backbone.multiply_adds * (self.side / 224) ** 2)

    @property
    def milliseconds(self) -> float:
        return self.backbone.milliseconds * (self.side / 224) ** 2


def terms_of(networks: Iterable[Network]) -> str:
    backbones = dict.fromkeys(network.backbone for network in networks)
    sentences = []
    for saw_imagenet in (True, False):
        if names := [
            one.repository for one in backbones if one.saw_imagenet_labels == saw_imagenet
        ]:
            verb, past = ("is", "was") if len(names) == 1 else ("are", "were")
            more = f", but {past} {_IMAGENET_TERMS}" * saw_imagenet
            sentences.append(f"{' and '.join(names)} {verb} under Apache-2.0{more}.")
    return " ".join(sentences)


def input_side(largest_input: tuple[int, int], most: int) -> int:
    """It moves in large steps, so that a few more photos do not outdate the cached features."""
    own = (largest_input[0] * largest_input[1]) ** 0.5
    return min(most, next((side for side in _INPUT_SIDES if side >= 0.9 * own), most))
