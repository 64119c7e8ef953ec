"""The search API. It converts messages and leaves the rest to the coordinator."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from importlib import import_module

from google.protobuf.empty_pb2 import Empty

from swarmlens.api.conversion import from_message, to_message
from swarmlens.api.limits import MIB
from swarmlens.api.records import ComparisonSpec, PublishedModel, SearchSpec
from swarmlens.datasets import Record
from swarmlens.errors import NotFoundError
from swarmlens.v1 import search_pb2 as pb
from swarmlens_core.calls import Context
from swarmlens_core.paging import page_of
from swarmlens_search.datasets.library import require_within_limits
from swarmlens_search.jobs.comparisons.coordinator import Comparisons
from swarmlens_search.jobs.searches.coordinator import Coordinator
from swarmlens_search.jobs.searches.front import list_front, model_file
from swarmlens_search.publishing import Published

_CELLS_PER_PAGE = 200_000  # of confusion matrices


class SearchServicer:
    def __init__(
        self, coordinator: Coordinator, comparisons: Comparisons, published: Published
    ) -> None:
        self._published = published
        self._comparisons = comparisons
        self._coordinator = coordinator
        self._library = coordinator.library

    async def UploadDataset(
        self, requests: AsyncIterator[pb.UploadDatasetRequest], context: Context
    ) -> pb.Dataset:
        with self._library.upload() as upload:
            announced = 0
            async for request in requests:
                announced = request.total_files or announced
                require_within_limits(announced, 0)
                files = (
                    (
                        Record(f.path, f.label, f.group, f.part, tuple(f.box)),
                        None if f.same_file else f.data,
                    )
                    for f in request.files
                )
                await _to_its_end(partial(upload.add, files))
            return to_message(pb.Dataset, await _to_its_end(partial(upload.finish, announced)))

    async def GetDataset(self, request: pb.GetDatasetRequest, context: Context) -> pb.Dataset:
        return to_message(pb.Dataset, self._library.get(request.name).summary)

    async def ListDatasets(
        self, request: pb.ListDatasetsRequest, context: Context
    ) -> pb.ListDatasetsResponse:
        page, token = page_of(await asyncio.to_thread(self._library.list), request)
        datasets = [to_message(pb.Dataset, dataset) for dataset in page]
        return pb.ListDatasetsResponse(datasets=datasets, next_page_token=token)

    async def DeleteDataset(self, request: pb.DeleteDatasetRequest, context: Context) -> Empty:
        await asyncio.shield(self._coordinator.delete_dataset(request.name))
        return Empty()

    async def CreateSearch(self, request: pb.CreateSearchRequest, context: Context) -> pb.Search:
        spec = from_message(SearchSpec, request.spec)
        if request.validate_only:
            draft = self._coordinator.draft(spec, request.search_id, request.start_model)
            return to_message(pb.Search, draft)
        # Changes are shielded here and below: a client that hangs up must not leave one half made.
        creating = self._coordinator.create(
            spec,
            request.search_id,
            request.request_id,
            request.seconds_spent,
            start_model=request.start_model,
        )
        return to_message(pb.Search, await asyncio.shield(creating))

    async def GetSearch(self, request: pb.GetSearchRequest, context: Context) -> pb.Search:
        return to_message(pb.Search, self._coordinator.get(request.name).search)

    async def ListSearches(
        self, request: pb.ListSearchesRequest, context: Context
    ) -> pb.ListSearchesResponse:
        found = [tracked.search for tracked in self._coordinator.all()]
        classes = max((len(search.test.classes) for search in found if search.test), default=1)
        page, token = page_of(found, request, most=max(1, _CELLS_PER_PAGE // classes**2))
        searches = [to_message(pb.Search, search) for search in page]
        return pb.ListSearchesResponse(searches=searches, next_page_token=token)

    async def WatchSearch(
        self, request: pb.WatchSearchRequest, context: Context
    ) -> AsyncIterator[pb.WatchSearchResponse]:
        after = request.after_trials if request.HasField("after_trials") else None
        async for search, trials in self._coordinator.watch(request.name, after):
            yield pb.WatchSearchResponse(
                search=to_message(pb.Search, search),
                trials=[to_message(pb.Trial, trial) for trial in trials],
            )

    async def CancelSearch(self, request: pb.CancelSearchRequest, context: Context) -> pb.Search:
        return to_message(pb.Search, await asyncio.shield(self._coordinator.cancel(request.name)))

    async def ResumeSearch(self, request: pb.ResumeSearchRequest, context: Context) -> pb.Search:
        return to_message(pb.Search, await asyncio.shield(self._coordinator.resume(request.name)))

    async def DeleteSearch(self, request: pb.DeleteSearchRequest, context: Context) -> Empty:
        await asyncio.shield(self._coordinator.delete(request.name))
        return Empty()

    async def ListTrials(
        self, request: pb.ListTrialsRequest, context: Context
    ) -> pb.ListTrialsResponse:
        tracked = self._coordinator.get(request.parent)
        page, token = page_of(await self._coordinator.trials_of(tracked), request)
        trials = [to_message(pb.Trial, trial) for trial in page]
        return pb.ListTrialsResponse(trials=trials, next_page_token=token)

    async def ListImages(
        self, request: pb.ListImagesRequest, context: Context
    ) -> pb.ListImagesResponse:
        files = self._coordinator.get(request.parent).files
        page, token = page_of(await asyncio.to_thread(files.images), request)
        images = [pb.Image(**vars(image)) for image in page]
        return pb.ListImagesResponse(images=images, next_page_token=token)

    async def ListFront(
        self, request: pb.ListFrontRequest, context: Context
    ) -> pb.ListFrontResponse:
        front = await list_front(self._coordinator, request.parent)
        return pb.ListFrontResponse(models=[to_message(pb.FrontModel, model) for model in front])

    async def DownloadModel(
        self, request: pb.DownloadModelRequest, context: Context
    ) -> AsyncIterator[pb.DownloadModelResponse]:
        trial = request.trial if request.HasField("trial") else None
        for piece in _pieces(await model_file(self._coordinator, request.name, trial)):
            yield pb.DownloadModelResponse(data=piece)

    async def CreateComparison(
        self, request: pb.CreateComparisonRequest, context: Context
    ) -> pb.Comparison:
        spec = from_message(ComparisonSpec, request.spec)
        if request.validate_only:
            return to_message(pb.Comparison, self._comparisons.draft(spec, request.comparison_id))
        creating = self._comparisons.create(spec, request.comparison_id, request.request_id)
        return to_message(pb.Comparison, await asyncio.shield(creating))

    async def GetComparison(
        self, request: pb.GetComparisonRequest, context: Context
    ) -> pb.Comparison:
        return to_message(pb.Comparison, self._comparisons.job(request.name))

    async def ListComparisons(
        self, request: pb.ListComparisonsRequest, context: Context
    ) -> pb.ListComparisonsResponse:
        page, token = page_of(self._comparisons.all(), request)
        comparisons = [to_message(pb.Comparison, comparison) for comparison in page]
        return pb.ListComparisonsResponse(comparisons=comparisons, next_page_token=token)

    async def WatchComparison(
        self, request: pb.WatchComparisonRequest, context: Context
    ) -> AsyncIterator[pb.Comparison]:
        async for comparison in self._comparisons.watch(request.name):
            yield to_message(pb.Comparison, comparison)

    async def CancelComparison(
        self, request: pb.CancelComparisonRequest, context: Context
    ) -> pb.Comparison:
        return to_message(
            pb.Comparison, await asyncio.shield(self._comparisons.cancel(request.name))
        )

    async def ResumeComparison(
        self, request: pb.ResumeComparisonRequest, context: Context
    ) -> pb.Comparison:
        return to_message(
            pb.Comparison, await asyncio.shield(self._comparisons.resume(request.name))
        )

    async def DeleteComparison(
        self, request: pb.DeleteComparisonRequest, context: Context
    ) -> Empty:
        await asyncio.shield(self._comparisons.delete(request.name))
        return Empty()

    async def PublishModel(
        self, request: pb.PublishModelRequest, context: Context
    ) -> pb.PublishedModel:
        trial = request.trial if request.HasField("trial") else None
        try:
            file = await model_file(self._coordinator, request.search, trial)
        except NotFoundError:  # a rollback outlives its search
            kept = self._published.replaced(request.name, request.search)
            if kept is None or trial is not None:
                raise
            file = kept
        published = await asyncio.shield(self._published.publish(request.name, file))
        return to_message(pb.PublishedModel, published)

    async def DeletePublishedModel(
        self, request: pb.DeletePublishedModelRequest, context: Context
    ) -> Empty:
        await asyncio.shield(self._published.withdraw(request.name))
        return Empty()

    async def ListPublishedModels(
        self, request: pb.ListPublishedModelsRequest, context: Context
    ) -> pb.ListPublishedModelsResponse:
        return _listed(self._published.all())

    async def WatchPublishedModels(
        self, request: pb.WatchPublishedModelsRequest, context: Context
    ) -> AsyncIterator[pb.ListPublishedModelsResponse]:
        async for models in self._published.watch():
            yield _listed(models)

    async def DownloadPublishedModel(
        self, request: pb.DownloadPublishedModelRequest, context: Context
    ) -> AsyncIterator[pb.DownloadModelResponse]:
        for piece in _pieces(await asyncio.to_thread(self._published.file, request.name)):
            yield pb.DownloadModelResponse(data=piece)

    async def DownloadReport(
        self, request: pb.DownloadReportRequest, context: Context
    ) -> AsyncIterator[pb.DownloadReportResponse]:
        # Reports are loaded late and off the loop, since scipy would add a second to every start.
        reporting = await asyncio.to_thread(import_module, "swarmlens_search.reports.gathering")
        report = await reporting.write_report(
            self._coordinator,
            self._comparisons,
            request.name,
            request.format or "html",
            request.table,
        )
        for piece in _pieces(report):
            yield pb.DownloadReportResponse(data=piece)


async def _to_its_end[T](work: Callable[[], T]) -> T:
    """Runs in a thread. If the client hangs up, nothing is cleared away under it."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)


def _listed(models: list[PublishedModel]) -> pb.ListPublishedModelsResponse:
    return pb.ListPublishedModelsResponse(models=[to_message(pb.PublishedModel, m) for m in models])


def _pieces(file: bytes) -> Iterator[bytes]:
    return (file[start : start + MIB] for start in range(0, len(file), MIB))
