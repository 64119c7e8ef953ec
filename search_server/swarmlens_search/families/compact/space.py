"""Our space: small residual networks with batch norm and global pooling, and a modern recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from swarmlens.api.records import SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens_search.families.backbones.catalogue import Backbone, input_side, terms_of
from swarmlens_search.families.bounds import (
    BatchSizes,
    Bounds,
    Interval,
    between,
    gene_of,
    pick,
    within,
)
from swarmlens_search.families.pretrained.space import Bodies, bodies_in
from swarmlens_search.families.space import LANES, Candidate, Shape
from swarmlens_search.families.teaching import USES_OF_A_LESSON
from swarmlens_search.families.with_recipes import RecipeSpace
from swarmlens_search.recipes import recipe_named

# Transforms that suit some labels and destroy others. Each is a gene that is on or off.
MIRROR, ROTATE, RECOLOUR = TRANSFORMS = ("mirror", "rotate", "recolour")
# The validation images on which each is tried.
PROBE_IMAGES, LEAST_PROBED_IN_A_CLASS = 300, 12

_SIZES = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_LAST_MAP = 6  # pooling stops at this side or less
_LEAST_STAGES = 2
# What else takes time, in multiply-adds; fitted to profiles of the training step.
_WORK_PER_MILLISECOND = 8e7
_WORK_PER_PIXEL = 400
_WORK_PER_ACTIVATION = 100
_WORK_PER_LAYER_CALL = 1e7
_WORK_PER_WEIGHT_AND_FILTER = 5

Switch = Annotated[Bounds, within(0, 1)]


class Block(NamedTuple):
    """A convolution with batch norm and ReLU. It is either pooled or added to its input."""

    inputs: int
    filters: int
    # How many places it is applied at.
    positions: int
    pooled: bool
    kernel: int = 3
    stride: int = 1

    @property
    def weights(self) -> int:
        return self.kernel**2 * self.inputs * self.filters


@dataclass(frozen=True)
class Compact(Candidate):
    # Filters of the last stage. Each stage before it has half as many.
    width: int
    # Residual blocks in each stage.
    depth: int
    # The weights shrink by about e to this power over a training, however long it is.
    decay: float
    augmentation: float
    transforms: tuple[str, ...] = ()
    aspect: float = 1.0
    label_smoothing: float = 0.1
    precision: str = "auto"
    # A key of `RECIPES`, or nothing.
    recipe: str = ""
    # The pretrained networks that it also learns from, if any.
    teacher: str = ""

    @property
    def terms(self) -> str:
        teachers = terms_of(bodies_in(self.teacher)[0]) if self.teacher else ""
        return teachers and f"It has learnt from the answers of other networks. {teachers}"

    def probed_images(self, classes: int, validation_images: int) -> int:
        sample = max(PROBE_IMAGES, min(LEAST_PROBED_IN_A_CLASS * classes, validation_images))
        return sample * (1 + len(TRANSFORMS))

    @property
    def shape(self) -> Shape:
        return _shape(self.image_size, self.aspect)

    def blocks(self) -> list[Block]:
        stride = 1 if self.image_size <= 56 else 2 if self.image_size <= 160 else 4
        height, width = (math.ceil(side / stride) for side in self.shape)
        stages = max(_LEAST_STAGES, math.ceil(math.log2(self.image_size / stride / 2 / _LAST_MAP)))
        blocks, inputs = list[Block](), 3
        for stage in range(stages + 1):
            halved = self.width / 2 ** (stages - stage)
            filters = LANES * max(round(halved / LANES), 2 if self.width > 32 else 1)
            stem = () if stage else (stride + 2, stride)
            blocks.append(Block(inputs, filters, height * width, True, *stem))
            inputs, height, width = filters, math.ceil(height / 2), math.ceil(width / 2)
            blocks += [Block(filters, filters, height * width, False)] * (stage and self.depth)
        return blocks

    def hyperparameters(self) -> dict[str, float]:
        numbers = {
            gene: getattr(self, gene) for gene in CompactSpace.genes if gene not in TRANSFORMS
        }
        return numbers | {transform: transform in self.transforms for transform in TRANSFORMS}

    def describe(self) -> str:
        height, width = self.shape
        return (
            f"{width}×{height}, width {self.width}, depth {self.depth}, "
            f"rate {self.learning_rate:.2g}, decay {self.decay:.2g}, "
            + ", ".join([f"augmentation {self.augmentation:.2g}", *self.transforms])
            + f", taught by {self.teacher}" * bool(self.teacher)
        )

    def layers(self) -> list[str]:
        described = (
            f"{b.kernel}×{b.kernel} convolution of {b.filters} filters"
            + f", stride {b.stride}" * (b.stride > 1)
            + (", batch norm, ReLU, 2×2 max pool" if b.pooled else ", batch norm, ReLU, residual")
            for b in self.blocks()
        )
        return [*described, "global average pool"]

    def multiply_adds(self) -> int:
        return sum(block.positions * block.weights for block in self.blocks())

    def synthesis_work(self) -> float:
        teachers = bodies_in(self.teacher)[0] if self.teacher else ()
        lesson = _WORK_PER_MILLISECOND * sum(network.milliseconds for network in teachers)
        drawing = recipe_named(self.recipe).work_per_image(math.prod(self.shape))
        return drawing + lesson / USES_OF_A_LESSON

    def work_per_image(self) -> float:
        blocks = self.blocks()
        activations = sum(block.positions * block.filters for block in blocks)
        per_step = sum(
            block.weights * block.filters * _WORK_PER_WEIGHT_AND_FILTER + _WORK_PER_LAYER_CALL
            for block in blocks
        )
        return (
            3 * self.multiply_adds()
            + math.prod(self.shape) * _WORK_PER_PIXEL
            + self.synthesis_work()
            + activations * _WORK_PER_ACTIVATION
            + per_step / self.batch_size
        )


class CompactSpace(RecipeSpace):
    class Settings(RecipeSpace.Settings):
        image_size: Annotated[Bounds, within(8, 512)] = Bounds(24, 128)
        width: Annotated[Bounds, within(8, 1024)] = Bounds(32, 128)
        depth: Annotated[Bounds, within(0, 6)] = Bounds(0, 2)
        learning_rate: Annotated[Interval, between(1e-6, 10)] = Interval(0.01, 0.2)
        decay: Annotated[Interval, between(1e-3, 100)] = Interval(0.5, 20)
        augmentation: Annotated[Interval, between(0, 1)] = Interval(0, 1)
        mirror: Switch = Bounds(0, 1)
        rotate: Switch = Bounds(0, 1)
        recolour: Switch = Bounds(0, 1)
        batch_size: BatchSizes = Bounds(32, 128)
        epochs: int = Field(10, ge=1, le=10_000)
        label_smoothing: float = Field(0.1, ge=0, lt=1)
        precision: Literal["auto", "float32", "bfloat16"] = "auto"
        aspect: float | None = Field(None, ge=1 / 16, le=16)
        teacher: Bodies | None = None

    candidate_type = Compact
    most_images_at_default_share = 25_000
    genes = (
        *("image_size", "width", "depth", "learning_rate", "decay", "augmentation"),
        *TRANSFORMS,
        "batch_size",
    )

    def checked(self, spec: SearchSpec) -> SearchSpec:
        if spec.faces and self.settings.aspect not in (None, 1):
            raise InvalidInputError("faces are cropped square: leave out aspect")
        # Each width is rounded to a multiple of 8, which must not take it out of its bounds.
        low, high = self.settings.width
        first, last = LANES * math.ceil(low / LANES), LANES * (high // LANES)
        if first > last:
            raise InvalidInputError(
                f"bad setting: width is a multiple of 8, such as {last} or {first}"
            )
        return replace(spec, settings=spec.settings | {"width": f"{first}..{last}"})

    def fixed_settings(self, candidate: Compact) -> dict[str, str]:
        values = {
            key: getattr(candidate, key) for key in ("image_size", "aspect", "width", "depth")
        }
        values |= {key: getattr(self.settings, key) for key in RecipeSpace.Settings.model_fields}
        values |= {name: int(name in candidate.transforms) for name in TRANSFORMS}
        return {key: str(value) for key, value in values.items()}

    def sizes(self) -> list[int]:
        """No larger than the images have detail for, unless the lower bound says so."""
        low, high = self.settings.image_size
        top = max(low, min(high, round(math.sqrt(math.prod(self.largest_input)))))
        return [size for size in sorted({low, *_SIZES}) if low <= size <= 0.8 * top] + [top]

    def widths(self) -> list[int]:
        """Returns widths that are about a tenth apart, and fill whole vector registers."""
        low, high = self.settings.width
        steps = math.ceil(math.log(high / low, 1.1))
        exact = (low * (high / low) ** (step / max(1, steps)) for step in range(steps + 1))
        return sorted({LANES * round(width / LANES) for width in exact})

    def shapes(self) -> list[Shape]:
        own = [_shape(size, self._aspect()) for size in self.sizes()]
        if not self.settings.teacher:
            return own
        most = max(network.side for network in bodies_in(self.settings.teacher)[0])
        for_teacher = (input_side(self.largest_input, most),) * 2
        return [shape for shape in own if shape != for_teacher] + [for_teacher]

    def backbones(self) -> list[Backbone]:
        teachers = bodies_in(self.settings.teacher)[0] if self.settings.teacher else ()
        return [network.backbone for network in teachers]

    def decode(self, point: Sequence[float]) -> Compact:
        s, genes = self.settings, dict(zip(self.genes, point, strict=True))
        whole = {gene: pick(choices, genes[gene]) for gene, choices in self._choices().items()}
        return Compact(
            image_size=whole["image_size"],
            epochs=s.epochs,
            batch_size=whole["batch_size"],
            learning_rate=s.learning_rate.logarithmic(genes["learning_rate"]),
            width=whole["width"],
            depth=whole["depth"],
            decay=s.decay.logarithmic(genes["decay"]),
            augmentation=s.augmentation.linear(genes["augmentation"]),
            transforms=tuple(transform for transform in TRANSFORMS if whole[transform]),
            aspect=self._aspect(),
            label_smoothing=s.label_smoothing,
            precision=s.precision,
            recipe=self.recipe_name,
            teacher=s.teacher or "",
        )

    def encode(self, values: dict[str, float]) -> list[float]:
        """The point nearest to these hyperparameters, within the bounds."""
        s = self.settings
        genes = {
            **{gene: gene_of(choices, values[gene]) for gene, choices in self._choices().items()},
            "learning_rate": s.learning_rate.logarithmic_gene(values["learning_rate"]),
            "decay": s.decay.logarithmic_gene(values["decay"]),
            "augmentation": s.augmentation.linear_gene(values["augmentation"]),
        }
        return [min(1.0, max(0.0, genes[gene])) for gene in self.genes]

    def _choices(self) -> dict[str, Sequence[int]]:
        s = self.settings
        ranges = {gene: getattr(s, gene).values() for gene in ("depth", *TRANSFORMS)}
        return ranges | {
            "image_size": self.sizes(),
            "width": self.widths(),
            "batch_size": s.batch_size.doublings(),
        }

    def _aspect(self) -> float:
        height, width = self.largest_input
        return float(self.settings.aspect or width / height)


def _shape(size: int, aspect: float) -> Shape:
    return max(4, round(size / math.sqrt(aspect))), max(4, round(size * math.sqrt(aspect)))
