"""What the API's messages become inside Python. The protos document each field."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from swarmlens.errors import SwarmlensError

TRAIN, VALIDATION, TEST = PARTS = ("train", "validation", "test")
# The built-in locators.
WHOLE_PICTURE, FACES = "whole", "faces"


@dataclass(frozen=True)
class ClassScores:
    label: str
    images: int
    precision: float
    recall: float
    f1: float
    predicted: tuple[int, ...]


@dataclass(frozen=True)
class Scores:
    images: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    balanced_accuracy: float
    precision: float
    recall: float
    f1: float
    classes: tuple[ClassScores, ...]


@dataclass(frozen=True)
class CropRule:
    height: int
    width: int
    faces: bool = False
    face_scale: float = 0.0
    detector_sha256: str = ""
    levels: tuple[float, ...] = ()
    locator: str = ""
    region: tuple[float, ...] = ()


@dataclass(frozen=True)
class Visibility:
    least_side: float = 0.0
    least_brightness: float = 0.0
    least_eye_gap: float = 0.0
    least_detector_scores: tuple[float, ...] = ()


@dataclass(frozen=True)
class Recipe:
    settings: dict[str, str]
    channel_means: tuple[float, ...]
    weight_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    format_version: int
    labels: tuple[str, ...]
    crop: CropRule
    sure_thresholds: tuple[float, ...]
    name: str = ""
    parameters: int = 0
    description: str = ""
    validation_accuracy: float = 0.0
    test: Scores | None = None
    search: str = ""
    seed: int = 0
    dataset: str = ""
    visibility: Visibility | None = None
    recipe: Recipe | None = None
    terms: str = ""
    unknown_below: float = 0.0
    folds: int = 0
    runs_singly: bool = False

    def is_sure(self, label_number: int, confidence: float) -> bool:
        """A threshold of 1 means never, although a softmax can be rounded up to 1."""
        return self.unknown_below <= confidence >= self.sure_thresholds[label_number] < 1


@dataclass(frozen=True)
class Dataset:
    name: str
    images: int
    size_bytes: int
    labels: tuple[str, ...]
    parts: tuple[str, ...]
    has_boxes: bool = False
    images_without_part: int = 0


@dataclass(frozen=True)
class SearchSpec:
    dataset: str = ""
    faces: bool = False
    method: str = ""
    space: str = ""
    preset: str = ""
    time_limit_seconds: float | None = None
    trials: int | None = None
    seed: int = 0
    test_share: float | None = None
    validation_share: float | None = None
    settings: dict[str, str] = field(default_factory=dict)
    max_size_bytes: int | None = None
    max_latency_ms: float | None = None
    locator: str = ""
    region: tuple[float, ...] = ()


def locator_name(of: CropRule | SearchSpec) -> str:
    """`faces` is short for the locator of that name."""
    return of.locator or (FACES if of.faces else WHOLE_PICTURE)


@dataclass(frozen=True)
class Image:
    path: str
    label: str
    part: str = ""
    problem: str = ""
    predicted: str = ""
    box: tuple[float, ...] = ()
    group: int = 0
    suspected: str = ""
    fold: int = 0


@dataclass(frozen=True)
class DataSummary:
    labels: tuple[str, ...]
    train: int
    validation: int
    test: int
    skipped: dict[str, int]
    skipped_images: tuple[Image, ...]
    largest_height: int = 0
    largest_width: int = 0
    levels: tuple[float, ...] = ()
    shortfall: str = ""


class TrialState(StrEnum):
    PENDING = "PENDING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"


@dataclass(frozen=True)
class CurvePoint:
    epoch: float
    train_loss: float
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Trial:
    name: str
    number: int
    stage: str
    generation: int
    point: tuple[float, ...]
    hyperparameters: dict[str, float]
    description: str
    effort: float
    seed: int
    state: TrialState = TrialState.PENDING
    parameters: int = 0
    validation_accuracy: float | None = None
    validation_loss: float | None = None
    epochs: float = 0.0
    shortened: bool = False
    seconds: float = 0.0
    same_as: int | None = None
    platform: str = ""
    error: str = ""
    end_time: datetime | None = None
    curve: tuple[CurvePoint, ...] = ()
    validation_balanced_accuracy: float | None = None
    multiply_adds: int = 0
    threads: int = 1
    tolerates: tuple[str, ...] = ()
    candidate: str = ""
    space: str = ""
    folds: tuple[int, ...] = ()
    ranked_by_loss: bool = False

    @property
    def score(self) -> float:
        """Balanced accuracy where its space gives that, and otherwise accuracy."""
        balanced = self.validation_balanced_accuracy
        return (self.validation_accuracy or 0.0) if balanced is None else balanced

    @property
    def as_trained(self) -> str:
        """The description, with the real number of epochs if time cut them."""
        if "epochs" not in self.hyperparameters:
            return f"{self.description}, {self.epochs:.3g} epochs"
        is_cut = (self.effort < 1 or self.shortened) and not self.ranked_by_loss
        return f"{self.description} (cut to {self.epochs:.3g})" if is_cut else self.description


class SearchState(StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a search and a comparison have in common."""

    name: str
    state: SearchState
    create_time: datetime
    trials: int = 0
    planned_trials: int = 0
    seconds: float = 0.0
    seconds_left: float | None = None
    estimated_seconds: float | None = None
    error: str = ""

    @property
    def ended(self) -> bool:
        return self.state not in (SearchState.QUEUED, SearchState.RUNNING)


def succeeded[J: Job](states: Iterable[J], on_progress: Callable[[J], None] = lambda _: None) -> J:
    """The last of a job's states. Raises unless it is a success."""
    for job in states:
        on_progress(job)
    if job.state is SearchState.CANCELLED:
        raise SwarmlensError(f"{job.name} was cancelled; it can be resumed")
    if job.state is not SearchState.SUCCEEDED:
        raise SwarmlensError(f"{job.name} failed: {job.error}")
    return job


@dataclass(frozen=True)
class Reference:
    role: str
    trial: int
    test_accuracy: float
    test_balanced_accuracy: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Search(Job):
    spec: SearchSpec
    activity: str = ""
    data: DataSummary | None = None
    best: Trial | None = None
    test: Scores | None = None
    cuts: tuple[str, ...] = ()
    comparison: str = ""
    references: tuple[Reference, ...] = ()
    size_bytes: int = 0
    latency_ms: float = 0.0
    warnings: tuple[str, ...] = ()
    terms: str = ""
    folds: int = 0
    suspects: tuple[Image, ...] = ()


@dataclass(frozen=True)
class FrontModel:
    trial: Trial
    latency_ms: float
    size_bytes: int
    winner: bool


@dataclass(frozen=True)
class PublishedModel:
    name: str
    sha256: str = ""
    size_bytes: int = 0
    search: str = ""
    withdrawn: bool = False


@dataclass(frozen=True)
class ComparisonSpec:
    search: SearchSpec = field(default_factory=SearchSpec)
    methods: tuple[str, ...] = ()
    test_shares: tuple[float, ...] = ()
    runs: int = 0
    benchmarks: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Comparison(Job):
    spec: ComparisonSpec
    searches: int = 0
    planned_searches: int = 0
    effort: float = 0.0
    smallest_p: float = 1.0
    least_runs: int = 0


@dataclass(frozen=True)
class Frame:
    """An encoded image in a stream. Without a capture time it counts as an unrelated still."""

    id: int
    image: bytes = field(repr=False)
    capture_time: float | None = None
    # A busy server may shed a live frame instead of answering it late.
    live: bool = False


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    sure: bool
    box: tuple[int, ...] | None = None
    unknown: bool = False
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    track: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Verdict:
    frame: int
    predictions: tuple[Prediction, ...] = ()
    error: SwarmlensError | None = None
    width: int = 0
    height: int = 0
    blank: bool = False
