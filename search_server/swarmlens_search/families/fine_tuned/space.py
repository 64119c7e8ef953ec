"""The space of learning rates and augmentation for fine-tuning one pretrained network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from swarmlens_search.families.backbones.catalogue import (
    BACKBONES,
    Backbone,
    Network,
    input_side,
    terms_of,
)
from swarmlens_search.families.bounds import Bounds, Interval, between, gene_of, pick, within
from swarmlens_search.families.factors import FactorSpace
from swarmlens_search.families.space import Candidate, Shape
from swarmlens_search.families.with_recipes import RecipeSpace

# The blocks fall into three stages, and the last layer is a fourth.
STAGES = 4
RATE_FACTOR_GENES = tuple(f"rate_factor_{stage}" for stage in range(1, STAGES + 1))

_STEP_OF_SIDES = 32
# Fitted to training steps, in multiply-adds of the space compact that take as long.
_WORK_PER_MULTIPLY_ADD, _WORK_PER_SEPARABLE_MULTIPLY_ADD, _WORK_PER_WEIGHT_AND_STEP = 1.4, 6, 300


@dataclass(frozen=True)
class FineTuned(Candidate):
    network: Network
    # Each stage learns at this share of the rate of the stage after it.
    slowing: float
    augmentation: float
    transforms: tuple[str, ...] = ()
    rate_factors: tuple[float, ...] = (1.0,) * STAGES
    label_smoothing: float = 0.1
    # A key of `RECIPES`, or nothing.
    recipe: str = ""

    runs_singly = True

    @property
    def terms(self) -> str:
        return terms_of([self.network])

    @property
    def rates(self) -> list[float]:
        """A stage's rate is a share of the size of its weights. The last layer's is its own."""
        depths = (*range(STAGES - 2, -1, -1), 0)
        pairs = zip(depths, self.rate_factors, strict=True)
        return [self.learning_rate * self.slowing**depth * factor for depth, factor in pairs]

    def hyperparameters(self) -> dict[str, float]:
        own = {key: getattr(self, key) for key in ("learning_rate", "slowing", "augmentation")}
        own |= {"side": self.network.side, "epochs": self.epochs}
        factors = zip(RATE_FACTOR_GENES, self.rate_factors, strict=True)
        return own | {gene: factor for gene, factor in factors if factor != 1}

    def describe(self) -> str:
        return (
            f"fine-tuned {self.network.name} at {self.network.side} px, rates "
            f"{' '.join(f'{rate:.2g}' for rate in self.rates)}, augmentation "
            f"{self.augmentation:.2g}, {self.epochs} epochs"
        )

    def layers(self) -> list[str]:
        return [f"{self.network.backbone.repository} at {self.network.side} px, fine-tuned"]

    def multiply_adds(self) -> int:
        return self.network.multiply_adds

    def work_per_image(self) -> float:
        backbone = self.network.backbone
        each = _WORK_PER_MULTIPLY_ADD if backbone.patch else _WORK_PER_SEPARABLE_MULTIPLY_ADD
        step = _WORK_PER_WEIGHT_AND_STEP * backbone.parameters
        return each * self.multiply_adds() + step / self.batch_size


class FineTunedSpace(FactorSpace, RecipeSpace):
    class Settings(RecipeSpace.Settings):
        backbone: Annotated[str, AfterValidator(lambda name: Network.parse(f"{name}@224").name)] = (
            "vit-tiny"
        )
        side: Annotated[Bounds, within(32, 512)] = Bounds(128, 128)
        image_size: int = Field(224, ge=8, le=512)
        # It is exact, where `image_size` is only the most.
        input_side: int | None = Field(None, ge=8, le=512)
        learning_rate: Annotated[Interval, between(1e-7, 1)] = Interval(1e-3, 2e-2)
        slowing: Annotated[Interval, between(0, 1)] = Interval(0.3, 1)
        augmentation: Annotated[Interval, between(0, 1)] = Interval(0, 1)
        rate_factor: Annotated[Interval, between(0, 100)] = Interval(0.25, 2)
        mirror: bool = False
        epochs: int = Field(8, ge=1, le=10_000)
        batch_size: int = Field(32, ge=2, le=1024)
        label_smoothing: float = Field(0.1, ge=0, lt=1)

    candidate_type = FineTuned
    most_images_at_default_share = 10_000
    genes = own_genes = ("side", "learning_rate", "slowing", "augmentation")
    rate_factor_genes = RATE_FACTOR_GENES

    def backbones(self) -> list[Backbone]:
        return [BACKBONES[self.settings.backbone]]

    def sides(self) -> list[int]:
        low, high = self.settings.side
        return [*range(low, high, _STEP_OF_SIDES), high]

    def shapes(self) -> list[Shape]:
        side = self.settings.input_side or input_side(self.largest_input, self.settings.image_size)
        return [(side, side)]

    def fixed_settings(self, candidate: FineTuned) -> dict[str, str]:
        keys = ("backbone", "mirror", *RecipeSpace.Settings.model_fields)
        own = {"side": candidate.network.side, "input_side": candidate.image_size}
        own |= {key: getattr(self.settings, key) for key in keys}
        return {"space": "fine-tuned"} | {key: str(value) for key, value in own.items()}

    def decode(self, point: Sequence[float]) -> FineTuned:
        s, genes = self.settings, dict(zip(self.genes, map(float, point), strict=True))
        return FineTuned(
            image_size=self.shapes()[0][0],
            epochs=s.epochs,
            batch_size=s.batch_size,
            learning_rate=s.learning_rate.logarithmic(genes["learning_rate"]),
            network=Network.parse(f"{s.backbone}@{pick(self.sides(), genes['side'])}"),
            slowing=s.slowing.linear(genes["slowing"]),
            augmentation=s.augmentation.linear(genes["augmentation"]),
            transforms=("mirror",) * s.mirror,
            rate_factors=self.factors(RATE_FACTOR_GENES, genes),
            label_smoothing=s.label_smoothing,
            recipe=self.recipe_name,
        )

    def encode(self, values: Mapping[str, float]) -> list[float]:
        """The point nearest to these hyperparameters, within the bounds."""
        s = self.settings
        own = [
            gene_of(self.sides(), values["side"]),
            s.learning_rate.logarithmic_gene(values["learning_rate"]),
            s.slowing.linear_gene(values["slowing"]),
            s.augmentation.linear_gene(values["augmentation"]),
        ]
        return [min(1.0, max(0.0, gene)) for gene in own] + self.neutral_factors()

    def plain_point(self) -> list[float]:
        return self.encode(
            {"side": 128, "learning_rate": 5e-3, "slowing": 0.7, "augmentation": 0.6}
        )
