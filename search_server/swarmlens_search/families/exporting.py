"""Makes a trial's model file, and scores and times the file itself."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from swarmlens.scoring.scores import score
from swarmlens_core.model_file import INPUT, Classifier, with_metadata
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.families import family_of, unknown
from swarmlens_search.families.boundary import Boundary
from swarmlens_search.families.family import Graph
from swarmlens_search.families.teaching import Lessons
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Exported, ExportJob, Footprint, FootprintJob

_TIMED_ROUNDS, _MOST_RUNS_IN_A_ROUND, _SECONDS_OF_A_ROUND = 5, 11, 0.02


def export_and_score(job: ExportJob, decoded: Pixels) -> Exported:
    data, graph = job.data, family_of(job.candidate).export(job, decoded)
    guarded = _guarded(graph, job, decoded)
    model = replace(
        job.model,
        sure_thresholds=graph.sure_thresholds or tuple(Weights.load(job.weights).sure_thresholds),
        recipe=job.model.recipe and replace(job.model.recipe, weight_names=graph.weight_names),
        unknown_below=unknown.unknown_below(len(data.labels)),
    )
    # The scores are those of the file itself, run as the inference server runs it.
    test, predicted = job.test, tuple[str, ...]()
    if len(test):
        answer = partial(
            in_pieces, Classifier(with_metadata(guarded, model)).probabilities, decoded
        )
        with ThreadPoolExecutor(job.scorers) as threads:
            shares = filter(len, np.array_split(test.examples.rows, job.scorers))
            numbers = np.vstack(list(threads.map(answer, shares))).argmax(axis=1)
        predicted = tuple(data.labels[number] for number in numbers)
        truth = (data.labels[number] for number in test.examples.classes)
        pairs = zip(truth, predicted, strict=True)
        model = replace(model, test=score(data.labels, pairs, test.groups))
    file = with_metadata(guarded, model, test.seen)
    return Exported(file, model, predicted, _footprint_of(file))


def foretold_footprint(job: FootprintJob) -> Footprint:
    graph = family_of(job.candidate).untrained_graph(job.candidate, job.classes)
    graph = Graph(graph) if isinstance(graph, bytes) else graph
    return _footprint_of(unknown.Guard(graph.file, graph.known).file(None, job.classes))


def _guarded(graph: Graph, job: ExportJob, decoded: Pixels) -> bytes:
    data, known = job.data, graph.known
    guard = unknown.Guard(graph.file, known)
    sample = known.examples or data.train.joined(data.validation).evenly(unknown.MOST_IMAGES)
    pictures, classes = [decoded[row] for row in sample.rows], sample.classes
    groups, rng = data.groups_of(sample.rows), np.random.default_rng(0)
    if synthesiser := job.recipe.synthesiser(data.photos(decoded), rng):
        # The network has learnt from drawings, which are far more varied than the photos.
        drawn, targets = Lessons(synthesiser, job.candidate.shape, rng, 1).draw(unknown.MOST_IMAGES)
        has_class = targets.max(axis=1) == 1
        pictures = list(drawn[has_class])
        classes = targets[has_class].argmax(axis=1).astype(np.int32)
        groups = np.arange(len(pictures), dtype=np.int32)
    summaries = guard.summaries(pictures) if known.summaries is None else known.summaries
    contrasts = np.array([unknown.contrast_of(picture) for picture in pictures], np.float32)
    familiar = unknown.Familiar.fit(summaries, classes, groups, contrasts, known.least_reach)
    if data.start and data.start.familiar:
        familiar = familiar.joined(data.start.familiar)
    elif data.start:  # What the old model knew is not on record, so only blank pictures are told.
        familiar = familiar._replace(reach=np.array(np.inf, np.float32))
    scale = job.model.crop.face_scale
    false = synthesiser.false_finds(unknown.MOST_IMAGES, scale) if synthesiser else []
    boundary = Boundary.fit(summaries, guard.summaries(false)) if false else None
    return guard.file(familiar, len(data.labels), boundary)


def _footprint_of(file: bytes) -> Footprint:
    session = open_session(file)
    image = {INPUT: np.zeros((1, *session.get_inputs()[0].shape[1:]), np.uint8)}
    # Other trials share the machine, so this takes the thread's own time, in its calmest round.
    timer = timeit.Timer(partial(session.run, None, image), timer=time.thread_time)
    each = min(_MOST_RUNS_IN_A_ROUND, 1 + int(_SECONDS_OF_A_ROUND / (timer.timeit(1) + 1e-6)))
    rounds = np.median(np.reshape(timer.repeat(_TIMED_ROUNDS * each, 1), (_TIMED_ROUNDS, -1)), 1)
    return Footprint(len(file), 1000 * float(rounds.min()))
