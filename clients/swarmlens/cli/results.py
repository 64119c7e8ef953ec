"""Results on standard output, as text or JSON."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from swarmlens.api.conversion import to_plain
from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import (
    ClassScores,
    Comparison,
    Dataset,
    FrontModel,
    Image,
    Job,
    Prediction,
    PublishedModel,
    Scores,
    Search,
    Trial,
    Verdict,
)
from swarmlens.cli.progress import clock_text
from swarmlens.scoring.evaluation import Evaluation
from swarmlens.system.text import printable, table_lines

_MOST_CLASSES_IN_A_MATRIX = 20
_MOST_PROBLEMS = 20


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_records(records: Iterable[object]) -> None:
    for record in records:
        print_json(to_plain(record))


def job_json(job: Job) -> dict[str, Any]:
    if not isinstance(job, Search):
        return to_plain(job)
    best, test = job.best, job.test
    return to_plain(job) | {
        "parameters": best and best.parameters,
        "validation_accuracy": best and best.validation_accuracy,
        "test_accuracy": test and test.accuracy,
        "test_balanced_accuracy": test and test.balanced_accuracy,
    }


def evaluation_json(result: Evaluation, same_as_search: int | None) -> dict[str, Any]:
    counts = {"faceless": result.faceless, "unreadable": result.unreadable}
    by_class = {"missed": result.missed, "surely": result.surely}
    agreement = {} if same_as_search is None else {"same_as_search": same_as_search}
    files = {"files": [vars(image) for image in result.images]}
    return to_plain(result.scores) | counts | by_class | agreement | files


def verdict_text(verdict: Verdict) -> str:
    if verdict.error:
        return f"error: {verdict.error}"
    return "; ".join(map(_prediction_text, verdict.predictions)) or "no face"


def _prediction_text(prediction: Prediction) -> str:
    doubt = "" if prediction.sure else " (unsure)"
    place = f" at {list(prediction.box)}" if prediction.box else ""
    if prediction.unknown:
        return f"unknown (unlike the training images; nearest is {prediction.label}){place}"
    return f"{prediction.label} {prediction.confidence:.0%}{doubt}{place}"


def print_search(search: Search) -> None:
    assert search.best, "only a search that has succeeded has a result"
    print(f"{id_of(search.name)}: {search.trials} trials in {clock_text(search.seconds)}")
    print(f"winner: {search.best.as_trained}; {search.best.parameters:,} parameters")
    print(f"model: {_size(search.size_bytes)}, {search.latency_ms:.2g} ms an image on one core")
    if search.terms:
        print(f"terms: {search.terms}")
    for cut in search.cuts:
        print(f"note: {cut}")
    _print_tuning(search)
    balanced = search.best.validation_balanced_accuracy
    aside = "" if balanced is None else f" (balanced {balanced:.2%})"
    if not search.folds:
        print(f"validation accuracy {search.best.validation_accuracy:.2%}{aside}")
    if search.test and search.folds:
        print(f"no images were set aside, so the score is by {search.folds}-fold cross-validation")
    if search.test:
        _print_scores("cross-validated accuracy" if search.folds else "test accuracy", search.test)
    if search.suspects:
        print("\nthese images may be mislabelled, the likeliest first:")
        rows = [[i.path, i.label, i.suspected] for i in search.suspects[:_MOST_PROBLEMS]]
        _print_table(["path", "label", "looks like"], rows)
    for warning in search.warnings:
        print(f"\nwarning: {printable(warning)}")


def _print_tuning(search: Search) -> None:
    scores = {reference.role: reference for reference in search.references}
    for role in filter(scores.get, ("before", "after")):
        print(
            f"{role} fine-tuning, on images that neither model saw: "
            f"accuracy {scores[role].test_accuracy:.2%}, "
            f"balanced {scores[role].test_balanced_accuracy:.2%}"
        )
    if search.best and "before" in scores and scores["before"].trial == search.best.number:
        print("the old model is kept: fine-tuning did no better on the validation recordings")


def print_written(file: Path | None) -> None:
    if file:
        print(f"\nwrote {printable(str(file))}")


def print_evaluation(result: Evaluation, same_as_search: int | None, *, of_faces: bool) -> None:
    _print_scores("accuracy", result.scores)
    labels = [c.label for c in result.scores.classes]
    shown = labels if len(labels) <= _MOST_CLASSES_IN_A_MATRIX else []
    columns: dict[str, list[object]] = {"class": list(result.surely)}
    if of_faces:
        columns["faces missed"] = [result.missed.get(label, 0) for label in result.surely]
    for given in shown:
        columns[f"surely {given}"] = [_percent(row[given]) for row in result.surely.values()]
    if len(columns) > 1:
        print()
        _print_table(list(columns), list(zip(*columns.values(), strict=True)))
    if result.faceless or result.unreadable:
        print(f"\nnot scored: {result.faceless:,} faceless, {result.unreadable:,} unreadable")
        print_images([image for image in result.images if image.problem][:_MOST_PROBLEMS])
    if same_as_search is not None:
        print(f"\n{same_as_search:,} of {len(result.images):,} predictions match the search's own")


def _print_scores(title: str, scores: Scores) -> None:
    print(
        f"{title} {scores.accuracy:.2%} on {scores.images:,} images (95% interval "
        f"{scores.accuracy_low:.2%} to {scores.accuracy_high:.2%})\n"
        f"balanced accuracy {scores.balanced_accuracy:.2%}, precision {scores.precision:.2%}, "
        f"recall {scores.recall:.2%}, F1 {scores.f1:.2%}\n"
    )
    header, labels = ["class", "precision", "recall", "F1"], [c.label for c in scores.classes]
    if len(labels) <= _MOST_CLASSES_IN_A_MATRIX:
        rows = [[*_class_cells(c), *c.predicted] for c in scores.classes]
        _print_table([*header, *(f"as {label}" for label in labels)], rows)
        return
    scored = sorted((c for c in scores.classes if c.images), key=lambda c: (c.recall, c.f1))
    rows = [[*_class_cells(c), _confusion(c, labels)] for c in scored[:_MOST_PROBLEMS]]
    print(f"the {len(rows)} weakest of {len(labels):,} classes; --json has them all:")
    _print_table([*header, "most taken for"], rows)


def _class_cells(scores: ClassScores) -> list[object]:
    return [scores.label, *map(_percent, (scores.precision, scores.recall, scores.f1))]


def _confusion(scores: ClassScores, labels: Sequence[str]) -> str:
    counts = zip(scores.predicted, labels, strict=True)
    count, label = max(pair for pair in counts if pair[1] != scores.label)
    return f"{label} ({count:,} of {scores.images:,})" if count else ""


def print_jobs(jobs: Sequence[Search | Comparison]) -> None:
    rows = []
    for job in jobs:
        methods = [job.spec.method] if isinstance(job, Search) else job.spec.methods
        scores = job_json(job)
        rows.append(
            [
                id_of(job.name),
                job.state.lower(),
                f"{job.create_time.astimezone():%Y-%m-%d %H:%M}",
                " v. ".join(map(method_label, methods)),
                job.trials,
                clock_text(job.seconds),
                *(_percent(scores.get(key)) for key in ("validation_accuracy", "test_accuracy")),
            ]
        )
    _print_table(["id", "state", "created", "method", "trials", "time", "validation", "test"], rows)


def print_trials(trials: Sequence[Trial]) -> None:
    _print_table(
        ["trial", "stage", "state", "validation", "epochs", "seconds", "candidate"],
        [
            [
                t.number,
                t.stage,
                t.state.lower() if t.same_as is None else f"same as {t.same_as}",
                "" if t.validation_accuracy is None else _percent(t.score),
                f"{t.epochs:.1f}",
                f"{t.seconds:.1f}",
                f"{t.description}: {t.error}" if t.error else t.description,
            ]
            for t in trials
        ],
    )


def print_front(front: Sequence[FrontModel]) -> None:
    _print_table(
        ["trial", "validation", "ms", "size", "candidate"],
        [
            [
                f"{m.trial.number} (winner)" if m.winner else m.trial.number,
                _percent(m.trial.score),
                f"{m.latency_ms:.3f}",
                _size(m.size_bytes),
                m.trial.as_trained,
            ]
            for m in front
        ],
    )


def print_stored(kept: Sequence[Dataset | PublishedModel]) -> None:
    _print_table(
        ["name", "size", "content"],
        [
            [
                one.name,
                _size(one.size_bytes),
                f"{one.images:,} images of {len(one.labels)} classes"
                if isinstance(one, Dataset)
                else f"from {id_of(one.search)}",
            ]
            for one in kept
        ],
    )


def print_images(images: Sequence[Image]) -> None:
    _print_table(
        ["path", "label", "part", "result"],
        [
            [i.path, i.label, f"fold {i.fold}" if i.fold else i.part, i.problem or i.predicted]
            for i in images
        ],
    )


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:.1f} MB" if size_bytes >= 1e7 else f"{size_bytes / 1000:,.0f} kB"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print("\n".join(table_lines(header, rows)))
