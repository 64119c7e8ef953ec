"""The space of backbones, input sizes, kinds of feature and penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from swarmlens_search.families.bounds import Bounds, Interval, between, pick, within
from swarmlens_search.families.pretrained.backbones import BACKBONES
from swarmlens_search.families.pretrained.graph import KINDS
from swarmlens_search.families.space import Candidate, Shape, Space
from swarmlens_search.methods.method import Axis

_SIZES = (96, 160, 224, 320)
# A kind is left out while its gene is under this, so that a search can drop it altogether.
_LEAST_GENE = 0.3


@dataclass(frozen=True)
class Pretrained(Candidate):
    backbone: str
    # Each of `KINDS` has a weight. They add up to 1.
    weights: tuple[float, ...]
    ridge: float

    @property
    def kinds(self) -> dict[str, float]:
        return {kind: weight for kind, weight in zip(KINDS, self.weights, strict=True) if weight}

    @property
    def terms(self) -> str:
        return BACKBONES[self.backbone].terms

    def hyperparameters(self) -> dict[str, float]:
        own = {"backbone": list(BACKBONES).index(self.backbone), "ridge": self.ridge}
        return own | {"image_size": self.image_size, "epochs": self.epochs} | self.kinds

    def describe(self) -> str:
        kinds = ", ".join(f"{kind} {weight:.2f}" for kind, weight in self.kinds.items())
        return f"{self.backbone} at {self.image_size} px, ridge {self.ridge:.2g}, {kinds}"

    def layers(self) -> list[str]:
        return [f"{BACKBONES[self.backbone].repository}, frozen", *self.kinds]

    def multiply_adds(self) -> int:
        return round(BACKBONES[self.backbone].multiply_adds * (self.image_size / 224) ** 2)

    def work_per_image(self) -> float:
        """Features are computed once for all trials, so every candidate costs about the same."""
        return 1e7


class PretrainedSpace(Space):
    class Settings(Space.Settings):
        backbone: Literal["any", "mobilenetv3-small", "mobilenetv3-large", "efficientnet-b0"] = (
            "any"
        )
        image_size: Annotated[Bounds, within(8, 512)] = Bounds(160, 224)
        ridge: Annotated[Interval, between(1e-5, 1000)] = Interval(0.003, 3)

    candidate_type = Pretrained
    genes = ("backbone", "image_size", "ridge", *KINDS)

    def sizes(self) -> list[int]:
        low, high = self.settings.image_size
        return sorted({low, high, *(size for size in _SIZES if low < size < high)})

    def shapes(self) -> list[Shape]:
        return [(size, size) for size in self.sizes()]

    def axes(self) -> tuple[Axis, ...]:
        backbones = len(BACKBONES) if self.settings.backbone == "any" else 1
        return Axis(backbones, ordered=False), Axis(len(self.sizes())), *super().axes()[2:]

    def decode(self, point: Sequence[float]) -> Pretrained:
        s, (backbone, size, ridge, *genes) = self.settings, map(float, point)
        names = list(BACKBONES) if s.backbone == "any" else [s.backbone]
        weights = [max(0.0, gene - _LEAST_GENE) ** 2 for gene in genes]
        weights = weights if any(weights) else [float(kind == "mean_8") for kind in KINDS]
        return Pretrained(
            image_size=pick(self.sizes(), size),
            epochs=1,
            batch_size=1,
            learning_rate=0.0,
            backbone=names[pick(range(len(names)), backbone)],
            weights=tuple(round(weight / sum(weights), 3) for weight in weights),
            ridge=s.ridge.logarithmic(ridge),
        )
