"""The usual OpenCV pipeline, which the peers run: full decode, and YuNet at 640 wide."""

import os

import cv2
import numpy as np

WIDTH = 640
CROP = 100


class OpenCvPipeline:
    def __init__(self, crop: int = CROP) -> None:
        self._crop = crop
        file = os.environ["SWARMLENS_FACE_DETECTOR"]
        self._detector = cv2.FaceDetectorYN.create(file, "", (WIDTH, WIDTH), 0.6, 0.3)
        self._size = (WIDTH, WIDTH)

    def faces(self, image: bytes) -> tuple[np.ndarray, np.ndarray]:
        """Boxes as x, y, width and height, and RGB crops."""
        bgr = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)
        scale = WIDTH / bgr.shape[1]
        size = (WIDTH, round(bgr.shape[0] * scale))
        if size != self._size:
            self._detector.setInputSize(size)
            self._size = size
        _, found = self._detector.detect(bgr if scale == 1 else cv2.resize(bgr, size))
        boxes = np.empty((0, 4), np.float32) if found is None else found[:, :4] / scale
        crops = np.empty((len(boxes), self._crop, self._crop, 3), np.uint8)
        for index, (x, y, width, height) in enumerate(boxes):
            side = max(2, round(float(max(width, height))))
            left, top = max(0, int(x + (width - side) / 2)), max(0, int(y + (height - side) / 2))
            square = bgr[
                min(top, len(bgr) - 1) : top + side, min(left, bgr.shape[1] - 1) : left + side
            ]
            crops[index] = cv2.cvtColor(cv2.resize(square, (self._crop,) * 2), cv2.COLOR_BGR2RGB)
        return boxes, crops
