"""Fits a candidate's head on some of a dataset's images, and judges it by leaving groups out."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families import calibration
from swarmlens_search.families.pretrained import ridge
from swarmlens_search.families.pretrained.features import Features, features_of
from swarmlens_search.families.pretrained.graph import Head
from swarmlens_search.families.pretrained.space import Body, Pretrained
from swarmlens_search.families.worker_jobs import Logits, TrainingData

Places = NDArray[np.intp]

# A fit's time grows with the cube of its images.
MOST_IMAGES = 3000
# A worker keeps the kernels of this many images between jobs, so that a trial is one small fit.
_MOST_KEPT_IMAGES = 3600
# Ridge scores lie near 0 and 1, which this brings into the range that calibration searches.
_SCORES_TO_LOGITS = 10.0

_kept: dict[object, dict[str, ridge.Standardised]] = {}


def learnable(data: TrainingData, most: int = MOST_IMAGES) -> Examples:
    """Leaving groups out needs no validation part, so that is learnt too."""
    return data.train.joined(data.validation).evenly(min(most, MOST_IMAGES))


class Fitted(NamedTuple):
    candidate: Pretrained
    learnt: Places
    fit: ridge.Fit
    logit_scale: float
    # Each image has the logits that a fit without its group gives it.
    held_out: Logits
    loss: float


@dataclass(frozen=True)
class Fitter:
    """Places are indices into `examples`."""

    data: TrainingData
    examples: Examples
    images: Pixels
    cache: Path

    def features(self, body: Body) -> Features:
        return {
            kind: table
            for network in body
            for kind, table in features_of(
                network, self.images, self.examples.rows, self.cache / "features"
            ).items()
        }

    def fit(self, candidate: Pretrained, places: Places | None = None) -> Fitted:
        places = np.arange(len(self.examples)) if places is None else places
        classes = self.examples.classes[places]
        fit = ridge.fit(
            self._kernel(candidate, places, places),
            np.eye(len(self.data.labels))[classes],
            ridge.balanced_penalties(classes, candidate.ridge),
            self.groups(places),
        )
        logits = (_SCORES_TO_LOGITS * fit.held_out).astype(np.float32)
        scale = calibration.logit_scale(logits, classes)
        logits *= scale
        loss = calibration.balanced_loss(logits, classes)
        return Fitted(candidate, places, fit, scale * _SCORES_TO_LOGITS, logits, loss)

    def logits(self, fitted: Fitted, places: Places) -> Logits:
        scores = self._kernel(fitted.candidate, places, fitted.learnt) @ fitted.fit.duals
        return np.asarray(fitted.logit_scale * (scores + fitted.fit.bias), np.float32)

    def head(self, fitted: Fitted) -> Head:
        kinds, duals = self.kinds(fitted.candidate), fitted.fit.duals.astype(np.float32)
        parts = [(kinds[kind], weight**0.5) for kind, weight in fitted.candidate.kinds.items()]
        arrays = (
            np.hstack([kind.means for kind, _ in parts]),
            np.hstack([kind.scales * root for kind, root in parts]),
            np.vstack([root * (kind.scaled(fitted.learnt).T @ duals) for kind, root in parts]),
            fitted.fit.bias,
            fitted.logit_scale,
        )
        return Head(*(np.asarray(array, np.float32) for array in arrays))

    def kinds(self, candidate: Pretrained) -> dict[str, ridge.Standardised]:
        """Standardising takes no label into account, so it may look at all the examples."""
        key = (
            self.data.decoding,
            candidate.networks,
            self.examples.rows.tobytes(),
        )
        if key not in _kept:
            while sum(len(next(iter(k.values())).kernel) for k in _kept.values()) > (
                _MOST_KEPT_IMAGES
            ):
                del _kept[next(iter(_kept))]
            features = self.features(candidate.networks)
            _kept[key] = {kind: ridge.Standardised.of(one) for kind, one in features.items()}
        return _kept[key]

    def groups(self, places: Places) -> NDArray[np.integer]:
        """A class that has only one group cannot be left out, so its images stand alone."""
        rows, classes = self.examples.rows[places], self.examples.classes[places]
        groups = self.data.groups_of(rows).astype(np.int64)
        pairs = np.unique(groups * len(self.data.labels) + classes) % len(self.data.labels)
        is_lone = np.bincount(pairs)[classes] == 1
        return np.where(is_lone, groups.max() + 1 + rows, groups)

    def _kernel(self, candidate: Pretrained, rows: Places, columns: Places) -> ridge.Matrix:
        kinds = self.kinds(candidate)
        parts = (weight * kinds[kind].kernel for kind, weight in candidate.kinds.items())
        whole: ridge.Matrix = np.asarray(sum(parts))
        return whole.take(rows, axis=0).take(columns, axis=1)
