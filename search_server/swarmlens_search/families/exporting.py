"""Makes a trial's model file, and scores and times the file itself."""

import timeit
from dataclasses import replace
from functools import partial

import numpy as np

from swarmlens.scoring.scores import score
from swarmlens_core.model_file import INPUT, Classifier, with_metadata
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.families import family_of
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Exported, ExportJob, Footprint

_TIMED_ROUNDS, _RUNS_IN_A_ROUND = 5, 11


def export_and_score(job: ExportJob, decoded: Pixels) -> Exported:
    data, (graph, names) = job.data, family_of(job.candidate).export(job, decoded)
    model = replace(
        job.model,
        sure_thresholds=tuple(Weights.load(job.weights).sure_thresholds),
        recipe=job.model.recipe and replace(job.model.recipe, weight_names=names),
    )
    classifier = Classifier(with_metadata(graph, model))
    # The scores are those of the file itself, run as the inference server runs it.
    test, predicted = job.test, tuple[str, ...]()
    if len(test):
        numbers = in_pieces(classifier.probabilities, decoded, test.examples.rows).argmax(axis=1)
        predicted = tuple(data.labels[number] for number in numbers)
        truth = (data.labels[number] for number in test.examples.classes)
        pairs = zip(truth, predicted, strict=True)
        model = replace(model, test=score(data.labels, pairs, test.groups))
    file = with_metadata(graph, model, test.seen)
    return Exported(file, model, predicted, footprint_of(file))


def footprint_of(file: bytes) -> Footprint:
    session = open_session(file)
    image = {INPUT: np.zeros((1, *session.get_inputs()[0].shape[1:]), np.uint8)}
    runs = timeit.repeat(
        partial(session.run, None, image), number=1, repeat=_TIMED_ROUNDS * _RUNS_IN_A_ROUND
    )
    # The calmest round, since other trials share the machine.
    rounds = np.median(np.reshape(runs, (_TIMED_ROUNDS, -1)), axis=1)
    return Footprint(len(file), 1000 * float(rounds.min()))
