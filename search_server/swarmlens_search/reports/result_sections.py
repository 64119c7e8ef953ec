"""The sections of a search's report that say how good its model is, and what to do next."""

from swarmlens.api.names import id_of
from swarmlens.api.records import TEST, Scores, Search, SearchState
from swarmlens_search.plans.fine_tuning import AFTER, BEFORE
from swarmlens_search.reports.document import Section, Table
from swarmlens_search.reports.evidence import Evidence

_MOST_CLASSES_SHOWN = 20
_MOST_PAIRS = 3
_WIDE_INTERVAL = 0.15
_READY = 0.95


def score_kind(search: Search) -> str:
    return "cross-validated" if search.folds else TEST


def judgement(search: Search) -> Section:
    name, test = id_of(search.name), search.test
    if search.state is SearchState.FAILED:
        texts = [f"The search failed: {search.error}.", f"Once that is mended, resume {name}."]
    elif search.state is not SearchState.SUCCEEDED:
        step = f"run swarmlens {'resume' if search.ended else 'watch'} {name}"
        texts = [f"The search is {search.state.lower()}, so it has no model yet: {step}."]
    else:
        texts = [_in_words(search, test), *_before_and_after(search)] if test else []
        texts += [f"{text[0].upper()}{text[1:]}." for text in search.warnings]
        texts += [f"Next: {_next_step(search, test)}."] if test else []
        texts += [search.terms] if search.terms else []
    return Section("What it found", texts)


def scores_section(search: Search, test: Scores, evidence: Evidence) -> Section:
    how = (
        f"by {search.folds}-fold cross-validation on {test.images:,} images: each was answered by "
        "a model that was chosen and fitted without it"
        if search.folds
        else f"on {test.images:,} test images that had no part in the search"
    )
    texts = [
        f"The accuracy is {test.accuracy:.2%} (95% interval {test.accuracy_low:.2%} to "
        f"{test.accuracy_high:.2%}), {how}."
    ]
    texts += ["Its validation score won the search, and so is optimistic."] * (not search.folds)
    if pairs := _confused_pairs(test):
        named = (f"{one} and {other} ({count:,})" for count, one, other in pairs)
        texts.append(f"The most mistakes are between {'; '.join(named)}.")
    texts += [f"Note: {'; '.join(search.cuts)}."] if search.cuts else []
    parts, many = {TEST: test, **evidence.scores}, len(test.classes) > _MOST_CLASSES_SHOWN
    names = ("accuracy", "balanced accuracy", "precision", "recall", "F1")
    overall = Table(
        "scores",
        "By part",
        [("part", ""), ("images", ","), *((name, ".2%") for name in names)],
        [
            [p, s.images, s.accuracy, s.balanced_accuracy, s.precision, s.recall, s.f1]
            for p, s in {**evidence.scores, score_kind(search): test}.items()
        ],
    )
    classes = Table(
        "classes",
        f"By class, {score_kind(search)}",
        [("class", ""), ("images", ","), *((name, ".2%") for name in names[2:])],
        [[c.label, c.images, c.precision, c.recall, c.f1] for c in test.classes],
        long=many,
    )
    first, *others = (
        Table(
            f"confusion-{part}",
            f"Confusion matrix, {score_kind(search) if part == TEST else part}: labels down, "
            "predictions across",
            [("true label", ""), *((c.label, ",") for c in scores.classes)],
            [[c.label, *c.predicted] for c in scores.classes],
            long=many or part != TEST,
            matrix=True,
        )
        for part, scores in parts.items()
    )
    return Section("Scores", texts, tables=[first, classes, overall, *others])


def mistakes_section(evidence: Evidence) -> Section:
    count = len(evidence.mistakes)
    table = Table(
        "mistakes",
        f"All {count:,} mistakes",
        [("path", ""), ("label", ""), ("predicted", ""), ("suspected", "")],
        [[i.path, i.label, i.predicted, i.suspected] for i in evidence.mistakes],
        long=True,
    )
    some = f"the worst {len(evidence.photos)} of" if len(evidence.photos) < count else "all"
    text = f"These are {some} {count:,}, as the network saw them."
    return Section("Mistakes", [text if count else "It made none."], (), [table], evidence.photos)


def _in_words(search: Search, test: Scores) -> str:
    low, high = (round(100 * end) for end in (test.accuracy_low, test.accuracy_high))
    return (
        f"On new pictures like these, expect the model to be right {low} to {high} times in 100. "
        f"Guessing among {len(test.classes)} classes gives {100 / len(test.classes):.0f}. It takes "
        f"{search.latency_ms:.2g} ms a picture on one core of the search server."
    )


def _before_and_after(search: Search) -> list[str]:
    by_role = {reference.role: reference.test_accuracy for reference in search.references}
    if not {BEFORE, AFTER} <= set(by_role):
        return []
    return [
        f"On images that neither model has learnt from, the accuracy was {by_role[BEFORE]:.1%} "
        f"before fine-tuning, and is {by_role[AFTER]:.1%} after it."
    ]


def _next_step(search: Search, test: Scores) -> str:
    if search.suspects:
        count = f"{len(search.suspects)} image{'s' * (len(search.suspects) > 1)}"
        return f"check the label of {count} that may be wrong, below, and search again"
    if test.accuracy < _READY and (pairs := _confused_pairs(test)):
        return f"add photos that tell {pairs[0][1]} from {pairs[0][2]}, and search again"
    if test.accuracy_high - test.accuracy_low > _WIDE_INTERVAL:
        return "add photos from other occasions, since so few give only a rough score"
    return f"try it on a camera, after swarmlens download {id_of(search.name)}"


def _confused_pairs(test: Scores) -> list[tuple[int, str, str]]:
    """Mistakes in both directions count together."""
    pairs = (
        (one.predicted[column] + other.predicted[row], one.label, other.label)
        for row, one in enumerate(test.classes)
        for column, other in enumerate(test.classes[:row])
    )
    return sorted((pair for pair in pairs if pair[0]), key=lambda pair: -pair[0])[:_MOST_PAIRS]
