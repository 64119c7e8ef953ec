"""Decides, once for each search, which images are learnt from and which ones judge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmlens.api.records import TEST, Image, SearchSpec
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.copies import components
from swarmlens_search.datasets.decoded import Findings
from swarmlens_search.datasets.fingerprints import like_any
from swarmlens_search.datasets.folds import LEAST_GROUPS, are_scarce, fewest_groups, with_folds
from swarmlens_search.datasets.library import StoredDataset
from swarmlens_search.datasets.splits import split
from swarmlens_search.families.pretrained import copies
from swarmlens_search.families.worker_jobs import TrainingData
from swarmlens_search.jobs.searches.specs import DEFAULT_SHARE, may_cross_validate
from swarmlens_search.jobs.searches.start_model import StartModel

# If copies by features would join more than this share of a class, they are one scene instead.
_MOST_SHARE_OF_A_GROUP = 0.3


def split_for(
    spec: SearchSpec,
    dataset: StoredDataset,
    findings: Findings,
    start: StartModel | None,
    *,
    needs_test_part: bool,
) -> Sequence[Image]:
    records, seen = [file.record for file in dataset.files], set[int]()
    if start:
        seen = like_any(findings.fingerprints, start.seen)
        seen |= {n for n, file in enumerate(dataset.files) if file.sha256 in start.seen_files}
    shares = (spec.test_share or 0, spec.validation_share or 0)
    if may_cross_validate(spec, dataset.summary):
        if not needs_test_part:
            pooled = split(records, findings, 0, 0, spec.seed)
            if start or fewest_groups(pooled) >= LEAST_GROUPS:
                return with_folds(pooled, spec.seed, seen)
        shares = (DEFAULT_SHARE, DEFAULT_SHARE)
    return split(records, findings, *shares, spec.seed, seen)


def pooled_if_scarce(data: TrainingData, images: Sequence[Image], seed: int) -> TrainingData:
    """A handful of validation images cannot choose among networks, so folds of both parts do."""
    pool = data.train.joined(data.validation)
    learnt = [replace(image, part="") if image.part == TEST else image for image in images]
    if not are_scarce(len(pool), len(data.labels)) or fewest_groups(learnt) < LEAST_GROUPS:
        return data
    folds = np.array([image.fold for image in with_folds(learnt, seed)], np.int32)
    return replace(data, train=pool, validation=pool[:0], folds=folds)


def with_copies_by_features(findings: Findings, dataset: StoredDataset, images: Pixels) -> Findings:
    """Joins mirrored and cropped copies, which thumbnails do not show to be alike."""
    rows = np.flatnonzero([not problem for problem in findings.problems])
    if not 2 * LEAST_GROUPS <= len(rows) <= copies.MOST_IMAGES:
        return findings
    nearness = copies.nearness(images, rows)
    labels = np.unique([dataset.files[row].record.label for row in rows], return_inverse=True)[1]
    for most in (copies.NEARNESS, copies.STRICT_NEARNESS):
        pairs = np.array(np.nonzero(nearness < most), np.intp)
        largest = np.bincount(components(len(rows), pairs)).max()
        if largest <= max(4, _MOST_SHARE_OF_A_GROUP * len(rows) / (labels.max() + 1)):
            break
    old = np.unique(findings.lookalikes, return_inverse=True)[1]
    return replace(findings, lookalikes=components(len(old), old[rows[pairs]])[old].tolist())
