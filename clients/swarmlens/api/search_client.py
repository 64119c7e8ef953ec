"""The client of the search server."""

import math
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from swarmlens.api.batching import batches
from swarmlens.api.comparison_client import ComparisonCalls
from swarmlens.api.connection import Connection
from swarmlens.api.conversion import from_message, to_message
from swarmlens.api.home import Home
from swarmlens.api.limits import MAX_DATASET_IMAGES, SEARCH_ADDRESS, UNMEASURED_SEARCH_SECONDS
from swarmlens.api.names import is_comparison
from swarmlens.api.publishing_client import PublishingCalls
from swarmlens.api.records import (
    Comparison,
    Dataset,
    FrontModel,
    Image,
    Search,
    SearchSpec,
    Trial,
    succeeded,
)
from swarmlens.datasets import ListedImage, Tally, list_dataset, name_of
from swarmlens.errors import (
    InvalidInputError,
    NotFoundError,
    NotReadyError,
    SwarmlensError,
    UnavailableError,
)
from swarmlens.system.files import require_writable, write_whole, writing_whole
from swarmlens.v1 import search_pb2 as pb
from swarmlens.v1.search_pb2_grpc import SearchServiceStub

_START_SECONDS = 120
_FILES_PER_MESSAGE = 1000


class SearchClient(Connection):
    """Uploads datasets, runs searches and downloads their models.

    with SearchClient.at_home() as client:
        search = client.search("photos", SearchSpec(time_limit_seconds=90), out="model.onnx")
    """

    _server_command = "swarmlens-search-server"
    _default_address = SEARCH_ADDRESS

    def __init__(
        self, address: str | None = None, *, connection: str | Path | None = None, token: str = ""
    ) -> None:
        super().__init__(address, connection=connection, token=token)
        if len(self._targets) > 1:
            raise InvalidInputError("a search server has no replicas: give one address")
        self._channel = self._open(self._targets[0])
        self._stub = SearchServiceStub(self._channel)
        self.comparisons = ComparisonCalls(self, self._stub)
        self.publishing = PublishingCalls(self, self._stub)

    @classmethod
    def at_home(cls, folder: str | Path | None = None) -> Self:
        """Connects to the server of a home, starting one if there is none."""
        home = Home(folder)
        started = None
        give_up = time.monotonic() + _START_SECONDS
        while time.monotonic() < give_up:
            if not home.has_server():
                if started is not None and started.poll():
                    cause = home.log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise UnavailableError(f"the search server did not start: {cause} ({home.log})")
                if started is None or started.poll() == 0:
                    started = home.start_server()
            elif endpoint := home.endpoint():
                if endpoint.has_keys:
                    raise NotReadyError(
                        f"the server of {home.folder} uses keys: give a --connection file from "
                        "`swarmlens pair --role owner`"
                    )
                client = cls(endpoint.address, token=endpoint.token)
                with suppress(UnavailableError):  # it may be on its way out
                    client._keep_server_alive()
                    return client
                client.close()
            time.sleep(0.02)
        raise UnavailableError(f"the search server does not answer: see {home.log}")

    def _keep_server_alive(self) -> None:
        """Holds a call open until `close`, since an on-demand server stays while it has one."""
        watch_health: Any = self._channel.unary_stream("/grpc.health.v1.Health/Watch")
        self._presence = watch_health(b"", metadata=self._metadata)
        with self._own_errors():
            next(self._presence)

    def search(
        self,
        data: str | Path | list[ListedImage],
        spec: SearchSpec | None = None,
        *,
        out: str | Path,
        name: str = "",
        start_model: bytes = b"",
    ) -> Search:
        """The whole job: uploads `data`, waits for the search and writes its model to `out`."""
        require_writable(Path(out))
        started = self.start_search(data, spec or SearchSpec(), name=name, start_model=start_model)
        search = self.wait(started.name)
        self.download_model(search.name, out)
        return search

    def start_search(
        self,
        data: str | Path | list[ListedImage],
        spec: SearchSpec,
        *,
        name: str = "",
        start_model: bytes = b"",
        began: float | None = None,
        on_progress: Callable[[int], None] = lambda files_sent: None,
    ) -> Search:
        """Checks the request, uploads and creates. The time limit runs from `began`, or now."""
        began = began or time.monotonic()
        limit = self.check_search(spec, name=name, start_model=start_model).spec.time_limit_seconds
        dataset = self.upload_dataset(data, on_progress, deadline=limit and began + limit)
        spec = replace(spec, dataset=dataset.name)
        spent = time.monotonic() - began
        return self.create_search(spec, name=name, start_model=start_model, seconds_spent=spent)

    def upload_dataset(
        self,
        data: str | Path | list[ListedImage],
        on_progress: Callable[[int], None] = lambda files_sent: None,
        *,
        deadline: float | None = None,
    ) -> Dataset:
        """Uploads a dataset, unless the server has it already."""
        images = data if isinstance(data, list) else list_dataset(data, Tally(deadline))
        if len(images) > MAX_DATASET_IMAGES:
            raise InvalidInputError(f"a dataset takes at most {MAX_DATASET_IMAGES:,} images")
        name = name_of(_until_deadline(deadline, images, passes_left=2))
        began, sent = time.monotonic(), 0

        def call_in_time(method: Callable[..., Any], request: object) -> Dataset:
            """A slow link holds a call up where no image is being read."""
            timely = partial(method, timeout=deadline and deadline - time.monotonic())
            try:
                return self._record(Dataset, timely, request)
            except SwarmlensError:
                if deadline is not None and time.monotonic() >= deadline:
                    raise _out_of_time(began, sent / len(images) if sent else 1) from None
                raise

        with suppress(NotFoundError):
            return call_in_time(self._stub.GetDataset, pb.GetDatasetRequest(name=name))

        def requests() -> Iterator[pb.UploadDatasetRequest]:
            nonlocal sent
            files = _image_files(_until_deadline(deadline, images, passes_left=1))
            for batch in batches(files, lambda file: len(file.data), _FILES_PER_MESSAGE):
                yield pb.UploadDatasetRequest(files=batch, total_files=len(images))
                sent += len(batch)
                on_progress(sent)

        with self._sending(requests()) as guarded:
            return call_in_time(self._stub.UploadDataset, guarded)

    def get_dataset(self, name: str) -> Dataset:
        return self._record(Dataset, self._stub.GetDataset, pb.GetDatasetRequest(name=name))

    def list_datasets(self) -> list[Dataset]:
        pages = self._pages(self._stub.ListDatasets, pb.ListDatasetsRequest())
        return [from_message(Dataset, dataset) for page in pages for dataset in page.datasets]

    def delete_dataset(self, name: str) -> None:
        self._call(self._stub.DeleteDataset, pb.DeleteDatasetRequest(name=name))

    def check_search(self, spec: SearchSpec, *, name: str = "", start_model: bytes = b"") -> Search:
        """Raises what `create_search` would. `spec` need not name a dataset yet."""
        message = to_message(pb.SearchSpec, spec)
        request = pb.CreateSearchRequest(
            spec=message, search_id=name, validate_only=True, start_model=start_model
        )
        return self._record(Search, self._stub.CreateSearch, request)

    def create_search(
        self,
        spec: SearchSpec,
        *,
        name: str = "",
        request_id: str = "",
        seconds_spent: float = 0.0,
        start_model: bytes = b"",
    ) -> Search:
        request = pb.CreateSearchRequest(
            spec=to_message(pb.SearchSpec, spec),
            search_id=name,
            request_id=request_id or str(uuid.uuid4()),
            seconds_spent=seconds_spent,
            start_model=start_model,
        )
        return self._record(Search, self._stub.CreateSearch, request)

    def get_search(self, name: str) -> Search:
        return self._record(Search, self._stub.GetSearch, pb.GetSearchRequest(name=name))

    def list_searches(self) -> list[Search]:
        pages = self._pages(self._stub.ListSearches, pb.ListSearchesRequest())
        return [from_message(Search, search) for page in pages for search in page.searches]

    def watch(self, name: str) -> Iterator[Search]:
        """The search as it stands, again at each change and every second, until it has ended."""
        for news in self._responses(self._stub.WatchSearch, pb.WatchSearchRequest(name=name)):
            yield from_message(Search, news.search)

    def watch_trials(self, name: str, after: int = 0) -> Iterator[Trial]:
        """Trials in the order they end, leaving out the first `after`."""
        request = pb.WatchSearchRequest(name=name, after_trials=after)
        for news in self._responses(self._stub.WatchSearch, request):
            yield from (from_message(Trial, trial) for trial in news.trials)

    def wait(self, name: str, on_progress: Callable[[Search], None] = lambda _: None) -> Search:
        """Returns the search once it has succeeded, and raises if it ends otherwise."""
        return succeeded(self.watch(name), on_progress)

    def cancel_search(self, name: str) -> Search:
        return self._record(Search, self._stub.CancelSearch, pb.CancelSearchRequest(name=name))

    def resume_search(self, name: str) -> Search:
        return self._record(Search, self._stub.ResumeSearch, pb.ResumeSearchRequest(name=name))

    def delete_search(self, name: str) -> None:
        self._call(self._stub.DeleteSearch, pb.DeleteSearchRequest(name=name))

    def list_trials(self, search: str) -> list[Trial]:
        pages = self._pages(self._stub.ListTrials, pb.ListTrialsRequest(parent=search))
        return [from_message(Trial, trial) for page in pages for trial in page.trials]

    def list_images(self, search: str) -> list[Image]:
        pages = self._pages(self._stub.ListImages, pb.ListImagesRequest(parent=search))
        return [from_message(Image, image) for page in pages for image in page.images]

    def list_front(self, search: str) -> list[FrontModel]:
        """The models that no quicker one beats on validation data, quickest first."""
        front = self._call(self._stub.ListFront, pb.ListFrontRequest(parent=search))
        return [from_message(FrontModel, model) for model in front.models]

    def download_model(self, search: str, out: str | Path, *, trial: int | None = None) -> None:
        """The winner's, or that of a trial on the front."""
        request = pb.DownloadModelRequest(name=search, trial=trial)
        with writing_whole(Path(out)) as file:
            for piece in self._responses(self._stub.DownloadModel, request):
                file.write(piece.data)

    def find(self, name: str) -> Search | Comparison:
        """The search or comparison with this name or id. No two share an id."""
        if is_comparison(name):
            return self.comparisons.get(name)
        if "/" not in name:
            with suppress(NotFoundError):
                return self.comparisons.get(name)
        return self.get_search(name)

    def cancel(self, name: str) -> Search | Comparison:
        name = self.find(name).name
        return self.comparisons.cancel(name) if is_comparison(name) else self.cancel_search(name)

    def resume(self, name: str) -> Search | Comparison:
        name = self.find(name).name
        return self.comparisons.resume(name) if is_comparison(name) else self.resume_search(name)

    def delete(self, name: str) -> None:
        name = self.find(name).name
        if is_comparison(name):
            self.comparisons.delete(name)
        else:
            self.delete_search(name)

    def report(self, name: str, form: str = "html", table: str = "") -> bytes:
        """Returns the report in a `form` that search.proto lists, or one table or figure of it."""
        request = pb.DownloadReportRequest(name=self.find(name).name, format=form, table=table)
        return b"".join(piece.data for piece in self._responses(self._stub.DownloadReport, request))

    def download_report(
        self, name: str, out: str | Path, form: str = "html", table: str = ""
    ) -> None:
        write_whole(Path(out), self.report(name, form, table))


def _image_files(images: Iterator[ListedImage]) -> Iterator[pb.ImageFile]:
    last_file = ""
    for image in images:
        is_same, last_file = image.file == last_file, image.file
        data = b"" if is_same else image.read()
        yield pb.ImageFile(**vars(image.record), data=data, same_file=is_same)


def _until_deadline(
    deadline: float | None, images: list[ListedImage], passes_left: int
) -> Iterator[ListedImage]:
    began = time.monotonic()
    for done, image in enumerate(images):
        if deadline is not None and done and time.monotonic() > deadline:
            raise _out_of_time(began, done / len(images) / passes_left)
        yield image


def _out_of_time(began: float, share_done: float) -> NotReadyError:
    needed = (time.monotonic() - began) / share_done + UNMEASURED_SEARCH_SECONDS
    return NotReadyError(
        "no trial can finish, as the time ran out while reading and uploading the images: "
        f"this search needs about --time {math.ceil(needed)}s or more"
    )
