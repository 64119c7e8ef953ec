"""Offers states and counts to Prometheus."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from swarmlens.errors import UnavailableError
from swarmlens.watch.events import Event
from swarmlens.watch.unattended import settings
from swarmlens.watch.unattended.outputs import EventOutput
from swarmlens.watch.unattended.view import View

_log = logging.getLogger(__name__)


class Metrics(EventOutput):
    def __init__(
        self,
        chosen: settings.Metrics,
        views: Sequence[View],
        losses: Callable[[], Mapping[str, int]],
    ) -> None:
        super().__init__("metrics")
        self._views, self._losses = views, losses
        self._events: Counter[tuple[str, ...]] = Counter()
        (registry := CollectorRegistry()).register(self)
        try:
            self._server, _ = start_http_server(chosen.port, chosen.host, registry)
        except OSError as error:
            raise UnavailableError(f"metrics.port: it cannot be used: {error.strerror}") from None
        _log.info("metrics at http://%s:%d/metrics", chosen.host, self._server.server_port)

    def tell(self, event: Event) -> None:
        self._events[event.camera, event.view, event.kind, event.new] += 1

    def collect(self) -> Iterator[Metric]:
        of_view = ("camera", "view")
        states = GaugeMetricFamily(
            "swarmlens_view_state", "It is 1 for each view's state.", labels=(*of_view, "label")
        )
        frames = CounterMetricFamily(
            "swarmlens_view_frames", "Frames, by what became of them.", labels=(*of_view, "outcome")
        )
        events = CounterMetricFamily(
            "swarmlens_events", "Events, by their new state.", labels=(*of_view, "kind", "label")
        )
        lost = CounterMetricFamily(
            "swarmlens_lost_events", "Events that an output has lost.", labels=("output",)
        )
        for view in self._views:
            states.add_metric((view.camera_name, view.name, view.state()), 1)
            for outcome, count in view.frames.items():
                frames.add_metric((view.camera_name, view.name, outcome), count)
        for labels, count in list(self._events.items()):
            events.add_metric(labels, count)
        for output, count in self._losses().items():
            lost.add_metric((output,), count)
        yield from (states, frames, events, lost)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
