"""What is sent to workers and what comes back. Nothing here names a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.records import CurvePoint, Model
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodingKey
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.weights import Weights
from swarmlens_search.recipes.recipe import Photos, TaskRecipe

# Trainers take this much at a time, about a fifth of a second: enough to hide the cost of a call,
# and soon enough to see a deadline.
WORK_PER_CHUNK = 5e9

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class TrainingData:
    """All that a trial may see. The test images are not here."""

    decoding: DecodingKey
    labels: tuple[str, ...]
    train: Examples
    validation: Examples
    channel_means: tuple[float, ...]
    # The landmarks of each row, if the images are faces; see `DecodedImages.marks`.
    marks: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 5, 2), np.float32))
    # This is the face detector's file, if a recipe needs it. A worker may have no copy of its own.
    detector: bytes = b""
    # These weights are set if trials go on from a finished model.
    start: Weights | None = None
    # Related rows have the same number here.
    groups: NDArray[np.int32] | None = None
    # In cross-validation every image is in `train`, and each row has its fold here.
    folds: NDArray[np.int32] | None = None
    # For a fit on everything, each row has the logits from a fit that left its fold out.
    held_out: Logits | None = None
    # This is a fine-tuned candidate with its weights, which teaches in place of frozen networks.
    teacher: tuple[Candidate, bytes] | None = None

    def groups_of(self, rows: NDArray[np.int32]) -> NDArray[np.int32]:
        return rows if self.groups is None else self.groups[rows]

    def photos(self, images: Pixels) -> Photos:
        return Photos(images, self.marks, self.train, self.detector)

    def without(self, folds: Sequence[int]) -> "TrainingData":
        """These folds become its validation part."""
        if self.folds is None or not folds:
            return self
        is_left_out = np.isin(self.folds[self.train.rows], folds)
        train, validation = (self.train[np.flatnonzero(m)] for m in (~is_left_out, is_left_out))
        return replace(self, train=train, validation=validation)


@dataclass(frozen=True)
class TestData:
    """The test images, which only an export sees, and the fingerprints of all the others."""

    examples: Examples
    groups: tuple[int, ...] = ()
    seen: str = ""

    def __len__(self) -> int:
        return len(self.examples)


@dataclass(frozen=True)
class TrainJob:
    data: TrainingData
    candidate: Candidate
    # How many images to train on in all, counting each epoch anew.
    images: int
    seed: int
    # At this time of `time.monotonic`, the network is scored as it then stands.
    stop_at: float | None = None
    threads: int = 1
    # A family that can fit again at once gives no weights unless they are needed.
    needs_weights: bool = True


@dataclass(frozen=True)
class Trained:
    weights: bytes
    parameters: int
    images: int
    validation_accuracy: float
    validation_balanced_accuracy: float | None
    validation_loss: float
    tolerates: tuple[str, ...]
    seconds: float
    # This is the pace of the training steps alone, once they are warm.
    seconds_per_image: float
    curve: tuple[CurvePoint, ...]
    platform: str
    # These are for the validation images, before calibration.
    logits: Logits | None = None


@dataclass(frozen=True)
class FootprintJob:
    candidate: Candidate
    classes: int


@dataclass(frozen=True)
class Footprint:
    size_bytes: int
    # This is the time for one image in onnxruntime, on one thread.
    latency_ms: float


@dataclass(frozen=True)
class ExportJob:
    data: TrainingData
    candidate: Candidate
    weights: bytes
    # The file's metadata, still without thresholds and test scores.
    model: Model
    test: TestData
    # This is as in the trial's `TrainJob`.
    images: int = 0
    # The test images are shared out among this many threads.
    scorers: int = 1
    recipe: TaskRecipe = field(default_factory=TaskRecipe)


@dataclass(frozen=True)
class Exported:
    file: bytes
    model: Model
    predicted: tuple[str, ...]
    footprint: Footprint
