"""Exports a search's winner, and gathers its scores and what its user must be told."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy.special import softmax

from swarmlens.api.records import Image, Reference, Scores, Trial
from swarmlens.scoring.scores import score
from swarmlens.system.files import write_whole
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.datasets.splits import is_scored, with_predictions
from swarmlens_search.families.worker_jobs import Logits
from swarmlens_search.jobs.searches.exporter import Exporter
from swarmlens_search.jobs.searches.fold_scores import cross_validated_score
from swarmlens_search.jobs.searches.warnings import warning_on_gain, warning_on_guessing
from swarmlens_search.plans.fine_tuning import AFTER, BEFORE
from swarmlens_search.plans.plan import Outcome, Plan
from swarmlens_search.store.tracking import TrackedSearch

# An image is suspected if fits without it give another label this many times its own probability.
_LEAST_ODDS_AGAINST = 12
_MOST_SUSPECTS = 100


async def deliver(
    tracked: TrackedSearch,
    plan: Plan,
    exporter: Exporter,
    winner: Trial,
    outcome: Outcome,
    pixels: Pixels,
) -> dict[str, object]:
    """Returns the fields of the search that hold its result."""
    files, labels = tracked.files, exporter.labels
    images = await asyncio.to_thread(files.images)
    rows = np.flatnonzero(list(map(is_scored, images)))
    predicted, scores = list[str](), None
    folds = outcome.folds if any(image.fold for image in images) else 0
    if folds and outcome.scored is not None:
        predicted = [labels[number] for number in outcome.scored[rows].argmax(axis=1)]
        # A score on some of the classes would hide what the others have lost.
        if {image.label for image in filter(is_scored, images)} == set(labels):
            learnt_more = 1.0 if winner.folds else folds / (folds - 1)
            scores = cross_validated_score(labels, *_answers(images, predicted), learnt_more)
    exported = await exporter.export(winner, scores, folds if scores else 0, outcome.weights)
    predicted, test = predicted or list(exported.predicted), exported.model.test
    images, suspects = _with_suspects(with_predictions(images, predicted), labels, outcome.held_out)

    def write() -> None:
        write_whole(files.model, exported.file)
        files.save_images(images)

    await asyncio.to_thread(write)
    by_trial, answers, references = {winner.number: predicted}, {}, []
    for role, trial in plan.references(tracked.trials) if predicted else ():
        if trial.number not in by_trial:
            by_trial[trial.number] = list((await exporter.export(trial)).predicted)
        answers[role] = by_trial[trial.number]
        references.append(
            _reference(role, trial.number, score(labels, *_answers(images, answers[role])))
        )
    warnings = [*tracked.search.warnings, *outcome.warnings]
    warnings.append(warning_on_guessing(images, test, winner))
    if AFTER in answers:
        old = await asyncio.to_thread(lambda: Classifier(files.start_model.read_bytes()))
        given = await asyncio.to_thread(in_pieces, old.probabilities, pixels, rows)
        before = [labels[number] for number in given.argmax(axis=1)]
        number = next((r.trial for r in references if r.role == BEFORE), -1)
        references[:-1] = [_reference(BEFORE, number, score(labels, *_answers(images, before)))]
        warnings.append(warning_on_gain(images, before, answers[AFTER], old.model.labels))
    return asdict(exported.footprint) | {
        "test": test,
        "folds": folds,
        "terms": exported.model.terms,
        "references": tuple(references),
        "suspects": suspects,
        "warnings": tuple(filter(None, warnings)),
    }


def _answers(
    images: Sequence[Image], predicted: Sequence[str]
) -> tuple[Iterable[tuple[str, str]], Sequence[int]]:
    """Pairs each scored image's label with its answer, and also lists its group."""
    own = list(filter(is_scored, images))
    return zip((image.label for image in own), predicted, strict=True), [i.group for i in own]


def _reference(role: str, trial: int, scores: Scores) -> Reference:
    return Reference(role, trial, scores.accuracy, scores.balanced_accuracy)


def _with_suspects(
    images: list[Image], labels: Sequence[str], held_out: Logits | None
) -> tuple[list[Image], tuple[Image, ...]]:
    """Also lists the suspects, the likeliest first."""
    if held_out is None:
        return images, ()
    probabilities, numbers = softmax(held_out, axis=1), {x: n for n, x in enumerate(labels)}
    own = probabilities[np.arange(len(images)), [numbers[image.label] for image in images]]
    odds = probabilities.max(axis=1) / (own + 1e-12)
    rows = [row for row in np.argsort(-odds) if odds[row] >= _LEAST_ODDS_AGAINST]
    for row in rows:
        images[row] = replace(images[row], suspected=labels[probabilities[row].argmax()])
    return images, tuple(images[row] for row in rows[:_MOST_SUSPECTS])
