"""Writes the frames, with their boxes and labels, as a video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swarmlens.api.records import Prediction
from swarmlens.errors import InvalidInputError
from swarmlens.system.opencv import cv2
from swarmlens.watch.colours import MASK_COLOURS, Colour
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Output
from swarmlens.watch.outputs.video_writer import VideoWriter

_CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_DEFAULT_RATE = 15.0
_MOST_SECONDS_OF_A_GAP = 2
_BGR = {Colour.GREEN: (90, 200, 40), Colour.YELLOW: (20, 200, 250), Colour.RED: (70, 70, 240)}
_OTHER_BGR, _UNSURE_BGR = (250, 180, 90), (190, 190, 190)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_ROWS_FOR_LABELS = 3
_Box = tuple[int, ...]
_NO_BOX = (0, 0, 0, 0)


class AnnotatedVideo(Output):
    def __init__(self, file: Path, rate: float | None) -> None:
        if file.exists():  # It could be the very video that is being read.
            raise InvalidInputError(f"{file} exists: remove it or choose another name")
        if file.suffix.lower() not in _CODECS:
            raise InvalidInputError(f"{file} must end in one of {', '.join(_CODECS)}")
        self._rate = round(rate or _DEFAULT_RATE, 2)  # MPEG-4 cannot state every finer rate.
        self._writer = VideoWriter(file, _CODECS[file.suffix.lower()], self._rate)
        self._size: tuple[int, int] | None = None
        self._filled_until: float | None = None

    def show(self, observation: Observation) -> None:
        frame, verdict = observation.shot.frame, observation.verdict
        if not frame.image or (verdict and isinstance(verdict.error, InvalidInputError)):
            return
        repeats = self._repeats(observation.shot.taken) if frame.live else 1
        if not repeats:
            return
        pixels = cv2.imdecode(np.frombuffer(frame.image, np.uint8), cv2.IMREAD_COLOR)
        if pixels is None:
            return
        _draw(pixels, verdict.predictions if verdict else ())
        height, width = pixels.shape[:2]
        self._size = self._size or (width + width % 2, height + height % 2)  # Codecs need it even.
        self._writer.write(cv2.resize(pixels, self._size), repeats)

    def close(self) -> None:
        self._writer.close()

    def _repeats(self, taken: float) -> int:
        """A camera's frames come unevenly, so they are dropped or repeated to keep its pace."""
        filled = max(self._filled_until or taken, taken - _MOST_SECONDS_OF_A_GAP)
        repeats = max(0, int((taken - filled) * self._rate + 1))
        self._filled_until = filled + repeats / self._rate
        return repeats


def _draw(pixels: "cv2.typing.MatLike", predictions: Sequence[Prediction]) -> None:
    scale, labels = max(1.0, pixels.shape[1] / 640), list[_Box]()
    for prediction in predictions:
        cv2.rectangle(pixels, prediction.box or _NO_BOX, _colour(prediction), round(2 * scale))
    for prediction in predictions:
        text = _caption(prediction)
        (width, height), below = cv2.getTextSize(text, _FONT, 0.5 * scale, round(scale))
        size = (width + 2 * below, height + 2 * below)
        if place := _free_place(prediction.box or _NO_BOX, size, pixels.shape[1::-1], labels):
            labels.append(place)
            cv2.rectangle(pixels, place, _colour(prediction), cv2.FILLED)
            at = (place[0] + below, place[1] + height + below // 2)
            cv2.putText(pixels, text, at, _FONT, 0.5 * scale, (0, 0, 0), round(scale), cv2.LINE_AA)


def _colour(prediction: Prediction) -> tuple[int, int, int]:
    known = _BGR.get(MASK_COLOURS.get(prediction.label, Colour.OFF), _OTHER_BGR)
    return known if prediction.sure else _UNSURE_BGR


def _caption(prediction: Prediction) -> str:
    if prediction.unknown:
        return "unknown"
    return f"{prediction.label}{'' if prediction.sure else '?'} {prediction.confidence:.0%}"


def _free_place(box: _Box, size: _Box, picture: _Box, labels: list[_Box]) -> _Box | None:
    """The nearest row above or below the box in which a label covers no other."""
    (x, y, _, down), (width, height) = box, size
    left = max(0, min(x, picture[0] - width))
    for row in range(_ROWS_FOR_LABELS):
        for wanted in (y - (row + 1) * height, y + down + row * height):
            top = max(0, min(wanted, picture[1] - height))
            if not any(
                a < left + width and left < a + w and b < top + height and top < b + h
                for a, b, w, h in labels
            ):
                return left, top, width, height
    return None
