"""The peers of few_photos.py: Frigate's recipe, and a fine-tuned MobileNetV3-large.

It needs `pip install torch timm`, and nothing of swarmlens. Each runs on one core.
"""

import os
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn.functional import affine_grid, cross_entropy, grid_sample

SIDE, BATCH = 224, 16
MEANS, SPREADS = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def read(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    files, labels = sorted(folder.glob("*/*")), sorted(folder.glob("*/"))
    pixels = [Image.open(f).convert("RGB").resize((SIDE, SIDE), Image.BILINEAR) for f in files]
    images = (torch.tensor(np.array(pixels)).permute(0, 3, 1, 2) / 255 - MEANS) / SPREADS
    return images, torch.tensor([labels.index(file.parent) for file in files])


def answers(network: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return torch.cat([network.eval()(some) for some in inputs.split(BATCH)])


def frigate(images: torch.Tensor, classes: torch.Tensor) -> torch.nn.Module:
    """It gets the full-width MobileNetV2 and all the photos, where Frigate has less of both."""
    body = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True, num_classes=0)
    features, count = answers(body, images), int(classes.max()) + 1
    layers = torch.nn.Linear(1280, 128), torch.nn.ReLU(), torch.nn.Dropout(0.3)
    head = torch.nn.Sequential(*layers, torch.nn.Linear(128, count))
    optimiser = torch.optim.Adam(head.parameters(), 1e-3)
    for _ in range(50):
        for some in torch.randperm(len(classes)).split(BATCH):
            optimiser.zero_grad()
            cross_entropy(head(features[some]), classes[some]).backward()
            optimiser.step()
    return torch.nn.Sequential(body, head)


def fine_tuned(images: torch.Tensor, classes: torch.Tensor, epochs: int = 12) -> torch.nn.Module:
    count = int(classes.max()) + 1
    network = timm.create_model("mobilenetv3_large_100.ra_in1k", True, num_classes=count)
    torch.nn.init.zeros_(network.classifier.weight)
    network = network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    steps = len(classes) // BATCH
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, epochs * steps, pct_start=0.2)
    for _ in range(epochs):
        for some in torch.randperm(len(classes)).split(BATCH)[:steps]:
            optimiser.zero_grad()
            logits = network(cropped(images[some]).contiguous(memory_format=torch.channels_last))
            cross_entropy(logits, classes[some], label_smoothing=0.1).backward()
            optimiser.step()
            cycle.step()
    return network


def cropped(images: torch.Tensor) -> torch.Tensor:
    sides = torch.empty(len(images), 1, 1).uniform_(0.75, 1)
    shifts = (1 - sides) * torch.empty(len(images), 2, 1).uniform_(-1, 1)
    grid = affine_grid(torch.cat([sides * torch.eye(2), shifts], 2), list(images.shape), False)
    return grid_sample(images, grid, align_corners=False)


def main() -> None:
    torch.set_num_threads(1)
    for peer in (frigate, fine_tuned):
        accuracies = []
        for photos in sorted(Path(os.environ["SWARMLENS_DATA"], "photos").glob("*/")):
            torch.manual_seed(0)
            began = time.process_time()
            network = peer(*read(photos / "given"))
            seconds, (images, classes) = time.process_time() - began, read(photos / "unseen")
            accuracies.append(float((answers(network, images).argmax(1) == classes).float().mean()))
            print(f"{peer.__name__}, {photos.name}: {accuracies[-1]:.1%} in {seconds:.0f} s")
        print(f"{peer.__name__}, mean: {fmean(accuracies):.1%}", flush=True)


if __name__ == "__main__":
    main()
