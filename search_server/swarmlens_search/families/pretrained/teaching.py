"""Lets a head on frozen networks label new pictures, for a smaller network to learn from."""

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

_CROP_SIDES, _MOST_DEGREES = (0.5, 1.0), 30


class Lessons:
    """Crops and blends of training images, each with the teacher's probabilities."""

    def __init__(
        self, body: str, fitter: Fitter, shape: Shape, count: int, rng: np.random.Generator
    ) -> None:
        """The teacher is not searched for, so it knows nothing but the fitter's examples."""
        side, self._rng = fitter.images.shape[1], rng
        space = PretrainedSpace(PretrainedSpace.Settings(networks=body, input_side=side))
        teacher = space.decode(space.even_points()[0])
        graph, _ = classifier_graph(teacher.networks, side, fitter.head(fitter.fit(teacher)))
        session, pictures, answers = open_session(graph), [], []
        for pair in rng.choice(fitter.examples.rows, (count, 2)):
            picture, other = (self._varied(fitter.images[row]) for row in pair)
            if rng.random() < 0.5:
                share = rng.uniform(0, 0.5)
                picture = np.asarray(cv2.addWeighted(picture, 1 - share, other, share, 0), np.uint8)
            answers.append(session.run(None, {INPUT: picture[None]})[0][0])
            pictures.append(resize(picture, shape[1], shape[0]))
        self._pictures = np.array(pictures)
        self._cumulative: NDArray[np.float32] = np.cumsum(answers, axis=1)[:, :-1]

    def draw(self, count: int) -> tuple[Pixels, Classes]:
        """Labels are drawn by their probabilities, which teaches what those would on average."""
        some = self._rng.integers(len(self._pictures), size=count)
        classes = (self._rng.random((count, 1)) > self._cumulative[some]).sum(axis=1)
        return self._pictures[some], classes.astype(np.int32)

    def _varied(self, image: Pixels) -> Pixels:
        rng, side = self._rng, len(image)
        share, angle = rng.uniform(*_CROP_SIDES), rng.uniform(-_MOST_DEGREES, _MOST_DEGREES)
        centre = side * (0.5 + (1 - share) * rng.uniform(-0.5, 0.5, 2))
        matrix = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), angle, 1 / share), float)
        matrix[:, 2] += side / 2 - centre
        warped = cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
        return np.ascontiguousarray(warped[:, :: rng.choice([-1, 1])], np.uint8)
