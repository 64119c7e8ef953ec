"""The accuracy–latency front of a finished search, and the model files on it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from swarmlens.api.names import id_of
from swarmlens.api.records import FrontModel, Search, SearchState, Trial
from swarmlens.errors import NotFoundError, NotReadyError
from swarmlens_core.model_file import Classifier
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.jobs.searches.coordinator import Coordinator
from swarmlens_search.jobs.searches.exporter import Exporter
from swarmlens_search.store.ranking import rank
from swarmlens_search.store.tracking import TrackedSearch


async def list_front(coordinator: Coordinator, name: str) -> Sequence[FrontModel]:
    """Lists the quickest first. They are timed on first use, so a search spends nothing on it."""
    tracked = coordinator.get(name)
    _require_succeeded(tracked.search)
    if not tracked.files.front():
        await asyncio.to_thread(tracked.files.save_front, await _measured(coordinator, tracked))
    return tracked.files.front()


async def model_file(coordinator: Coordinator, name: str, trial: int | None) -> bytes:
    tracked = coordinator.get(name)
    search = tracked.search
    _require_succeeded(search)
    if trial is None or (search.best and trial == search.best.number):
        return await asyncio.to_thread(tracked.files.model.read_bytes)
    if not tracked.files.has_weights(trial):
        raise NotFoundError(f"trial {trial} is not kept: see `swarmlens front {id_of(name)}`")
    chosen = (await coordinator.trials_of(tracked))[trial]
    space = coordinator.plans.space_for(search.spec, search.data, chosen)
    data, test = await coordinator.preparation.examples(tracked, space)
    exporter = Exporter(tracked, space, data, test, coordinator.pool)
    return (await exporter.export(chosen)).file


async def _measured(coordinator: Coordinator, tracked: TrackedSearch) -> list[FrontModel]:
    search = tracked.search
    assert search.best and search.data
    winner = search.best.number
    seen = await asyncio.to_thread(lambda: Classifier(tracked.files.model.read_bytes()).seen)
    ruler = ModelLimits(
        search.spec, search.data.labels, search.data.test, coordinator.pool, tracked.name, len(seen)
    )

    def candidate_of(trial: Trial) -> Any:
        return coordinator.plans.space_for(search.spec, search.data, trial).candidate_of(trial)

    async def measured(trial: Trial) -> FrontModel:
        footprint = await ruler.footprint(candidate_of(trial))
        size = search.size_bytes if trial.number == winner else footprint.size_bytes
        return FrontModel(trial, footprint.latency_ms, size, trial.number == winner)

    trials = await coordinator.trials_of(tracked)
    # Other trials of the winner's own network were only steps on the way to it.
    own = candidate_of(search.best).network_key
    others = [t for t in trials if tracked.files.has_weights(t.number)]
    kept = [trials[winner], *(t for t in others if candidate_of(t).network_key != own)]
    front: list[FrontModel] = []
    for model in await asyncio.gather(*map(measured, sorted(kept, key=rank))):
        if model.winner or all(model.latency_ms < better.latency_ms for better in front):
            front.append(model)
    return sorted(front, key=lambda model: model.latency_ms)


def _require_succeeded(search: Search) -> None:
    if search.state is not SearchState.SUCCEEDED:
        why = search.error or ("resume it" if search.ended else "watch it until it ends")
        raise NotReadyError(f"{search.name} has no model ({search.state.lower()}): {why}")
