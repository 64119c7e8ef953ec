"""Holds candidates to a search's limits on the size and latency of its model file."""

import asyncio
import json
from collections import defaultdict

from swarmlens.api.records import SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.worker_jobs import Footprint, FootprintJob
from swarmlens_search.workers import worker
from swarmlens_search.workers.pool import WorkerPool

_NAME_BYTES = 150  # that the names of one layer's weights take in the metadata
_LATENCY_MARGIN = 1.1  # two timings of one file differ by about this much
_MULTIPLY_ADDS_OF_A_SMALL_NETWORK = 1e8  # A modest core does these in a few milliseconds.


class ModelLimits:
    def __init__(
        self,
        spec: SearchSpec,
        labels: tuple[str, ...],
        tests: int,
        pool: WorkerPool,
        search: str,
        seen_bytes: int,
    ) -> None:
        # Under loose limits, a small network is not worth the time of measuring it.
        self.are_tight = self._are_set = bool(spec.max_size_bytes or spec.max_latency_ms)
        self._spec, self._classes, self._pool, self._search = spec, len(labels), pool, search
        self._metadata_bytes = _most_metadata_bytes(labels, tests) + seen_bytes
        self._measured: dict[object, Footprint] = {}
        self._measuring: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def footprint(self, candidate: Candidate) -> Footprint:
        """Measures each network once. The size is an upper bound."""
        network = candidate.network_key
        async with self._measuring[network]:
            if network not in self._measured:
                async with self._pool.lend(self._search):
                    graph = await self._pool.run(
                        worker.measure, FootprintJob(candidate, self._classes)
                    )
                size = graph.size_bytes + self._metadata_bytes + _NAME_BYTES * len(network)
                self._measured[network] = Footprint(size, graph.latency_ms)
        return self._measured[network]

    async def excess(self, candidate: Candidate) -> float:
        """How many times the tighter limit it takes. It fits at 1 or less."""
        is_small = candidate.multiply_adds() < _MULTIPLY_ADDS_OF_A_SMALL_NETWORK
        if not self._are_set or (is_small and not self.are_tight):
            return 0.0
        size, latency = self._spec.max_size_bytes, self._spec.max_latency_ms
        footprint = await self.footprint(candidate)
        return max(
            footprint.size_bytes / size if size else 0,
            footprint.latency_ms * _LATENCY_MARGIN / latency if latency else 0,
        )

    async def require(self, candidate: Candidate) -> None:
        if await self.excess(candidate) > 1:
            raise InvalidInputError(f"over the limits, with {await self._in_words(candidate)}")

    async def require_possible(self, space: Space) -> None:
        smallest = space.smallest_candidates()
        for candidate in smallest:
            if await self.excess(candidate) <= 1:
                return
        raise InvalidInputError(
            f"no network fits the limits: the smallest needs {await self._in_words(smallest[0])}; "
            "raise --max-size or --max-latency"
        )

    async def _in_words(self, candidate: Candidate) -> str:
        footprint = await self.footprint(candidate)
        latency = footprint.latency_ms * _LATENCY_MARGIN
        return f"{footprint.size_bytes / 1000:,.1f} kB and {latency:.2g} ms"


def _most_metadata_bytes(labels: tuple[str, ...], tests: int) -> int:
    """Each label is there twice, with its threshold, scores and row of the confusion matrix."""
    return 2000 + 2 * len(json.dumps(labels)) + len(labels) * (200 + 3 * len(labels)) + tests // 5
