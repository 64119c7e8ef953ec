"""The family that fits a linear head on frozen networks' features."""

import platform
import time

import numpy as np
import onnxruntime
from scipy.special import softmax

from swarmlens.api.records import Model
from swarmlens_core.pictures import Pixels
from swarmlens_search.families import calibration, unknown
from swarmlens_search.families.family import Family, Graph
from swarmlens_search.families.pretrained.fitting import Fitter, learnable
from swarmlens_search.families.pretrained.graph import (
    HEAD_NAMES,
    Head,
    classifier_graph,
    summaries_of,
)
from swarmlens_search.families.pretrained.space import Pretrained
from swarmlens_search.families.pretrained.updating import updated
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import ExportJob, Trained, TrainJob


class PretrainedFamily(Family):
    """A trial's weights are its `Head`, and then each image's row and held-out logits."""

    def train(self, job: TrainJob, images: Pixels) -> Trained:
        candidate, data = job.candidate, job.data
        assert isinstance(candidate, Pretrained)
        # A whole epoch also takes in the validation images.
        most = round((job.images or len(data.train)) * (1 + len(data.validation) / len(data.train)))
        fitter = Fitter(data, learnable(data, most), images, self.cache)
        classes, began = fitter.examples.classes, time.monotonic()
        if data.start:
            features = np.hstack([*fitter.features(candidate.networks).values()])
            groups, count = data.groups_of(fitter.examples.rows), len(data.labels)
            old = Head(*data.start.arrays)
            head, logits = updated(old, features, classes, groups, count, candidate.ridge)
            weights = Weights(list(head), data.start.thresholds_for(count))
        else:
            fitter.kinds(candidate)
            began = time.monotonic()  # All trials share the features, so they are not its cost.
            fitted = fitter.fit(candidate)
            logits, weights = fitted.held_out, Weights([], [])
            if job.needs_weights:
                head = fitter.head(fitted)
                if data.held_out is not None:  # These have had no part in choosing the candidate.
                    logits = data.held_out[fitter.examples.rows]
                    logits = logits * (scale := calibration.logit_scale(logits, classes))
                    head = head._replace(logit_scale=head.logit_scale * scale)
                thresholds = calibration.pooled_sure_thresholds(softmax(logits, axis=1), classes)
                weights = Weights(list(head), thresholds)
        if weights.arrays:
            weights.arrays.extend([fitter.examples.rows.astype(np.float32), logits])
        right = logits.argmax(axis=1) == classes
        return Trained(
            weights=weights.dump(),
            parameters=sum(network.backbone.parameters for network in candidate.networks),
            images=job.images,
            validation_accuracy=float(right.mean()),
            validation_balanced_accuracy=calibration.balanced_mean(right, classes),
            validation_loss=calibration.balanced_loss(logits, classes),
            tolerates=(),
            seconds=max(time.monotonic() - began, 1e-6),
            seconds_per_image=1e-9,  # A fit is not made of steps, so all of its time is overhead.
            curve=(),
            platform=f"{platform.machine()}, onnxruntime {onnxruntime.__version__}",
        )

    def export(self, job: ExportJob, images: Pixels) -> Graph:
        candidate, weights = job.candidate, Weights.load(job.weights)
        assert isinstance(candidate, Pretrained)
        if not weights.arrays:
            again = TrainJob(job.data, candidate, job.images, 0)
            weights = Weights.load(self.train(again, images).weights)
        *head, rows, _ = weights.arrays
        file, known = classifier_graph(candidate.networks, candidate.image_size, Head(*head))
        sample = learnable(job.data, min(len(rows), unknown.MOST_IMAGES))
        features = Fitter(job.data, sample, images, self.cache).features(candidate.networks)
        known = known._replace(examples=sample, summaries=summaries_of(features))
        return Graph(file, HEAD_NAMES, known, tuple(weights.sure_thresholds))

    def untrained_graph(self, candidate: Candidate, classes: int) -> Graph:
        assert isinstance(candidate, Pretrained)
        file, known = classifier_graph(candidate.networks, candidate.image_size, classes)
        return Graph(file, known=known)

    def restore(self, file: bytes, model: Model) -> Weights:
        return Weights.from_model_file(file, model)
