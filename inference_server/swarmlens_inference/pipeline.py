"""From an encoded image to predictions: decode, find faces, crop, classify."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.errors import InvalidInputError, NotReadyError, OverloadedError, SwarmlensError
from swarmlens.limits import MIB
from swarmlens.names import model_name
from swarmlens.records import Prediction
from swarmlens_core.crops import can_be_judged, crop
from swarmlens_core.faces import Face, FaceDetector, shared_detector
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Picture, Pixels
from swarmlens_core.runtime import CPU
from swarmlens_inference import metrics
from swarmlens_inference.blankness import is_blank
from swarmlens_inference.decoding_memory import Claim
from swarmlens_inference.threads import step_aside
from swarmlens_inference.tracker import FaceTracker
from swarmlens_inference.turns import Turn

_log = logging.getLogger(__name__)

# What a job may decode in its turn: a 4K frame, or stills of about a megapixel in all.
_FRAME_ALLOWANCE, _STILLS_ALLOWANCE = 192 * MIB, 20 * MIB
# A tenth of the time for which a live frame may wait.
_LONG_BATCH_SECONDS = 0.05

Box = tuple[int, int, int, int]
Locate = Callable[[Picture], Sequence[Face | None]]


class Answer(NamedTuple):
    width: int
    height: int
    predictions: Sequence[Prediction]
    probabilities: NDArray[np.float32]
    blank: bool


class _Cut(NamedTuple):
    width: int
    height: int
    boxes: list[Box | None]
    crops: list[Pixels]
    judgeable: list[bool]
    blank: bool


class Pipeline:
    """One model in service. Safe to share between threads."""

    def __init__(self, file: Path, detector_file: Path | None, provider: str = CPU) -> None:
        self._classifier = Classifier(file.read_bytes(), provider)
        self.model = replace(self._classifier.model, name=model_name(file.stem))
        self.seconds_per_crop = min(self._time_one_crop() for _ in range(3))
        self._detector: FaceDetector | None = None
        self._no_detector = ""
        self._detector_file = detector_file
        self.load_detector()
        if self._no_detector:
            _log.warning("%s takes only cropped faces for now: %s", file.name, self._no_detector)

    def load_detector(self) -> None:
        """Does nothing if the model has its detector, or needs none."""
        if self.model.crop.faces and not self._detector:
            try:
                self._detector, self._no_detector = shared_detector(self._detector_file), ""
            except NotReadyError as error:
                self._no_detector = str(error)

    def stills(self, images: Sequence[bytes], *, cropped: bool) -> list[Answer | SwarmlensError]:
        detector = self._detector_for(cropped)
        locate = detector.find if detector else _whole_picture
        return self._answer(images, locate, Claim(_STILLS_ALLOWANCE))

    def frame(
        self, image: bytes, time: float, tracker: FaceTracker, turn: Turn
    ) -> Answer | SwarmlensError:
        detector, rule = self._detector_for(cropped=False), self.model.crop

        def follow(picture: Picture) -> Sequence[Face]:
            assert detector is not None
            picture.pixels(tracker.expected_scale(picture, time, rule.width / rule.face_scale))
            turn.wait()
            faces = tracker.find(detector, picture, time)
            turn.end()
            return faces

        claim = Claim(_FRAME_ALLOWANCE, turn.wait)
        return self._answer([image], follow if detector else _whole_picture, claim)[0]

    def probabilities(self, crops: Pixels) -> NDArray[np.float32]:
        if not len(crops):
            return np.empty((0, len(self.model.labels)), np.float32)
        if (len(crops) - 1) * self.seconds_per_crop > _LONG_BATCH_SECONDS:
            step_aside()
        began = perf_counter()
        probabilities = self._classifier.probabilities(crops)
        metrics.CLASSIFY.observe(perf_counter() - began)
        return probabilities

    def predictions(
        self,
        probabilities: NDArray[np.float32],
        boxes: Sequence[Box | None],
        judgeable: Sequence[bool],
    ) -> list[Prediction]:
        found = []
        for row, box, is_judgeable in zip(probabilities.tolist(), boxes, judgeable, strict=True):
            best = row.index(confidence := max(row))
            sure = is_judgeable and self.model.is_sure(best, confidence)
            found.append(Prediction(self.model.labels[best], confidence, sure, box))
        return found

    def _detector_for(self, cropped: bool) -> FaceDetector | None:
        if cropped:
            return None
        if self._no_detector:
            raise NotReadyError(self._no_detector)
        return self._detector

    def _answer(
        self, images: Sequence[bytes], locate: Locate, claim: Claim
    ) -> list[Answer | SwarmlensError]:
        cuts = [self._cut(image, locate, claim) for image in images]
        crops = [one for cut in cuts if isinstance(cut, _Cut) for one in cut.crops]
        probabilities = self.probabilities(np.array(crops))
        answers: list[Answer | SwarmlensError] = []
        for cut in cuts:
            if isinstance(cut, _Cut):
                own, probabilities = (
                    probabilities[: len(cut.crops)],
                    probabilities[len(cut.crops) :],
                )
                predictions = self.predictions(own, cut.boxes, cut.judgeable)
                answers.append(Answer(cut.width, cut.height, predictions, own, cut.blank))
                metrics.ANSWERED.inc()
            else:
                answers.append(cut)
                metrics.REFUSED.inc()
        return answers

    def _cut(self, image: bytes, locate: Locate, claim: Claim) -> _Cut | SwarmlensError:
        # A picture decodes when it is first looked at, so that time is taken out of each stage.
        began = perf_counter()
        try:
            picture = Picture(image, self.model.crop.levels, claim.before_decoding)
            faces = locate(picture)
            located = perf_counter() - picture.decode_seconds
            crops = [crop(picture, self.model.crop, face) for face in faces]
            blank = not any(faces) and is_blank(picture)
        except (InvalidInputError, OverloadedError) as error:
            return type(error)(str(error))  # its tracebacks would keep the image alive
        finally:
            claim.release()
        metrics.CROP.observe(perf_counter() - picture.decode_seconds - located)
        metrics.DECODE.observe(picture.decode_seconds)
        if locate is not _whole_picture:
            metrics.DETECT.observe(located - began)
        judgeable = [
            can_be_judged(*one, self.model.visibility) for one in zip(crops, faces, strict=True)
        ]
        boxes = [_box(picture, face) for face in faces]
        return _Cut(picture.width, picture.height, boxes, crops, judgeable, blank)

    def _time_one_crop(self) -> float:
        blank = np.zeros((1, self.model.crop.height, self.model.crop.width, 3), np.uint8)
        began = perf_counter()
        self._classifier.probabilities(blank)
        return perf_counter() - began


def _whole_picture(picture: Picture) -> list[None]:
    return [None]


def _box(picture: Picture, face: Face | None) -> Box | None:
    """The part of the face that lies in the picture."""
    if face is None:
        return None
    left, right = (min(max(round(x), 0), picture.width) for x in (face.x, face.x + face.width))
    top, bottom = (min(max(round(y), 0), picture.height) for y in (face.y, face.y + face.height))
    return left, top, right - left, bottom - top
