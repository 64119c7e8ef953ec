"""Scores a served model on labelled images."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from swarmlens.api.inference_client import InferenceClient
from swarmlens.api.records import Image, Prediction, Scores, Verdict
from swarmlens.datasets import ListedImage, Record
from swarmlens.datasets.overlap import in_pixels, match
from swarmlens.errors import InvalidInputError
from swarmlens.scoring.box_crops import box_crops
from swarmlens.scoring.scores import score

_FACELESS = "faceless: no face was found"


@dataclass(frozen=True)
class Evaluation:
    """`scores` covers the images with a prediction; the others carry their `problem`."""

    scores: Scores
    images: tuple[Image, ...]
    faceless: int
    unreadable: int
    # This counts the faces of each class that were not found.
    missed: dict[str, int]
    # This is the share of each class's scored images that is surely given each label.
    surely: dict[str, dict[str, float]]


def evaluate(
    client: InferenceClient,
    images: Sequence[ListedImage],
    *,
    cropped: bool = False,
    least_box: float = 0,
    on_progress: Callable[[int], None] = lambda images_done: None,
) -> Evaluation:
    """Compares each label with the prediction for its box, its largest face, or all of its image.

    For a model that finds no faces, each box is cut out. Boxes with a side under
    `least_box` pixels are passed over.
    """
    model = client.get_model()
    if unknown := sorted({image.record.label for image in images} - set(model.labels)):
        raise InvalidInputError(
            f"the model has no class {unknown[0]!r}: give --label {unknown[0]}=NEW, "
            f"with one of {', '.join(model.labels)}"
        )
    is_cut = any(image.record.box for image in images) and not model.crop.faces
    if any(image.record.box for image in images) and model.crop.faces and cropped:
        raise InvalidInputError("boxes are matched to faces: leave out --cropped")
    photos = [(file, [i.record for i in own]) for file, own in groupby(images, lambda i: i.file)]
    if is_cut:
        photos = [(crop, [record]) for record, crop in box_crops(images, least_box, model.crop)]
    results, sure, done = list[Image](), Counter[tuple[str, str]](), 0
    groups: list[str] = []
    verdicts = client.classify_many((file for file, _ in photos), cropped=cropped or is_cut)
    for (_, records), verdict in zip(photos, verdicts, strict=True):
        if verdict.error and not isinstance(verdict.error, InvalidInputError):
            raise verdict.error
        for record, prediction in _answers(records, verdict, least_box, is_cut):
            problem = f"unreadable: {verdict.error}" if verdict.error else _FACELESS
            outcome = ("", prediction.label) if prediction else (problem, "")
            results.append(Image(record.path, record.label, record.part, *outcome, record.box))
            if prediction:
                groups.append(record.group)
            if prediction and prediction.sure:
                sure[record.label, prediction.label] += 1
        on_progress(done := done + len(records))

    missed = Counter(image.label for image in results if image.problem == _FACELESS)
    pairs = [(image.label, image.predicted) for image in results if image.predicted]
    unreadable = len(results) - len(pairs) - missed.total()
    if not pairs:
        raise InvalidInputError(
            f"nothing to score: {unreadable} images are unreadable, {missed.total()} show no face"
        )
    scores = score(model.labels, pairs, groups)
    surely = {
        c.label: {given: sure[c.label, given] / c.images for given in model.labels}
        for c in scores.classes
        if c.images
    }
    return Evaluation(scores, tuple(results), missed.total(), unreadable, dict(missed), surely)


def _answers(
    records: Sequence[Record], verdict: Verdict, least_box: float, is_cut: bool
) -> list[tuple[Record, Prediction | None]]:
    if verdict.error or is_cut or not records[0].box:
        return [(record, next(iter(verdict.predictions), None)) for record in records]
    boxes = [in_pixels(record.box, verdict.width, verdict.height) for record in records]
    found = match(boxes, [prediction.box or () for prediction in verdict.predictions])
    return [
        (record, verdict.predictions[found[index]] if index in found else None)
        for index, record in enumerate(records)
        if round(min(boxes[index][2:])) >= least_box
    ]
