"""Lets a head on frozen networks label new pictures, for a smaller network to learn from."""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels, resize
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.pretrained.fitting import Fitter
from swarmlens_search.families.pretrained.graph import classifier_graph
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.families.space import Shape

# The teacher is many times slower than its pupil, so each of its answers is used this often.
USES_OF_A_LESSON = 12

_MOST_KEPT = 20_000
_CROP_SIDES, _MOST_DEGREES = (0.5, 1.0), 30


class Lessons:
    """Crops and blends of training images, each with the teacher's probabilities."""

    def __init__(self, body: str, fitter: Fitter, shape: Shape, rng: np.random.Generator) -> None:
        """The teacher is not searched for, so it knows nothing but the fitter's examples."""
        self._fitter, self._shape, self._rng, side = fitter, shape, rng, fitter.images.shape[1]
        space = PretrainedSpace(PretrainedSpace.Settings(networks=body, input_side=side))
        teacher = space.decode(space.even_points()[0])
        graph, _ = classifier_graph(teacher.networks, side, fitter.head(fitter.fit(teacher)))
        self._session, self._drawn = open_session(graph), 0
        self._lessons: deque[tuple[Pixels, NDArray[np.float32]]] = deque(maxlen=_MOST_KEPT)

    def draw(self, count: int) -> tuple[Pixels, Classes]:
        """Labels are drawn by their probabilities, which teaches what those would on average."""
        before, self._drawn = self._drawn, self._drawn + count
        for _ in range(-before // USES_OF_A_LESSON - -self._drawn // USES_OF_A_LESSON):
            self._lessons.append(self._new())
        some = (self._lessons[n] for n in self._rng.integers(len(self._lessons), size=count))
        pictures, cumulative = map(np.array, zip(*some, strict=True))
        classes = (self._rng.random((count, 1)) > cumulative).sum(axis=1)
        return pictures, classes.astype(np.int32)

    def _new(self) -> tuple[Pixels, NDArray[np.float32]]:
        rows = self._rng.choice(self._fitter.examples.rows, 2)
        picture, other = (self._varied(self._fitter.images[row]) for row in rows)
        share = max(0.0, self._rng.uniform(-0.5, 0.5))
        picture = np.asarray(cv2.addWeighted(picture, 1 - share, other, share, 0), np.uint8)
        ((probabilities,),) = self._session.run(None, {INPUT: picture[None]})
        return resize(picture, self._shape[1], self._shape[0]), np.cumsum(probabilities)[:-1]

    def _varied(self, image: Pixels) -> Pixels:
        rng, side = self._rng, len(image)
        share, angle = rng.uniform(*_CROP_SIDES), rng.uniform(-_MOST_DEGREES, _MOST_DEGREES)
        centre = side * (0.5 + (1 - share) * rng.uniform(-0.5, 0.5, 2))
        matrix = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), angle, 1 / share), float)
        matrix[:, 2] += side / 2 - centre
        warped = cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
        return np.ascontiguousarray(warped[:, :: rng.choice([-1, 1])], np.uint8)
