"""Scores a served model on labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from swarmlens.errors import InvalidInputError
from swarmlens.inference_client import InferenceClient
from swarmlens.listing import ListedImage
from swarmlens.records import Image, Scores
from swarmlens.scores import score


@dataclass(frozen=True)
class Evaluation:
    """`scores` covers the images with a prediction; the others carry their `problem`."""

    scores: Scores
    images: tuple[Image, ...]
    faceless: int
    unreadable: int


def evaluate(
    client: InferenceClient,
    images: Sequence[ListedImage],
    *,
    cropped: bool = False,
    on_progress: Callable[[int], None] = lambda images_done: None,
) -> Evaluation:
    """Compares each image's label with the prediction for its largest face, or for all of it."""
    labels = client.get_model().labels
    if unknown := sorted({image.record.label for image in images} - set(labels)):
        raise InvalidInputError(
            f"the model has no class {unknown[0]!r}: rename it to one of {', '.join(labels)}"
        )
    results = []
    faceless = unreadable = 0
    verdicts = client.classify_many((image.file for image in images), cropped=cropped)
    for image, verdict in zip(images, verdicts, strict=True):
        problem = predicted = ""
        if isinstance(verdict.error, InvalidInputError):
            problem = f"unreadable: {verdict.error}"
            unreadable += 1
        elif verdict.error:
            raise verdict.error
        elif verdict.predictions:
            predicted = verdict.predictions[0].label
        else:
            problem = "faceless: no face was found"
            faceless += 1
        record = image.record
        results.append(Image(record.path, record.label, record.part, problem, predicted))
        on_progress(len(results))
    pairs = [(image.label, image.predicted) for image in results if image.predicted]
    if not pairs:
        raise InvalidInputError(
            f"nothing to score: {unreadable} images are unreadable and {faceless} show no face"
        )
    return Evaluation(score(labels, pairs), tuple(results), faceless, unreadable)
