"""The calls on comparisons, reached as `SearchClient.comparisons`."""

import html
import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from swarmlens.api.connection import Connection
from swarmlens.api.conversion import from_message, to_message
from swarmlens.api.names import comparison_name
from swarmlens.api.records import Comparison, ComparisonSpec, succeeded
from swarmlens.v1 import search_pb2 as pb


@dataclass(frozen=True)
class Results:
    """A comparison's report. A notebook shows it as a page."""

    comparison: Comparison
    # Each table is a list of rows, such as `pandas.DataFrame` takes.
    tables: dict[str, list[dict[str, Any]]] = field(repr=False)
    text: str = field(repr=False)
    page: str = field(repr=False)

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """A frame keeps the page's style from leaking into the notebook."""
        size = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{size}" srcdoc="{html.escape(self.page)}"></iframe>'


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

    def run(self, spec: ComparisonSpec, *, name: str = "") -> Results:
        """The whole job: creates the comparison, waits for it and fetches its results."""
        return self.results(self.wait(self.create(spec, name=name).name).name)

    def results(self, name: str) -> Results:
        def report(form: str) -> str:
            request = pb.DownloadReportRequest(name=comparison_name(name), format=form)
            pieces = self._connection._responses(self._stub.DownloadReport, request)
            return b"".join(piece.data for piece in pieces).decode()

        tables = json.loads(report("json"))["tables"]
        return Results(self.get(name), tables, report("text"), report("html"))

    def cancel(self, name: str) -> Comparison:
        return self._one(self._stub.CancelComparison, pb.CancelComparisonRequest(name=name))

    def resume(self, name: str) -> Comparison:
        return self._one(self._stub.ResumeComparison, pb.ResumeComparisonRequest(name=name))

    def delete(self, name: str) -> None:
        self._connection._call(self._stub.DeleteComparison, pb.DeleteComparisonRequest(name=name))

    def _one(self, method: Callable[..., Any], request: object) -> Comparison:
        return from_message(Comparison, self._connection._call(method, request))
