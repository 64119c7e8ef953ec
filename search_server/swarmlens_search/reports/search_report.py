"""The report of one search."""

from collections.abc import Sequence
from itertools import accumulate

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Search, Trial, TrialState
from swarmlens_search.families.space import Space
from swarmlens_search.reports.document import Chart, Line, Report, Section, Table
from swarmlens_search.reports.evidence import Evidence
from swarmlens_search.reports.paper_sections import hybrid_section, screening_section
from swarmlens_search.reports.result_sections import (
    judgement,
    mistakes_section,
    score_kind,
    scores_section,
)
from swarmlens_search.store.ranking import can_win, ranked

_CURVES = 4
_MOST_LABELS = 6
_TRIAL_FIELDS = {
    "name": "",
    "stage": "",
    "generation": "d",
    "state": "",
    "same_as": "d",
    "validation_accuracy": ".2%",
    "validation_balanced_accuracy": ".2%",
    "validation_loss": ".4f",
    "parameters": ",",
    "effort": ".3g",
    "seconds": ".1f",
    "seed": "d",
    "space": "",
}


def search_report(
    search: Search, trials: Sequence[Trial], space: Space, evidence: Evidence
) -> Report:
    spec, best, test = search.spec, search.best, search.test
    headlines = [(f"{score_kind(search)} accuracy", f"{test.accuracy:.2%}")] if test else []
    sections = [judgement(search)]
    if test:
        sections += [scores_section(search, test, evidence), mistakes_section(evidence)]
    sections += [s for s in (hybrid_section(search, trials), screening_section(trials)) if s]
    if best:
        if not search.folds:
            headlines.append(("validation accuracy", f"{best.validation_accuracy:.2%}"))
        headlines.append(("parameters", f"{best.parameters:,}"))
        sections.append(_progress(trials, best, has_folds=bool(search.folds)))
        sections += [_size(trials, best, evidence), _winner(best, space)]
    if search.size_bytes:
        headlines.append(("model file", f"{search.size_bytes / 1e6:.3g} MB"))
    headlines += [("trials", f"{search.trials:,}"), ("minutes", f"{search.seconds / 60:.1f}")]
    subtitle = f"{method_label(spec.method)} on {spec.space}, seed {spec.seed}"
    if data := search.data:
        more = f" and {len(data.labels) - _MOST_LABELS} more" * (len(data.labels) > _MOST_LABELS)
        images, labels = data.train + data.validation + data.test, data.labels[:_MOST_LABELS]
        subtitle = f"{images:,} images of {', '.join(labels)}{more}; {subtitle}"
    return Report(
        f"Search {id_of(search.name)}", subtitle, headlines, [*sections, _setup(search, trials)]
    )


def score_name(trial: Trial) -> str:
    is_balanced = trial.validation_balanced_accuracy is not None
    return "balanced validation accuracy" if is_balanced else "validation accuracy"


def convergence(trials: Sequence[Trial]) -> list[float]:
    """The best validation score after each trial that could win."""
    return list(accumulate((trial.score for trial in trials if can_win(trial)), max))


def _progress(trials: Sequence[Trial], best: Trial, *, has_folds: bool) -> Section:
    scored = [trial for trial in trials if trial.state is TrialState.SUCCEEDED]
    lines = []
    for stage in dict.fromkeys(trial.stage for trial in scored):
        own = [trial for trial in scored if trial.stage == stage]
        lines.append(Line(stage, [t.number for t in own], _accuracies(own), "dots"))
    contenders = list(filter(can_win, scored))
    lines.append(
        Line("best so far", [t.number for t in contenders], convergence(contenders), "steps")
    )
    charts = [Chart("convergence", "Convergence", "trial", score_name(best), lines)]
    text = (
        "The best of many trials is flattered by luck. The winner's own score is cross-validated, "
        "so it may lie below theirs."
    )
    return Section("The search", [text] * has_folds, charts + _learning_curves(trials, best))


def _learning_curves(trials: Sequence[Trial], best: Trial) -> list[Chart]:
    """A frozen network has none, so they may all be of trials that lost."""
    others = (t for t in ranked(trials) if t.same_as is None and t.number != best.number)
    losses, accuracies = [], []
    for trial in [t for t in (best, *others) if t.curve][:_CURVES]:
        name = "winner" if trial is best else f"trial {trial.number}"
        name += f", {trial.space}" * (trial.space != best.space)
        epochs = [point.epoch for point in trial.curve]
        losses.append(Line(name, epochs, [point.train_loss for point in trial.curve]))
        checks = {
            p.epoch: p.validation_accuracy for p in trial.curve if p.validation_accuracy is not None
        }
        accuracies.append(Line(name, list(checks), list(checks.values())))
    of_loss = "Learning curves of the best trained networks"
    sampled = "Their validation accuracy, on up to 256 images except at the end"
    charts = [
        Chart("training-loss", of_loss, "epoch", "training loss", losses, percent_y=False),
        Chart("validation-accuracy", sampled, "epoch", "validation accuracy", accuracies),
    ]
    return charts if losses else []


def _size(trials: Sequence[Trial], best: Trial, evidence: Evidence) -> Section:
    def chart(key: str, caption: str, x_label: str, values: dict[int, float]) -> Chart:
        scores = _accuracies([trials[number] for number in values])
        dots = Line("trials", list(values.values()), scores, "dots")
        star = Line("winner", [values[best.number]], _accuracies([best]), "star")
        return Chart(key, caption, x_label, score_name(best), [dots, star], log_x=True)

    sizes: dict[int, float] = {trial.number: trial.parameters for trial in ranked(trials)}
    charts = [chart("size", "Accuracy against size", "parameters", sizes)]
    if not evidence.front:
        return Section("Size", charts=charts)
    caption = "Accuracy against latency, for the models that no quicker one beats"
    # An earlier trial of the winner's own network is no other model, however it scored.
    latencies = {
        model.trial.number: model.latency_ms
        for model in evidence.front
        if model.winner or model.trial.point != best.point
    }
    charts.append(chart("latency", caption, "milliseconds an image", latencies))
    front = Table(
        "latency",
        "Timed in onnxruntime on the search server, on one thread",
        [
            ("trial", "d"),
            ("validation", ".2%"),
            ("parameters", ","),
            ("ms", ".3f"),
            ("candidate", ""),
        ],
        [
            [n, trials[n].score, trials[n].parameters, ms, trials[n].description]
            for n, ms in latencies.items()
        ],
    )
    return Section("Size and speed", charts=charts, tables=[front])


def _winner(best: Trial, space: Space) -> Section:
    candidate = space.candidate_of(best)
    height, width = candidate.shape
    layers = [f"{width}×{height} RGB, centred", *candidate.layers(), "dense layer with softmax"]
    tables = [
        Table("architecture", "Layers", [("step", "d"), ("layer", "")], list(enumerate(layers))),
        Table(
            "hyperparameters",
            "Values",
            [("name", ""), ("value", ".6g")],
            sorted(best.hyperparameters.items()),
        ),
    ]
    return Section(
        "The winning network", [f"Trial {best.number}: {best.as_trained}."], tables=tables
    )


def _setup(search: Search, trials: Sequence[Trial]) -> Section:
    texts = [f"Trained on {platform}." for platform in sorted({t.platform for t in trials} - {""})]
    if settings := search.spec.settings:
        texts.append(f"Settings: {', '.join(f'{k}={v}' for k, v in sorted(settings.items()))}.")
    if data := search.data:
        skipped = "".join(f"; {count:,} {why}" for why, count in data.skipped.items())
        parts = f"{data.train:,} train, {data.validation:,} validation, {data.test:,} test"
        used = f"{data.train:,} in {search.folds} folds" if search.folds else parts
        texts.append(f"Images of {search.spec.dataset}: {used}{skipped}.")
    return Section("Set-up and trials", texts, tables=[trials_table(trials)])


def trials_table(trials: Sequence[Trial]) -> Table:
    genes = sorted({name for trial in trials for name in trial.hyperparameters})
    skipped = sum(trial.state is TrialState.SKIPPED for trial in trials)
    caption = f"All {len(trials) - skipped:,} trials"
    caption += f", and {skipped:,} that were skipped" * bool(skipped)
    # A user's space may call a hyperparameter by the name of another column.
    headings = (f"{name} (hyperparameter)" if name in _TRIAL_FIELDS else name for name in genes)
    columns = [*_TRIAL_FIELDS.items(), *((heading, ".6g") for heading in headings)]
    rows = [
        [*(getattr(t, name) for name in _TRIAL_FIELDS), *map(t.hyperparameters.get, genes)]
        for t in trials
    ]
    return Table("trials", caption, columns, rows, long=True)


def _accuracies(trials: Sequence[Trial]) -> list[float]:
    return [trial.score for trial in trials]
