"""Puts the search server together, and takes it apart."""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import filelock

from swarmlens.api.home import Endpoint, Home
from swarmlens.errors import NotReadyError
from swarmlens.system.extras import require_extra
from swarmlens.v1 import search_pb2, search_pb2_grpc
from swarmlens_core.access import Access
from swarmlens_core.hosting import Host, stop_signal
from swarmlens_core.plugins import load_plugins
from swarmlens_search.families.own.loading import SpaceCatalogue
from swarmlens_search.jobs.comparisons.coordinator import Comparisons
from swarmlens_search.jobs.searches.coordinator import DATASETS, Coordinator
from swarmlens_search.methods.loading import MethodCatalogue
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.publishing import Published
from swarmlens_search.servicer import SearchServicer
from swarmlens_search.store.database import open_storage
from swarmlens_search.store.store import Store
from swarmlens_search.workers.executor import Executor
from swarmlens_search.workers.local import LocalExecutor
from swarmlens_search.workers.pool import WorkerPool

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 10
_LOCK_WAIT_SECONDS = 1  # clients take the lock for an instant, to see whether it is free


async def serve(
    home: Home,
    *,
    listen: str,
    access: Access,
    workers: int,
    dask: str | None,
    patience: float,
    storage: str | None,
    detector_file: Path | None,
    method_files: list[str],
    space_files: list[str],
    on_demand: bool,
) -> None:
    stopping = stop_signal()
    load_plugins()
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(home.lock.acquire(timeout=_LOCK_WAIT_SECONDS))
        except filelock.Timeout:
            raise NotReadyError(
                f"another search server is using {home.folder}: stop it or choose another --home"
            ) from None
        # Nobody chose to open this port, so only the home's owner may use it.
        access = Access(home_token=secrets.token_urlsafe(32)) if on_demand else access
        host = Host(listen, access)
        methods = MethodCatalogue(method_files, any_file=on_demand)
        plans = PlanCatalogue(methods, SpaceCatalogue(space_files, any_file=on_demand))
        store = Store(stack.enter_context(open_storage(storage, home.folder)))
        stack.callback(store.close)
        executor = await _executor(dask, workers, home.folder / DATASETS)
        stack.push_async_callback(executor.close)
        pool = WorkerPool(executor, patience)
        coordinator = Coordinator(home.folder, store, pool, plans, detector_file)
        stack.push_async_callback(coordinator.close)
        await coordinator.open()
        comparisons = Comparisons(coordinator, store, methods, home.folder)
        stack.push_async_callback(comparisons.close)
        await comparisons.open()

        published = Published(home.folder / "published")
        search_pb2_grpc.add_SearchServiceServicer_to_server(
            host.calls.around(SearchServicer(coordinator, comparisons, published)),
            host.server,
        )
        services = [search_pb2.DESCRIPTOR.services_by_name["SearchService"].full_name]
        await host.report_health(services, is_serving=True)
        await host.start(services)
        stack.push_async_callback(host.stop, grace_seconds=0.5)
        home.announce(Endpoint(host.address, access.home_token, has_keys=bool(access.keys)))
        stack.callback(home.withdraw)
        where = f"the workers of {dask}" if dask else f"{workers} workers"
        _log.info("listening on %s, with home %s and %s", host.address, home.folder, where)

        while not stopping.is_set():
            busy = coordinator.busy or comparisons.busy
            if on_demand and not busy and host.calls.idle_seconds() > _IDLE_SECONDS:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), 0.5)


async def _executor(dask: str | None, workers: int, datasets: Path) -> Executor:
    if dask is None:
        return LocalExecutor(workers, datasets)
    require_extra("cluster", "a Dask cluster")
    from swarmlens_search.workers.cluster import DaskExecutor

    return await DaskExecutor.connect(dask, datasets)
