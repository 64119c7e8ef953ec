"""What every model family is. tests/test_families.py holds each registered one to it."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from swarmlens.api.records import Model
from swarmlens.errors import InvalidInputError
from swarmlens_core.pictures import Pixels
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.unknown import Known
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import ExportJob, Trained, TrainJob

KERAS_TRAINING = "swarmlens_search.families.training"


class Graph(NamedTuple):
    """An ONNX graph with the input and output of a model file, but without its metadata."""

    file: bytes
    # The initializers that `Family.restore` reads, in the order of the weights.
    weight_names: tuple[str, ...] = ()
    known: Known = Known()
    # If empty, they are those of the trial's weights.
    sure_thresholds: tuple[float, ...] = ()


class Family(ABC):
    """One kind of model. Its space decodes candidates, which give their own cost and description.

    `restore` runs in the server, and the other methods run in workers.
    """

    # Workers that need no TensorFlow start without waiting for it.
    needs_tensorflow = False
    # A family may keep what it can compute again in this folder, which its worker sets.
    cache: Path
    # This is the worker's folder of datasets, for a family that reads a second input size.
    datasets: Path

    def __init__(self, space: type[Space]) -> None:
        self.space = space

    @abstractmethod
    def train(self, job: TrainJob, images: Pixels) -> Trained: ...

    @abstractmethod
    def export(self, job: ExportJob, images: Pixels) -> Graph:
        """The graph of a trial's weights. `images` are there to check it on."""

    @abstractmethod
    def untrained_graph(self, candidate: Candidate, classes: int) -> bytes | Graph:
        """A graph of the size and latency that this candidate will have."""

    def restore(self, file: bytes, model: Model) -> Weights:
        """The weights in a model file, to be fine-tuned."""
        raise InvalidInputError(
            "a model of the papers' spaces, or of your own, cannot be fine-tuned"
        )


class KerasFamily(Family):
    """Its `Regimen` is the class `Training`, in the module `training` beside its space."""

    needs_tensorflow = True

    @property
    def training_module(self) -> str:
        return f"{self.space.__module__.rpartition('.')[0]}.training"

    def train(self, job: TrainJob, images: Pixels) -> Trained:
        trained: Trained = _shared("trial").run_trial(self._regimen(), job, images)
        return trained

    def export(self, job: ExportJob, images: Pixels) -> Graph:
        return Graph(*_shared("export").checked_graph(self._regimen(), job, images))

    def untrained_graph(self, candidate: Candidate, classes: int) -> bytes | Graph:
        return bytes(_shared("export").untrained_graph(self._regimen(), candidate, classes))

    def restore(self, file: bytes, model: Model) -> Weights:
        return (
            Weights.from_model_file(file, model) if model.recipe else super().restore(file, model)
        )

    def _regimen(self) -> Any:
        import_module(KERAS_TRAINING)  # it has to set TensorFlow up before anything imports that
        return import_module(self.training_module).Training


def _shared(module: str) -> ModuleType:
    return import_module(f"{KERAS_TRAINING}.{module}")
