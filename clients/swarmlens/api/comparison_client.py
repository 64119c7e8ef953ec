"""The calls on comparisons, reached as `SearchClient.comparisons`."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any

from swarmlens.api.connection import Connection
from swarmlens.api.conversion import from_message, to_message
from swarmlens.api.records import Comparison, ComparisonSpec, succeeded
from swarmlens.v1 import search_pb2 as pb


class ComparisonCalls:
    def __init__(self, connection: Connection, stub: Any) -> None:
        self._connection = connection
        self._stub = stub

    def create(
        self,
        spec: ComparisonSpec,
        *,
        name: str = "",
        request_id: str = "",
        validate_only: bool = False,
    ) -> Comparison:
        request = pb.CreateComparisonRequest(
            spec=to_message(pb.ComparisonSpec, spec),
            comparison_id=name,
            request_id=request_id or str(uuid.uuid4()),
            validate_only=validate_only,
        )
        return self._one(self._stub.CreateComparison, request)

    def get(self, name: str) -> Comparison:
        return self._one(self._stub.GetComparison, pb.GetComparisonRequest(name=name))

    def all(self) -> list[Comparison]:
        pages = self._connection._pages(self._stub.ListComparisons, pb.ListComparisonsRequest())
        return [from_message(Comparison, one) for page in pages for one in page.comparisons]

    def watch(self, name: str) -> Iterator[Comparison]:
        request = pb.WatchComparisonRequest(name=name)
        for news in self._connection._responses(self._stub.WatchComparison, request):
            yield from_message(Comparison, news)

    def wait(
        self, name: str, on_progress: Callable[[Comparison], None] = lambda _: None
    ) -> Comparison:
        return succeeded(self.watch(name), on_progress)

    def cancel(self, name: str) -> Comparison:
        return self._one(self._stub.CancelComparison, pb.CancelComparisonRequest(name=name))

    def resume(self, name: str) -> Comparison:
        return self._one(self._stub.ResumeComparison, pb.ResumeComparisonRequest(name=name))

    def delete(self, name: str) -> None:
        self._connection._call(self._stub.DeleteComparison, pb.DeleteComparisonRequest(name=name))

    def _one(self, method: Callable[..., Any], request: object) -> Comparison:
        return from_message(Comparison, self._connection._call(method, request))
