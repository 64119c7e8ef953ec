"""Makes equal numbers of faces with a mask, a wrong mask and none, from real and drawn masks."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes, Examples
from swarmlens_search.recipes.masks import conditions, distractions, drawing, grafts
from swarmlens_search.recipes.masks.canvas import Canvas
from swarmlens_search.recipes.masks.cloth import recolour_blue

WRONG, MASKED, BARE = LABELS = ("incorrect_mask", "mask", "no_mask")

# How many are made from bare faces, if the dataset has photos of that class as well.
_DRAWN_SHARE = {WRONG: 0.78, MASKED: 0.5, BARE: 1.0}
_GRAFTED_SHARE = {WRONG: 0.45, MASKED: 0.4, BARE: 0.1}  # of those
_RECENT_FACES = 4096


class FaceSynthesiser:
    def __init__(
        self, decoded: Pixels, marks: NDArray[np.float32], train: Examples, rng: np.random.Generator
    ) -> None:
        self._decoded, self._marks, self._rng = decoded, marks, rng
        self._rows = {label: train.rows[train.classes == n] for n, label in enumerate(LABELS)}
        self._recent: deque[tuple[Pixels, int]] = deque(maxlen=_RECENT_FACES)

    def take(self, count: int) -> tuple[Pixels, Classes]:
        """Drawing costs as much as training, so half are recent faces again."""
        rng, recent = self._rng, self._recent
        again = min(count // 2, len(recent))
        faces = [recent[index] for index in rng.integers(0, len(recent) or 1, again)]
        for number in rng.integers(len(LABELS), size=count - again):
            recent.append((self._face(LABELS[number]), int(number)))
            faces.append(recent[-1])
        images, classes = zip(*(faces[index] for index in rng.permutation(count)), strict=True)
        return np.stack(images), np.array(classes, np.int32)

    def _face(self, label: str) -> Pixels:
        if not len(self._rows[label]) or self._rng.random() < _DRAWN_SHARE[label]:
            canvas = self._photo(BARE)
            if not (canvas.chance(_GRAFTED_SHARE[label]) and self._graft(canvas, label)):
                _dress(canvas, label)
        else:
            canvas = self._photo(label)
        if canvas.chance(0.12):
            distractions.glasses(canvas)
        conditions.light(canvas)
        if canvas.chance(0.5):
            conditions.turn_head(canvas)
        return conditions.photograph(canvas)

    def _photo(self, label: str) -> Canvas:
        row = self._rows[label][self._rng.integers(len(self._rows[label]))]
        canvas = Canvas(self._decoded[row], self._marks[row], self._rng)
        if label != BARE and canvas.chance(0.75):
            recolour_blue(canvas)
        return canvas

    def _graft(self, canvas: Canvas, label: str) -> bool:
        """Whether it could be done."""
        source = BARE if label == BARE else MASKED
        if not len(self._rows[source]):
            return False
        donor = self._photo(source)
        if is_possible := grafts.can_be_grafted(canvas, donor):
            (grafts.graft_pulled_down if label == WRONG else grafts.graft_whole)(canvas, donor)
        return is_possible


def _dress(canvas: Canvas, label: str) -> None:
    """Whatever can go with any label does, so that only the mask tells them apart."""
    if canvas.chance(0.2):
        conditions.darken_skin(canvas)
    skin = canvas.skin()
    for probability, add in ((0.14, distractions.beard), (0.1, distractions.hat)):
        if canvas.chance(probability):
            add(canvas)
    if canvas.chance(0.09 if label == BARE else 0.04):
        distractions.scarf(canvas)
    if label == MASKED:
        drawing.wear_well(canvas)
    elif label == WRONG:
        drawing.wear_wrongly(canvas)
    elif canvas.chance(0.22):
        distractions.hand(canvas, skin)
    elif canvas.chance(0.1):
        distractions.cup(canvas, skin)
    if label != BARE and canvas.chance(0.08):
        distractions.hand(canvas, skin, lower=0.6)
