"""Writes the frames, with their boxes and labels, as a video."""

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
        for prediction in verdict.predictions if verdict else ():
            _draw(pixels, prediction)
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


def _draw(pixels: "cv2.typing.MatLike", prediction: Prediction) -> None:
    known = _BGR.get(MASK_COLOURS.get(prediction.label, Colour.OFF), _OTHER_BGR)
    colour = known if prediction.sure else _UNSURE_BGR
    scale = max(1.0, pixels.shape[1] / 640)
    x, y, width, height = prediction.box or (0, 0, 0, 0)
    cv2.rectangle(pixels, (x, y), (x + width, y + height), colour, round(2 * scale))
    text = f"{prediction.label}{'' if prediction.sure else '?'} {prediction.confidence:.0%}"
    (text_width, text_height), below = cv2.getTextSize(text, _FONT, 0.5 * scale, round(scale))
    x = max(0, min(x, pixels.shape[1] - text_width - 2 * below))
    top = max(0, y - text_height - 2 * below)
    corner = (x + text_width + 2 * below, top + text_height + 2 * below)
    cv2.rectangle(pixels, (x, top), corner, colour, cv2.FILLED)
    origin = (x + below, top + text_height + below // 2)
    cv2.putText(pixels, text, origin, _FONT, 0.5 * scale, (0, 0, 0), round(scale), cv2.LINE_AA)
