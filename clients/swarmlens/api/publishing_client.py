"""The search server's calls for published models."""

from collections.abc import Iterator

from swarmlens.api.connection import Connection
from swarmlens.api.conversion import from_message
from swarmlens.api.records import PublishedModel
from swarmlens.v1 import search_pb2 as pb
from swarmlens.v1.search_pb2_grpc import SearchServiceStub


class PublishingCalls:
    """The calls on published models, which users reach as `SearchClient.publishing`."""

    def __init__(self, connection: Connection, stub: SearchServiceStub) -> None:
        self._connection, self._stub = connection, stub

    def publish(self, search: str, name: str, *, trial: int | None = None) -> PublishedModel:
        """Replaces the model of this name on every inference server that follows."""
        request = pb.PublishModelRequest(search=search, name=name, trial=trial)
        return self._connection._record(PublishedModel, self._stub.PublishModel, request)

    def withdraw(self, name: str) -> None:
        """Takes the model off every inference server that follows."""
        request = pb.DeletePublishedModelRequest(name=name)
        self._connection._call(self._stub.DeletePublishedModel, request)

    def all(self) -> list[PublishedModel]:
        request = pb.ListPublishedModelsRequest()
        return _models(self._connection._call(self._stub.ListPublishedModels, request))

    def watch(self) -> Iterator[list[PublishedModel]]:
        """All of them and the withdrawn names now, and again after each change."""
        request = pb.WatchPublishedModelsRequest()
        return map(_models, self._connection._responses(self._stub.WatchPublishedModels, request))

    def download(self, name: str) -> bytes:
        request = pb.DownloadPublishedModelRequest(name=name)
        pieces = self._connection._responses(self._stub.DownloadPublishedModel, request)
        return b"".join(piece.data for piece in pieces)


def _models(response: pb.ListPublishedModelsResponse) -> list[PublishedModel]:
    return [from_message(PublishedModel, model) for model in response.models]
