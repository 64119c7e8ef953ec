"""What every space of a user's own must do. `swarmlens-check-space` runs this."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import typer

from swarmlens.api.records import CropRule, Model
from swarmlens.cli.running import run_command
from swarmlens.errors import SwarmlensError
from swarmlens_core.pictures import Pixels
from swarmlens_search.class_files import ClassFile
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families import OWN
from swarmlens_search.families.own.space import space_in
from swarmlens_search.families.space import Space
from swarmlens_search.families.worker_jobs import ExportJob, TestData, TrainingData, TrainJob

_RANDOM_POINTS, _MOST_LEVELS = 3, 8
_IMAGES, _VALIDATED, _BATCH = 60, 12, 8


def _covering_points(space: Space) -> list[list[float]]:
    """Both ends of the space, every choice of every hyperparameter, and a few random points."""
    levels = [min(axis.levels or 2, _MOST_LEVELS) for axis in space.axes()]
    steps = [[min(step / max(1, n - 1), 1.0) for n in levels] for step in range(max(levels))]
    return [*steps, *np.random.default_rng(0).random((_RANDOM_POINTS, len(levels))).tolist()]


def _job(space: Space, point: list[float], images: int) -> tuple[TrainJob, Pixels]:
    """A job on two classes that differ in brightness, and its pixels."""
    candidate = replace(space.decode(point), batch_size=_BATCH)
    classes = np.arange(_IMAGES, dtype=np.int32) % 2
    noise = np.random.default_rng(0).integers(0, 150, (_IMAGES, *candidate.shape, 3))
    rows = Examples(np.arange(_IMAGES, dtype=np.int32), classes)
    no_decoding: Any = None
    data = TrainingData(no_decoding, ("a", "b"), rows[_VALIDATED:], rows[:_VALIDATED], (125.0,) * 3)
    pixels = (noise + 100 * classes[:, None, None, None]).astype(np.uint8)
    return TrainJob(data, candidate, images, seed=1), pixels


def builds_trains_and_exports_all_over_the_space(space: Space) -> None:
    for point in _covering_points(space):
        job, pixels = _job(space, point, _BATCH)
        model = Model(0, job.data.labels, CropRule(*job.candidate.shape), ())
        weights = OWN.train(job, pixels).weights
        try:
            export = ExportJob(job.data, job.candidate, weights, model, TestData(job.data.train))
            OWN.export(export, pixels)
        except Exception as error:
            raise SwarmlensError(
                f"with {job.candidate.describe()}, it does not export to ONNX: "
                f"{' '.join(str(error).split())}"
            ) from error


def learns_and_repeats_with_its_seed(space: Space) -> None:
    job, pixels = _job(space, [0.5] * len(space.genes), 100 * _BATCH)
    first, again = OWN.train(job, pixels), OWN.train(job, pixels)
    if first.weights != again.weights:
        raise SwarmlensError("the same seed gave other weights: leave all chance to Keras")
    if first.validation_accuracy < 0.9:
        raise SwarmlensError(
            f"with {job.candidate.describe()}, it cannot tell dark images from bright ones"
        )


CHECKS = (builds_trains_and_exports_all_over_the_space, learns_and_repeats_with_its_seed)


def check_space(
    space: Annotated[str, typer.Argument(metavar="SPACE", help="FILE.py:CLASS.")],
) -> None:
    """Run the conformance suite on a space of your own."""
    made = space_in(ClassFile.read(space))()
    for check in CHECKS:
        print(f"{check.__name__.replace('_', ' ')}: ", end="", flush=True)
        check(made)
        print("yes")


def main() -> None:
    run_command(check_space)
