"""Gathers what a report needs from the running server, and has it written."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from swarmlens.api.names import is_comparison, method_label
from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_core.model_file import Classifier
from swarmlens_search.families.space import Space
from swarmlens_search.jobs.comparisons.coordinator import Comparisons
from swarmlens_search.jobs.searches.coordinator import Coordinator
from swarmlens_search.jobs.searches.front import list_front
from swarmlens_search.reports.benchmark_report import benchmark_report
from swarmlens_search.reports.comparison_report import PLACE_COLUMNS, Run, comparison_report
from swarmlens_search.reports.document import Cell, Report, Section
from swarmlens_search.reports.evidence import Evidence, examine
from swarmlens_search.reports.rendering import FORMS, render
from swarmlens_search.reports.search_report import convergence, search_report, trials_table
from swarmlens_search.store.tracking import TrackedSearch


async def write_report(
    coordinator: Coordinator, comparisons: Comparisons, name: str, form: str, table: str
) -> bytes:
    if form not in FORMS:
        raise InvalidInputError(f"a report's format is one of {', '.join(FORMS)}")
    if is_comparison(name) and (comparison := comparisons.job(name)).spec.benchmarks:
        pairs = await asyncio.to_thread(comparisons.pair_log(name).read)
        settings = comparisons.settings(name)
        report = await asyncio.to_thread(benchmark_report, comparison, settings, pairs)
    elif is_comparison(name):
        with_trials = form in ("csv", "json", "zip") or table == "trials"
        report = await _of_comparison(coordinator, comparisons, name, with_trials=with_trials)
    else:
        tracked = coordinator.get(name)
        trials, search = list(await coordinator.trials_of(tracked)), tracked.search
        space = coordinator.plans.space_for(search.spec, search.data, search.best)
        needs_model = form != "text" and not (form == "csv" and table in ("", "trials"))
        evidence = Evidence()
        if needs_model and search.test and search.best:
            evidence = await _evidence(coordinator, tracked, space, search.best)
        report = await asyncio.to_thread(search_report, search, trials, space, evidence)
    return await asyncio.to_thread(render, report, form, table)


async def _evidence(
    coordinator: Coordinator, tracked: TrackedSearch, space: Space, winner: Trial
) -> Evidence:
    assert tracked.search.data
    decoded = await coordinator.preparation.decoding(
        tracked.search.spec, space, tracked.search.data.levels
    )
    pixels = decoded.images(space.candidate_of(winner).shape)
    classifier = await asyncio.to_thread(lambda: Classifier(tracked.files.model.read_bytes()))
    evidence = await asyncio.to_thread(
        lambda: examine(tracked.search, classifier, pixels, tracked.files.images())
    )
    with suppress(NotReadyError):  # a user's space may have changed, and then cannot be timed
        return replace(evidence, front=await list_front(coordinator, tracked.name))
    return evidence


async def _of_comparison(
    coordinator: Coordinator, comparisons: Comparisons, name: str, *, with_trials: bool
) -> Report:
    comparison, runs = comparisons.job(name), []
    trials, places = list[Trial](), list[tuple[Cell, ...]]()
    for cell, search in comparisons.searches(comparison.name):
        own = await coordinator.trials_of(coordinator.get(search.name))
        method, share = method_label(cell.method), search.spec.test_share
        if with_trials:
            trials += own
            places += [(share, method, cell.run)] * len(own)
        if search.test and search.best:
            result = search.best, search.test, convergence(own)
            runs.append(Run(search.name, method, share, cell.run, *result))
    dataset = coordinator.library.get(comparison.spec.search.dataset).summary
    settings = comparisons.settings(comparison.name)
    report = await asyncio.to_thread(comparison_report, comparison, settings, dataset, runs)
    if not with_trials:  # They are too many for a page.
        return report
    table = await asyncio.to_thread(trials_table, trials)
    rows = [[*row, *place] for row, place in zip(table.rows, places, strict=True)]
    table = replace(table, columns=[*table.columns, *PLACE_COLUMNS], rows=rows)
    return replace(report, sections=[*report.sections, Section("Trials", tables=[table])])
