"""Keeps a stock of new pictures with their targets, which a teacher may help to give."""

from collections import deque

import cv2
import numpy as np

from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels, resize
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.space import Shape
from swarmlens_search.recipes.recipe import Synthesiser, Targets

# A teacher is many times slower than its pupil, so each of its answers is used this often.
USES_OF_A_LESSON = 12
# Drawing a picture costs about as much as training a small network on it.
USES_OF_A_DRAWING = 3

_MOST_KEPT = 8000
_CROP_SIDES, _MOST_DEGREES = (0.5, 1.0), 30


class Lessons:
    """`teacher` is an ONNX graph that takes the synthesiser's pictures."""

    def __init__(
        self,
        synthesiser: Synthesiser,
        shape: Shape,
        rng: np.random.Generator,
        uses: int = USES_OF_A_LESSON,
        teacher: bytes = b"",
    ) -> None:
        self._synthesiser, self._shape, self._rng, self._uses = synthesiser, shape, rng, uses
        self._teacher, self._drawn = open_session(teacher) if teacher else None, 0
        self._stock: deque[tuple[Pixels, Targets]] = deque(maxlen=_MOST_KEPT)

    def draw(self, count: int) -> tuple[Pixels, Targets]:
        before, self._drawn = self._drawn, self._drawn + count
        some = [self._new() for _ in range(-before // self._uses - -self._drawn // self._uses)]
        self._stock.extend(some)
        some += (
            self._stock[n] for n in self._rng.integers(len(self._stock), size=count - len(some))
        )
        pictures, targets = zip(*(some[n] for n in self._rng.permutation(count)), strict=True)
        return np.stack([self._synthesiser.varied(one) for one in pictures]), np.stack(targets)

    def _new(self) -> tuple[Pixels, Targets]:
        picture, own = (
            self._synthesiser.new_for_teacher if self._teacher else self._synthesiser.new
        )()
        opinions = [] if own is None else [own]
        if self._teacher:
            opinions.append(self._teacher.run(None, {INPUT: picture[None]})[0][0])
        return resize(picture, self._shape[1], self._shape[0]), np.mean(opinions, axis=0)


class CropsAndBlends(Synthesiser):
    """This suits any task, since it leaves the labelling to a teacher."""

    def __init__(self, images: Pixels, train: Examples, rng: np.random.Generator) -> None:
        self._images, self._rows, self._rng = images, train.rows, rng

    def new(self) -> tuple[Pixels, None]:
        picture, other = (self._cropped(self._images[r]) for r in self._rng.choice(self._rows, 2))
        share = max(0.0, self._rng.uniform(-0.5, 0.5))
        return np.asarray(cv2.addWeighted(picture, 1 - share, other, share, 0), np.uint8), None

    def _cropped(self, image: Pixels) -> Pixels:
        rng, side = self._rng, len(image)
        share, angle = rng.uniform(*_CROP_SIDES), rng.uniform(-_MOST_DEGREES, _MOST_DEGREES)
        centre = side * (0.5 + (1 - share) * rng.uniform(-0.5, 0.5, 2))
        matrix = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), angle, 1 / share), float)
        matrix[:, 2] += side / 2 - centre
        warped = cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
        return np.ascontiguousarray(warped[:, :: rng.choice([-1, 1])], np.uint8)
