"""timm's pretrained MobileNetV3-small in plain PyTorch, since timm itself needs torchvision."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

REPOSITORY = "timm/mobilenetv3_small_100.lamb_in1k"
BLOCKS_IN_STAGES = (1, 2, 3, 2, 3)
STRIDES = (2, 2, 2, 1, 2)
FIRST_HARD_SWISH_STAGE = 2
MEANS, SPREADS = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)

Weights = dict[str, torch.Tensor]


def convolution(weights: Weights, name: str, stride: int = 1) -> nn.Conv2d:
    kernel = weights[f"{name}.weight"]
    filters, inputs, side, _ = kernel.shape
    groups = filters if inputs == 1 else 1
    has_bias = f"{name}.bias" in weights
    layer = nn.Conv2d(inputs * groups, filters, side, stride, side // 2, 1, groups, has_bias)
    return loaded(layer, weights, name)


def norm(weights: Weights, name: str) -> nn.BatchNorm2d:
    return loaded(nn.BatchNorm2d(len(weights[f"{name}.weight"])), weights, name)


def loaded(layer: nn.Module, weights: Weights, name: str) -> nn.Module:
    layer.load_state_dict({key: weights[f"{name}.{key}"] for key in layer.state_dict()})
    return layer


class Excitation(nn.Sequential):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps * super().forward(maps.mean((2, 3), keepdim=True))


class Residual(nn.Sequential):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps + super().forward(maps)


def block(weights: Weights, stage: int, number: int) -> nn.Module:
    name = f"blocks.{stage}.{number}"
    activation = nn.Hardswish if stage >= FIRST_HARD_SWISH_STAGE else nn.ReLU
    kinds = ("conv_pw", "conv_dw", "conv_pwl") if stage else ("conv_dw", "conv_pw")
    layers: list[nn.Module] = []
    for place, kind in enumerate(kinds, 1):
        stride = STRIDES[stage] if (kind, number) == ("conv_dw", 0) else 1
        layers += [convolution(weights, f"{name}.{kind}", stride)]
        layers += [norm(weights, f"{name}.bn{place}")] + [activation()] * (place < len(kinds))
        if kind == "conv_dw" and f"{name}.se.conv_reduce.weight" in weights:
            squeeze, expand = (
                convolution(weights, f"{name}.se.conv_{n}") for n in ("reduce", "expand")
            )
            layers.append(Excitation(squeeze, nn.ReLU(), expand, nn.Hardsigmoid()))
    return (Residual if number else nn.Sequential)(*layers)


class MobileNet(nn.Module):
    """Takes uint8 RGB images, as a swarmlens model does, and gives logits."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
        self.layers = nn.Sequential(
            *(convolution(weights, "conv_stem", 2), norm(weights, "bn1"), nn.Hardswish()),
            *(
                block(weights, s, n)
                for s, count in enumerate(BLOCKS_IN_STAGES)
                for n in range(count)
            ),
            *(convolution(weights, "blocks.5.0.conv"), norm(weights, "blocks.5.0.bn1")),
            *(nn.Hardswish(), nn.AdaptiveAvgPool2d(1), convolution(weights, "conv_head")),
            *(nn.Hardswish(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(1024, classes)),
        ).to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        scaled = (images.float() - torch.tensor(MEANS)) / torch.tensor(SPREADS)
        return self.layers(scaled.permute(0, 3, 1, 2))
