"""What a report shows of a finished model, beyond its stored scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from swarmlens.api.records import PARTS, TEST, FrontModel, Image, Scores
from swarmlens.scoring.scores import score
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.reports.document import Photo

_MISTAKES = 24
_PHOTO_SIDE = 120


@dataclass(frozen=True)
class Evidence:
    scores: Mapping[str, Scores] = field(default_factory=dict)
    mistakes: Sequence[Photo] = ()
    front: Sequence[FrontModel] = ()


def examine(classifier: Classifier, decoded: Pixels, images: Sequence[Image]) -> Evidence:
    labels, scores, wrong = classifier.model.labels, {}, []
    for part in PARTS:
        rows = [row for row, image in enumerate(images) if image.part == part]
        probabilities = in_pieces(classifier.probabilities, decoded, np.array(rows))
        given = [labels[number] for number in probabilities.argmax(axis=1)]
        scores[part] = score(labels, zip((images[row].label for row in rows), given, strict=True))
        if part == TEST:
            answers = zip(probabilities.max(axis=1).tolist(), rows, given, strict=True)
            wrong = sorted((a for a in answers if a[2] != images[a[1]].label), reverse=True)
    photos = [
        Photo(
            _jpeg(decoded[row]),
            f"{images[row].label}, taken for {label} at {confidence:.0%}",
            images[row].path,
        )
        for confidence, row, label in wrong[:_MISTAKES]
    ]
    return Evidence(scores, photos)


def _jpeg(rgb: Pixels) -> bytes:
    bgr = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (_PHOTO_SIDE, _PHOTO_SIDE))
    return cv2.imencode(".jpg", bgr)[1].tobytes()
