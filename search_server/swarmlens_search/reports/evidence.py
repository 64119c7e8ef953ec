"""What a report shows of a finished model, beyond its stored scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from swarmlens.api.records import TRAIN, VALIDATION, FrontModel, Image, Scores, Search
from swarmlens.scoring.scores import score
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.reports.document import Photo

_MOST_PHOTOS = 24
_PHOTO_SIDE = 120
# A slow model is run on only as many images of a part as take this long.
_MILLISECONDS_FOR_A_PART = 5000


@dataclass(frozen=True)
class Evidence:
    scores: Mapping[str, Scores] = field(default_factory=dict)
    # The worst mistakes come first, and the first few have photos.
    mistakes: Sequence[Image] = ()
    photos: Sequence[Photo] = ()
    front: Sequence[FrontModel] = ()


def examine(
    search: Search, classifier: Classifier, decoded: Pixels, images: Sequence[Image]
) -> Evidence:
    labels, scores = classifier.model.labels, {}
    most = max(_MOST_PHOTOS, int(_MILLISECONDS_FOR_A_PART / max(search.latency_ms, 1e-3)))
    wrong = [row for row, image in enumerate(images) if image.predicted not in ("", image.label)]
    confidences: dict[int, float] = {}
    # After cross-validation the model has learnt every image, so its own answers show nothing.
    if not search.folds:
        for part in (TRAIN, VALIDATION):
            rows = [row for row, image in enumerate(images) if image.part == part][:most]
            numbers = in_pieces(classifier.probabilities, decoded, np.array(rows)).argmax(axis=1)
            pairs = ((images[row].label, labels[n]) for row, n in zip(rows, numbers, strict=True))
            scores[part] = score(labels, pairs)
        if wrong:
            highest = in_pieces(classifier.probabilities, decoded, np.array(wrong[:most])).max(1)
            confidences = dict(zip(wrong, highest.tolist(), strict=False))
    wrong.sort(key=lambda row: (not images[row].suspected, -confidences.get(row, 0)))
    photos = [
        Photo(
            _jpeg(decoded[row]),
            f"{images[row].label}, taken for {images[row].predicted}"
            + (f" at {confidences[row]:.0%}" if row in confidences else "")
            + "; it may be mislabelled" * bool(images[row].suspected),
            images[row].path,
        )
        for row in wrong[:_MOST_PHOTOS]
    ]
    return Evidence(scores, [images[row] for row in wrong], photos)


def _jpeg(rgb: Pixels) -> bytes:
    bgr = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (_PHOTO_SIDE, _PHOTO_SIDE))
    return cv2.imencode(".jpg", bgr)[1].tobytes()
