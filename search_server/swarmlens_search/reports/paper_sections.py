"""The parts of a search's report that only the bees paper's hybrid and screening have."""

from collections.abc import Sequence

from swarmlens.api.records import Search, Trial
from swarmlens_search.families.sections.space import SectionsSpace
from swarmlens_search.plans.hybrid import BAYESIAN, BEES, HYBRID
from swarmlens_search.plans.taguchi import L9, SCREENING
from swarmlens_search.reports.anova import analyse
from swarmlens_search.reports.document import P_VALUE, Cell, Chart, Line, Section, Table
from swarmlens_search.store.ranking import RETRAINED, is_cut


def hybrid_section(search: Search, trials: Sequence[Trial]) -> Section | None:
    references = {reference.role: reference for reference in search.references}
    if BAYESIAN not in references or HYBRID not in references:
        return None
    table = Table(
        "hybrid",
        "Chosen on validation data; the test scores chose nothing",
        [
            ("network", ""),
            ("validation", ".2%"),
            ("test", ".2%"),
            ("trial", "d"),
            ("candidate", ""),
        ],
        [
            [
                r.role,
                trials[r.trial].validation_accuracy,
                r.test_accuracy,
                r.trial,
                trials[r.trial].as_trained,
            ]
            for r in search.references
        ],
    )
    bayesian, hybrid = references[BAYESIAN], references[HYBRID]
    gain = 100 * (hybrid.test_accuracy - bayesian.test_accuracy)
    text = f"On test data, the bees changed the Bayesian winner's accuracy by {gain:+.2f} points."
    if hybrid.trial == bayesian.trial:
        text = "The bees found nothing better on validation data, so the Bayesian winner was kept."
    compared = [trials[bayesian.trial], trials[hybrid.trial]]
    bees = [trial for trial in trials if trial.stage == BEES]
    if any(map(is_cut, compared)) or all(map(is_cut, bees)):
        text = "Time cut these trials unequally, so they do not show what the bees are worth."
    whole = (r for r in search.references if not trials[r.trial].shortened)
    again = [100 * r.test_accuracy for r in whole if r.role in (BAYESIAN, RETRAINED)]
    if len(again) > 1:
        spread = max(again) - min(again)
        text += (
            f" Training that winner with {len(again)} different seeds spans {spread:.2f} points."
        )
        if 0 < gain <= spread:
            text += " The gain lies within that span, so it may be luck."
    return Section("Plain, Bayesian and hybrid", [text], tables=[table], in_brief=True)


def screening_section(trials: Sequence[Trial]) -> Section | None:
    own = [trial for trial in trials if trial.stage == SCREENING]
    if not own:
        return None
    if len(own) % len(L9) or any(is_cut(t) or t.validation_accuracy is None for t in own):
        text = "There is no analysis, because not every run of the array was trained to its end."
        return Section("Screening", [text], in_brief=True)
    replicates = len(own) // len(L9)
    runs = [own[start : start + replicates] for start in range(0, len(own), replicates)]
    anova = analyse(L9, [[100 * (t.validation_accuracy or 0) for t in run] for run in runs])

    means: list[list[Cell]] = []
    rows: list[list[Cell]] = []
    lines = []
    for index, (factor, effect) in enumerate(
        zip(SectionsSpace.own_genes, anova.effects, strict=True)
    ):
        values = {
            levels[index]: run[0].hyperparameters[factor]
            for levels, run in zip(L9, runs, strict=True)
        }
        means += [
            [factor, values[level], mean / 100] for level, mean in enumerate(effect.level_means)
        ]
        name = f"{factor} (pooled)" if effect.pooled else factor
        rows.append([name, effect.sum_of_squares, effect.freedom, effect.f, effect.p])
        lines.append(Line(factor, [1, 2, 3], [mean / 100 for mean in effect.level_means]))
    rows.append(["error", anova.error_sum_of_squares, anova.error_freedom, None, None])
    text = f"The grand mean of validation accuracy is {anova.grand_mean:.2f}%. " + (
        f"Error is estimated from the {replicates} replicates of each run."
        if replicates > 1
        else "Nine runs leave nothing to estimate error from, so the two weakest factors are "
        "pooled for it, and p is tripled to allow for that choice. To find smaller effects, use "
        "--set replicates=3."
    )
    columns = [
        ("source", ""),
        ("sum of squares", ".4f"),
        ("freedom", "d"),
        ("F", ".2f"),
        ("p", P_VALUE),
    ]
    tables = [
        Table(
            "main-effects",
            "Main effects",
            [("factor", ""), ("level", ".4g"), ("mean accuracy", ".2%")],
            means,
        ),
        Table("anova", "Analysis of variance, in percentage points", columns, rows),
    ]
    chart = Chart("main-effects", "Main effects", "level", "mean validation accuracy", lines)
    return Section("Screening", [text], [chart], tables, in_brief=True)
