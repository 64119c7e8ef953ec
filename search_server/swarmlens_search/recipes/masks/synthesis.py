"""Makes equal numbers of faces with a mask, a wrong mask and none, from real and drawn masks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.faces import shared_detector
from swarmlens_core.pictures import Pixels
from swarmlens_search.recipes.masks import conditions, distractions, framing, grafts
from swarmlens_search.recipes.masks.canvas import Canvas
from swarmlens_search.recipes.masks.cloth import recolour_blue
from swarmlens_search.recipes.masks.collages import collage
from swarmlens_search.recipes.masks.drawing import Dresser
from swarmlens_search.recipes.masks.false_faces import false_faces
from swarmlens_search.recipes.masks.hands import hand, textured_hand
from swarmlens_search.recipes.masks.things import replace_by_things
from swarmlens_search.recipes.recipe import Photos, Synthesiser, Targets

WRONG, MASKED, BARE = LABELS = ("incorrect_mask", "mask", "no_mask")

# This share of a class is made from bare faces, if the dataset has photos of that class as well.
_DRAWN_SHARE = {WRONG: 0.92, MASKED: 0.62, BARE: 1.0}
_GRAFTED_SHARE = {WRONG: 0.28, MASKED: 0.25, BARE: 0.12}  # of those
_SHARE_OF_THINGS, _SHARE_OF_WHOLE_HEADS = 0.1, 0.2
_SHARE_OF_COLLAGES = 0.65  # of a teacher's lessons
_LEAST_FINDS_IN_A_HEAP = 8  # Real photos give about 20, and plain ones may give none.
_MOST_LOOKED_THROUGH = 10_000
# These are the eyes, the tip of the nose and the corners of the mouth in an average crop.
_USUAL_MARKS = np.array(
    [(0.37, 0.42), (0.63, 0.42), (0.5, 0.55), (0.39, 0.67), (0.61, 0.67)], np.float32
)


class FaceSynthesiser(Synthesiser):
    def __init__(self, photos: Photos, rng: np.random.Generator) -> None:
        decoded, self._marks, train, self._detector = photos
        self._decoded, self._rng, self._all = decoded, rng, train.rows
        self._rows = {label: train.rows[train.classes == n] for n, label in enumerate(LABELS)}
        bare = self._rows[BARE][:_MOST_LOOKED_THROUGH]
        self._whole = bare[[framing.is_whole(decoded[row]) for row in bare]]

    def new(self) -> tuple[Pixels, Targets]:
        if self._rng.random() < _SHARE_OF_THINGS:
            canvas = Canvas(self._decoded[0], _USUAL_MARKS, self._rng)
            replace_by_things(canvas, lambda: self._one_of(self._all))
            targets = np.full(len(LABELS), 1 / len(LABELS), np.float32)
        else:
            number = self._rng.integers(len(LABELS))
            canvas, targets = self._face(LABELS[number]), np.eye(len(LABELS), dtype="f4")[number]
        if canvas.chance(0.2):
            framing.cut_off(canvas)
        return np.clip(canvas.pixels, 0, 255).astype(np.uint8), targets

    def new_for_teacher(self) -> tuple[Pixels, Targets | None]:
        if not len(self._rows[MASKED]) or self._rng.random() > _SHARE_OF_COLLAGES:
            return self.new()
        canvas = self._bare() if self._rng.random() < 0.75 else self._face(self._rng.choice(LABELS))
        collage(canvas, self._bare, self._recoloured_mask)
        return np.clip(canvas.pixels, 0, 255).astype(np.uint8), None

    def false_finds(self, count: int, face_scale: float) -> list[Pixels]:
        detector, found = shared_detector(self._detector), list[Pixels]()
        for _ in range(count // _LEAST_FINDS_IN_A_HEAP):
            if len(found) < count:
                found += false_faces(detector, self._decoded, self._all, face_scale, self._rng)
        return list(map(self.varied, found))

    def _recoloured_mask(self) -> Canvas:
        if (canvas := self._sharp_mask(3)).chance(0.5):
            recolour_blue(canvas)
        return canvas

    def varied(self, picture: Pixels) -> Pixels:
        conditions.light(canvas := Canvas(picture, _USUAL_MARKS, self._rng))
        return conditions.photograph(canvas)

    def _face(self, label: str) -> Canvas:
        if not len(self._rows[label]) or self._rng.random() < _DRAWN_SHARE[label]:
            canvas = self._bare()
            skin = canvas.skin()
            if not (canvas.chance(_GRAFTED_SHARE[label]) and self._graft(canvas, label)):
                has_donor = len(self._rows[MASKED]) and label != BARE and canvas.chance(0.45)
                _dress(canvas, label, self._sharp_mask(3) if has_donor else None)
        else:
            canvas = self._sharp_mask(2) if label == MASKED else self._one_of(self._rows[label])
            skin = canvas.skin()
            if canvas.chance(0.6):
                recolour_blue(canvas)
        if label == BARE and canvas.chance(0.18):
            textured_hand(canvas, self._one_of(self._rows[BARE]))
        if label != BARE and canvas.chance(0.06):
            hand(canvas, skin, (canvas.either_side() * canvas.between(0.6, 1.1), 1.7))
        if canvas.chance(0.12):
            distractions.glasses(canvas)
        if canvas.chance(0.4):
            conditions.turn_head(canvas)
        return canvas

    def _bare(self) -> Canvas:
        is_whole = len(self._whole) and self._rng.random() < _SHARE_OF_WHOLE_HEADS
        canvas = self._one_of(self._whole if is_whole else self._rows[BARE])
        if canvas.chance(0.7):
            conditions.expose(canvas)
        if len(self._whole) and not is_whole and canvas.chance(0.75):
            framing.surround(canvas, self._one_of(self._whole))
        return canvas

    def _sharp_mask(self, among: int) -> Canvas:
        """Most faces in a scene are tiny, and the few large ones show what cloth looks like."""
        rows = self._rng.choice(self._rows[MASKED], among)
        details = [cv2.norm(self._decoded[row, 2:], self._decoded[row, :-2]) for row in rows]
        return self._one_of(rows[np.argmax(details), None])

    def _one_of(self, rows: NDArray[np.int32]) -> Canvas:
        row = rows[self._rng.integers(len(rows))]
        return Canvas(self._decoded[row], self._marks[row], self._rng)

    def _graft(self, canvas: Canvas, label: str) -> bool:
        """Says whether it could be done."""
        if label != BARE and not len(self._rows[MASKED]):
            return False
        donor = self._bare() if label == BARE else self._sharp_mask(3)
        if not grafts.can_be_grafted(canvas, donor):
            return False
        if label != BARE and canvas.chance(0.6):
            recolour_blue(donor)
        wrongly = grafts.graft_pulled_down if canvas.chance(0.8) else grafts.graft_pulled_up
        (wrongly if label == WRONG else grafts.graft_whole)(canvas, donor)
        return True


def _dress(canvas: Canvas, label: str, donor: Canvas | None) -> None:
    """Whatever can go with any label does, so that only the mask tells them apart."""
    if canvas.chance(0.15):
        conditions.darken_skin(canvas)
    skin, dresser, draw = canvas.skin(), Dresser(canvas, donor), canvas.between
    for probability, add in (
        (0.14, distractions.beard),
        (0.1, distractions.hat),
        (0.18 if label == BARE else 0.12, distractions.scarf),
    ):
        if canvas.chance(probability):
            add(canvas)
    if label == MASKED:
        dresser.well()
    elif label == WRONG:
        dresser.wrongly()
    elif canvas.chance(0.15):
        hand(canvas, skin, (draw(-0.45, 0.45), draw(0.7, 1.6)))
    elif canvas.chance(0.12):
        distractions.cup(canvas, skin)
