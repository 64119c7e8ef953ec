"""The space of pretrained networks, weights for their kinds of feature, and penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from swarmlens_search.families.backbones.catalogue import Backbone, Network, input_side, terms_of
from swarmlens_search.families.bounds import Interval, between, gene_of, pick
from swarmlens_search.families.pretrained.graph import KINDS, kinds_of
from swarmlens_search.families.space import Candidate, Shape, Space
from swarmlens_search.methods.method import Axis

# A body is one network, or a convolutional one and a transformer side by side.
Body = tuple[Network, ...]

# The slowest come first, which are also the most accurate.
BODIES = (
    "mobilenetv3-small@224+dinov2-small@224",
    "mobilenetv3-small@224+dinov2-small@154",
    "mobilenetv3-large@224+vit-tiny@160",
    "mobilenetv3-large@192+vit-tiny@144",
    "mobilenetv3-large@160+vit-tiny@128",
    "mobilenetv3-small@224+vit-tiny@128",
    "mobilenetv3-large@160",
    "mobilenetv3-small@224",
    "mobilenetv3-small@160",
    "mobilenetv3-small@96",
)
# These three take about the same time.
_BODIES_OF_A_SWARM = (
    BODIES[2],
    "efficientnet-b0@192+vit-tiny@160",
    "mobilenetv3-small@224+dinov2-small@112",
)
# The heaviest kind of feature can weigh this many times as much as the lightest.
_RANGE_OF_WEIGHTS = 100


def bodies_in(text: Any) -> tuple[Body, ...]:
    bodies = tuple(tuple(map(Network.parse, one.split("+"))) for one in str(text).split(","))
    if any(len({bool(n.backbone.patch) for n in body}) < len(body) for body in bodies):
        raise ValueError("a + joins one convolutional network and one transformer")
    return bodies


def text_of(body: Body) -> str:
    return "+".join(map(str, body))


def _checked_bodies(text: Any) -> str:
    return ",".join(map(text_of, bodies_in(text)))


Bodies = Annotated[str, PlainValidator(_checked_bodies)]


@dataclass(frozen=True)
class Pretrained(Candidate):
    networks: Body
    # Each of the networks' kinds has a weight. They add up to 1.
    weights: tuple[float, ...]
    ridge: float

    runs_singly = True

    @property
    def kinds(self) -> dict[str, float]:
        return dict(zip(_kinds_in(self.networks), self.weights, strict=True))

    @property
    def terms(self) -> str:
        return terms_of(self.networks)

    def hyperparameters(self) -> dict[str, float]:
        sides = {f"{network.name}_side": network.side for network in self.networks}
        return {"epochs": self.epochs, "ridge": self.ridge} | sides | self.kinds

    def describe(self) -> str:
        networks = " and ".join(f"{name} at {side} px" for name, side in self.networks)
        heaviest = sorted(self.kinds.items(), key=lambda item: -item[1])[:3]
        kinds = ", ".join(f"{kind} {weight:.2f}" for kind, weight in heaviest)
        return f"frozen {networks}, ridge {self.ridge:.2g}, {kinds}"

    def layers(self) -> list[str]:
        return [
            f"{network.backbone.repository} at {network.side} px, frozen, pooled as "
            + ", ".join(kinds_of(network))
            for network in self.networks
        ]

    def multiply_adds(self) -> int:
        return sum(network.multiply_adds for network in self.networks)

    def work_per_image(self) -> float:
        """Features are computed once for all trials, so every candidate costs about the same."""
        return 1e7


class PretrainedSpace(Space):
    class Settings(Space.Settings):
        networks: Bodies = ",".join(_BODIES_OF_A_SWARM)
        image_size: int = Field(224, ge=8, le=512)
        # It is exact, where `image_size` is only the most.
        input_side: int | None = Field(None, ge=8, le=512)
        ridge: Annotated[Interval, between(1e-5, 1000)] = Interval(0.003, 3)
        rank_by: Literal["accuracy", "loss"] = "accuracy"

    candidate_type = Pretrained
    most_images_at_default_share = 10_000
    genes = ("networks", "ridge", *KINDS)

    def __init__(self, settings: Any = None, largest_input: Shape = (512, 512)) -> None:
        super().__init__(settings, largest_input)
        self.bodies = bodies_in(self.settings.networks)
        self.ranks_by_loss = self.settings.rank_by == "loss"

    def backbones(self) -> list[Backbone]:
        return list(dict.fromkeys(network.backbone for body in self.bodies for network in body))

    def shapes(self) -> list[Shape]:
        side = self.settings.input_side or input_side(self.largest_input, self.settings.image_size)
        return [(side, side)]

    def fixed_settings(self, candidate: Pretrained) -> dict[str, str]:
        own = {"networks": text_of(candidate.networks), "ridge": candidate.ridge}
        own |= {"input_side": candidate.image_size, "face_scale": self.settings.face_scale}
        return {"space": "pretrained"} | {key: str(value) for key, value in own.items()}

    def axes(self) -> tuple[Axis, ...]:
        return Axis(len(self.bodies), ordered=False), *super().axes()[1:]

    def decode(self, point: Sequence[float]) -> Pretrained:
        genes = dict(zip(self.genes, map(float, point), strict=True))
        body = self.bodies[pick(range(len(self.bodies)), genes["networks"])]
        weights = [_RANGE_OF_WEIGHTS ** genes[kind] for kind in _kinds_in(body)]
        return Pretrained(
            image_size=self.shapes()[0][0],
            epochs=1,
            batch_size=1,
            learning_rate=0.0,
            networks=body,
            weights=tuple(round(weight / sum(weights), 4) for weight in weights),
            ridge=self.settings.ridge.logarithmic(genes["ridge"]),
        )

    def even_points(self) -> list[list[float]]:
        """Gives a point for each body, at which all its kinds weigh the same."""
        numbers = range(len(self.bodies))
        return [[gene_of(numbers, number), *[0.5] * (1 + len(KINDS))] for number in numbers]

    def smallest_candidates(self) -> list[Candidate]:
        return list(map(self.decode, self.even_points()))


def _kinds_in(body: Body) -> list[str]:
    return [kind for network in body for kind in kinds_of(network)]
