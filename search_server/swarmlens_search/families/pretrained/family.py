"""Fits a linear head on a frozen backbone's features, and judges it by leaving groups out."""

import platform
import time
from dataclasses import astuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from scipy.special import log_softmax

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families import calibration
from swarmlens_search.families.family import Family, Graph
from swarmlens_search.families.pretrained import ridge
from swarmlens_search.families.pretrained.backbones import BACKBONES
from swarmlens_search.families.pretrained.features import features_of, widths_of
from swarmlens_search.families.pretrained.graph import classifier_graph
from swarmlens_search.families.pretrained.space import Pretrained
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import ExportJob, Trained, TrainingData, TrainJob

# A fit's time grows with the cube of its images.
MOST_IMAGES = 2000
_MOST_KERNEL_SETS = 6  # one for each backbone and size of the default space
# Ridge scores lie near 0 and 1, which this brings into the range that calibration searches.
_SCORES_TO_LOGITS = 10.0

_kernel_sets: dict[object, dict[str, ridge.Standardised]] = {}


class PretrainedFamily(Family):
    def train(self, job: TrainJob, images: Pixels) -> Trained:
        candidate, examples = job.candidate, _examples(job.data)
        assert isinstance(candidate, Pretrained)
        kinds = self._standardised(candidate, job.data, images, examples.rows)
        began = time.monotonic()  # All trials share the features, so they are not this one's cost.
        classes, weights = examples.classes, candidate.kinds
        groups = examples.rows if job.data.groups is None else job.data.groups[examples.rows]
        kernel = sum(weight * kinds[kind].kernel for kind, weight in weights.items())
        fit = ridge.fit(np.asarray(kernel), classes, groups, candidate.ridge)
        logits = (_SCORES_TO_LOGITS * fit.held_out).astype(np.float32)
        scale = calibration.logit_scale(logits, classes)
        logs = log_softmax(scale * logits, axis=1)
        parts = [kinds[kind].linear(weight * fit.duals) for kind, weight in weights.items()]
        head = [np.vstack([part[0] for part in parts]), fit.bias + sum(part[1] for part in parts)]
        arrays = [(scale * _SCORES_TO_LOGITS * array).astype(np.float32) for array in head]
        right, balance = logs.argmax(axis=1) == classes, 1 / np.bincount(classes)[classes]
        seconds = max(time.monotonic() - began, 1e-6)
        return Trained(
            weights=Weights(arrays, calibration.sure_thresholds(np.exp(logs), classes)).dump(),
            parameters=sum(array.size for array in arrays),
            images=job.images,
            validation_accuracy=float(right.mean()),
            validation_balanced_accuracy=float(np.average(right, weights=balance)),
            validation_loss=-float(
                np.average(logs[np.arange(len(logs)), classes], weights=balance)
            ),
            tolerates=(),
            seconds=seconds,
            seconds_per_image=1e-9,  # A fit is not made of steps, so all of its time is overhead.
            curve=(),
            platform=f"{platform.machine()}, onnxruntime {onnxruntime.__version__}",
        )

    def export(self, job: ExportJob, images: Pixels) -> Graph:
        return Graph(_graph(job.candidate, Weights.load(job.weights).arrays))

    def untrained_graph(self, candidate: Candidate, classes: int) -> bytes:
        assert isinstance(candidate, Pretrained)
        widths = widths_of(BACKBONES[candidate.backbone], candidate.image_size)
        shapes = (sum(widths[kind] for kind in candidate.kinds), classes), (classes,)
        return _graph(candidate, [np.zeros(shape, np.float32) for shape in shapes])

    def _standardised(
        self, candidate: Pretrained, data: TrainingData, images: Pixels, rows: NDArray[np.int32]
    ) -> dict[str, ridge.Standardised]:
        """A worker keeps them between trials, so that a trial is only one small fit."""
        key = (data.decoding, candidate.backbone, candidate.image_size, rows.tobytes())
        if key not in _kernel_sets:
            if len(_kernel_sets) == _MOST_KERNEL_SETS:
                del _kernel_sets[next(iter(_kernel_sets))]
            features = features_of(
                BACKBONES[candidate.backbone], images, rows, self.cache / "features"
            )
            _kernel_sets[key] = {kind: ridge.Standardised.of(one) for kind, one in features.items()}
        return _kernel_sets[key]


def _examples(data: TrainingData) -> Examples:
    """Leaving out needs no validation part, so that is learnt too. Large classes are cut first."""
    parts = data.train, data.validation
    both = Examples(*(np.concatenate(pair) for pair in zip(*map(astuple, parts), strict=True)))
    ranks = np.empty(len(both), np.intp)
    for label in np.unique(both.classes):
        own = np.flatnonzero(both.classes == label)
        ranks[own] = np.arange(len(own))
    return both[np.argsort(ranks, kind="stable")[:MOST_IMAGES]]


def _graph(candidate: Candidate, head: list[NDArray[np.float32]]) -> bytes:
    assert isinstance(candidate, Pretrained)
    backbone = BACKBONES[candidate.backbone]
    return classifier_graph(backbone, candidate.image_size, list(candidate.kinds), head)
