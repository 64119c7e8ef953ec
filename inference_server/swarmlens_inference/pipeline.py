"""From an encoded image to predictions: decode, locate, crop, classify."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.limits import MIB
from swarmlens.api.names import model_name
from swarmlens.api.records import Prediction, Verdict, locator_name
from swarmlens.datasets.overlap import within
from swarmlens.errors import InvalidInputError, NotReadyError, OverloadedError, SwarmlensError
from swarmlens_core.faces import Face
from swarmlens_core.locators import LOCATORS, FaceLocator, Locator
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Picture, Pixels
from swarmlens_core.runtime import CPU
from swarmlens_core.visibility import can_be_judged
from swarmlens_inference import metrics
from swarmlens_inference.blankness import are_blank, cells_of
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
Locate = Callable[[Picture], Sequence[Face]]

_WHOLE_PICTURE = Locator()


class Answer(NamedTuple):
    width: int
    height: int
    predictions: Sequence[Prediction]
    probabilities: NDArray[np.float32]
    blank: bool

    def verdict(self, frame: int) -> Verdict:
        return Verdict(frame, tuple(self.predictions), None, self.width, self.height, self.blank)


class _Crops(NamedTuple):
    width: int
    height: int
    boxes: list[Box | None]
    crops: list[Pixels]
    faces: list[Face | None]
    cells: Pixels | None  # A picture with a face needs none, as it cannot be blank.


class Pipeline:
    """Runs one model in service. It is safe to share between threads."""

    def __init__(self, file: Path, detector_file: Path | None, provider: str = CPU) -> None:
        self._classifier = Classifier(file.read_bytes(), provider)
        self.model = replace(self._classifier.model, name=model_name(file.stem))
        self.seconds_per_crop = min(self._time_one_crop() for _ in range(3))
        if (name := locator_name(self.model.crop)) not in LOCATORS:
            raise InvalidInputError(f"it needs the locator {name!r}: add that to SWARMLENS_PLUGINS")
        self._make_locator = partial(LOCATORS[name], detector_file, self.model.crop.region)
        self._locator: Locator | None = None
        self._why_no_locator = ""
        self.load_locator()
        if not self._locator:
            _log.warning("%s takes only cropped faces for now: %s", file.name, self._why_no_locator)

    def load_locator(self) -> None:
        """Does nothing if the model has its locator already."""
        try:
            self._locator = self._locator or self._make_locator()
        except NotReadyError as error:
            self._why_no_locator = str(error)

    def stills(self, images: Sequence[bytes], *, cropped: bool) -> list[Answer | SwarmlensError]:
        locator = self._locator_for(cropped)
        return self._answer(images, locator, locator.find, Claim(_STILLS_ALLOWANCE))

    def frame(
        self, image: bytes, time: float | None, tracker: FaceTracker, turn: Turn, *, cropped: bool
    ) -> Answer | SwarmlensError:
        """A frame that is cropped already, or has no capture time, is taken as a still."""
        if cropped or time is None:
            return self.stills([image], cropped=cropped)[0]
        locator, rule = self._locator_for(cropped=False), self.model.crop
        tracks: list[int] = []

        def follow(picture: Picture) -> Sequence[Face]:
            assert isinstance(locator, FaceLocator)
            picture.pixels(tracker.expected_scale(picture, time, rule.width / rule.face_scale))
            turn.wait()
            faces = tracker.find(locator.detector, picture, time)
            tracks.extend(tracker.identities.of(faces, time))
            turn.end()
            return faces

        claim = Claim(_FRAME_ALLOWANCE, turn.wait)
        locate = follow if isinstance(locator, FaceLocator) else locator.find
        (answer,) = self._answer([image], locator, locate, claim)
        if tracks and isinstance(answer, Answer):
            pairs = zip(answer.predictions, tracks, strict=True)
            return answer._replace(predictions=[replace(one, track=n) for one, n in pairs])
        return answer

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
        crops: Sequence[Pixels] | Pixels,
        boxes: Sequence[Box | None],
        faces: Sequence[Face | None],
    ) -> list[Prediction]:
        found = []
        for row, crop, box, face in zip(probabilities.tolist(), crops, boxes, faces, strict=True):
            best = row.index(confidence := max(row))
            sure = self.model.is_sure(best, confidence)
            sure = sure and can_be_judged(crop, face, best, self.model.visibility)
            unknown, labels = confidence < self.model.unknown_below, self.model.labels
            by_label = dict(zip(labels, row, strict=True))
            found.append(Prediction(labels[best], confidence, sure, box, unknown, by_label))
        return found

    def _locator_for(self, cropped: bool) -> Locator:
        if locator := _WHOLE_PICTURE if cropped else self._locator:
            return locator
        raise NotReadyError(self._why_no_locator)

    def _answer(
        self, images: Sequence[bytes], locator: Locator, locate: Locate, claim: Claim
    ) -> list[Answer | SwarmlensError]:
        found = [self._crop(image, locator, locate, claim) for image in images]
        read = [one for one in found if isinstance(one, _Crops)]
        probabilities = self.probabilities(np.array([crop for one in read for crop in one.crops]))
        blanks = iter(are_blank([one.cells for one in read if one.cells is not None]))
        answers: list[Answer | SwarmlensError] = []
        for one in found:
            if isinstance(one, _Crops):
                own, probabilities = (
                    probabilities[: len(one.crops)],
                    probabilities[len(one.crops) :],
                )
                predictions = self.predictions(own, one.crops, one.boxes, one.faces)
                blank = one.cells is not None and next(blanks)
                answers.append(Answer(one.width, one.height, predictions, own, blank))
                metrics.ANSWERED.inc()
            else:
                answers.append(one)
                metrics.REFUSED.inc()
        return answers

    def _crop(
        self, image: bytes, locator: Locator, locate: Locate, claim: Claim
    ) -> _Crops | SwarmlensError:
        # A picture decodes when it is first looked at, so that time is taken out of each stage.
        began = perf_counter()
        try:
            picture = Picture(image, self.model.crop.levels, claim.before_decoding)
            places = locate(picture)
            located = perf_counter() - picture.decode_seconds
            crops = [locator.crop(picture, self.model.crop, place) for place in places]
            faces = [place if locator.has_boxes else None for place in places]
            cells = None if any(faces) else cells_of(picture)
        except (InvalidInputError, OverloadedError) as error:
            return type(error)(str(error))  # its tracebacks would keep the image alive
        finally:
            claim.release()
        metrics.CROP.observe(perf_counter() - picture.decode_seconds - located)
        metrics.DECODE.observe(picture.decode_seconds)
        if locator.has_boxes:
            metrics.DETECT.observe(located - began)
        boxes = [
            face and (within(face[:4], picture.width, picture.height) or (0, 0, 0, 0))
            for face in faces
        ]
        return _Crops(picture.width, picture.height, boxes, crops, faces, cells)

    def _time_one_crop(self) -> float:
        blank = np.zeros((1, self.model.crop.height, self.model.crop.width, 3), np.uint8)
        began = perf_counter()
        self._classifier.probabilities(blank)
        return perf_counter() - began
