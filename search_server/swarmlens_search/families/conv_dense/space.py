"""The mask paper's space: pooled 3×3 convolutions, then dense layers, trained by Adam."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from pydantic import Field

from swarmlens_search.families.bounds import (
    BatchSizes,
    Bounds,
    Epochs,
    Filters,
    Layers,
    Neurons,
    pick,
)
from swarmlens_search.families.space import LANES, Candidate, Space
from swarmlens_search.methods.method import Axis

KERNEL = 3
POOL = 3

_FILTER_GENES = tuple(f"filters_{layer}" for layer in range(1, 6))
_NEURON_GENES = tuple(f"neurons_{layer}" for layer in range(1, 6))

# What else takes time, in multiply-adds; fitted to profiles of the training step.
_WORK_PER_ACTIVATION = 18
_WORK_PER_WEIGHT_UPDATE = 30
_WORK_PER_LAYER_CALL = 3e6


@dataclass(frozen=True)
class ConvDense(Candidate):
    filters: tuple[int, ...]
    neurons: tuple[int, ...]

    def hyperparameters(self) -> dict[str, float]:
        return {
            "conv_layers": len(self.filters),
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "dense_layers": len(self.neurons),
            **dict(zip(_FILTER_GENES, self.filters, strict=False)),
            **dict(zip(_NEURON_GENES, self.neurons, strict=False)),
        }

    def describe(self) -> str:
        filters, neurons = ("-".join(map(str, sizes)) for sizes in (self.filters, self.neurons))
        return (
            f"filters {filters}, neurons {neurons}, batch {self.batch_size}, {self.epochs} epochs"
        )

    def layers(self) -> list[str]:
        pooled = (f"3×3 convolution of {n} filters, ReLU, 3×3 max pool" for n in self.filters)
        return [*pooled, *(f"dense layer of {n} neurons, ReLU" for n in self.neurons)]

    def multiply_adds(self) -> int:
        side, channels, total = self.image_size, 3, 0
        for filters in self.filters:
            total += side * side * KERNEL**2 * channels * filters
            side, channels = ceil(side / POOL), filters
        return total + sum(a * b for a, b in pairwise([side * side * channels, *self.neurons]))

    def work_per_image(self) -> float:
        side, channels, work, weights = self.image_size, 3, 0.0, 0
        for layer, filters in enumerate(self.filters):
            activations = side * side * ceil(filters / LANES) * LANES
            passes = 3 if layer else 2  # the image itself needs no gradient
            work += activations * (passes * KERNEL**2 * channels + _WORK_PER_ACTIVATION)
            side, channels = ceil(side / POOL), filters
        inputs = side * side * channels
        for neurons in self.neurons:
            weights += inputs * neurons
            inputs = neurons
        calls = 2 * len(self.filters) + len(self.neurons)
        per_step = weights * _WORK_PER_WEIGHT_UPDATE + calls * _WORK_PER_LAYER_CALL
        return work + 3 * weights + per_step / self.batch_size


class ConvDenseSpace(Space):
    class Settings(Space.Settings):
        image_size: int = Field(100, ge=8, le=512)
        conv_layers: Layers = Bounds(1, 5)
        epochs: Epochs = Bounds(5, 50)
        batch_size: BatchSizes = Bounds(8, 128)
        dense_layers: Layers = Bounds(1, 5)
        filters_1: Filters = Bounds(8, 16)
        filters_2: Filters = Bounds(8, 16)
        filters_3: Filters = Bounds(16, 32)
        filters_4: Filters = Bounds(16, 32)
        filters_5: Filters = Bounds(32, 64)
        neurons_1: Neurons = Bounds(10, 150)
        neurons_2: Neurons = Bounds(10, 150)
        neurons_3: Neurons = Bounds(10, 150)
        neurons_4: Neurons = Bounds(10, 150)
        neurons_5: Neurons = Bounds(10, 150)
        learning_rate: float = Field(0.001, gt=0)

    candidate_type = ConvDense
    genes = ("conv_layers", "epochs", "batch_size", "dense_layers", *_FILTER_GENES, *_NEURON_GENES)

    def axes(self) -> tuple[Axis, ...]:
        levels = {name: getattr(self.settings, name).values() for name in self.genes}
        levels["batch_size"] = self.settings.batch_size.doublings()
        return tuple(Axis(len(values)) for values in levels.values())

    def decode(self, point: Sequence[float]) -> ConvDense:
        genes = dict(zip(self.genes, point, strict=True))
        value = {name: getattr(self.settings, name).integer(gene) for name, gene in genes.items()}
        return ConvDense(
            image_size=self.settings.image_size,
            epochs=value["epochs"],
            batch_size=pick(self.settings.batch_size.doublings(), genes["batch_size"]),
            filters=tuple(value[name] for name in _FILTER_GENES[: value["conv_layers"]]),
            neurons=tuple(value[name] for name in _NEURON_GENES[: value["dense_layers"]]),
            learning_rate=self.settings.learning_rate,
        )

    def smallest_candidates(self) -> list[Candidate]:
        # More convolutions leave less for the dense layers, so any number may be the smallest.
        rest = [0.0] * (len(self.genes) - 1)
        return list(dict.fromkeys(self.decode([gene / 4, *rest]) for gene in (2, 1, 0, 3, 4)))
