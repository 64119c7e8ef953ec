"""Runs jobs on a Dask cluster, whose workers may come and go and share no disk with the server."""

import asyncio
import logging
import math
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import distributed

from swarmlens.api.limits import MIB
from swarmlens.errors import UnavailableError
from swarmlens_search.datasets.decoded import DecodingKey
from swarmlens_search.workers import cluster_member as member
from swarmlens_search.workers.executor import (
    Executor,
    WorkerLostError,
    needs_tensorflow,
    threads_of,
)

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 120  # time for one piece, on a slow network
_SECONDS_SET_ASIDE = 60
_PIECE_BYTES = 16 * MIB
_MEMBERS_SENT_TO_AT_ONCE = 4  # all pieces pass through this process and the scheduler
_FAULTS_OF_A_MEMBER = (OSError, distributed.CancelledError, distributed.KilledWorker)


class DaskExecutor(Executor):
    """It places each job itself, so that it knows which worker needs which dataset."""

    def __init__(self, address: str, client: Any, datasets: Path) -> None:
        super().__init__()
        self.size = 0
        self._address, self._client, self._datasets = address, client, datasets
        self._threads: dict[str, int] = {}
        self._barred_until: dict[str, float] = {}
        self._admitting: dict[str, asyncio.Task[None]] = {}
        self._busy: Counter[str] = Counter()
        self._gone: dict[str, asyncio.Event] = {}
        self._has_members = asyncio.Event()
        self._decodings: dict[str, set[DecodingKey]] = defaultdict(set)
        # The members of each decoding are the keys of a dictionary, which keeps their order.
        self._with_features: dict[DecodingKey, dict[str, None]] = defaultdict(dict)
        self._sending: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._uplink = asyncio.Semaphore(_MEMBERS_SENT_TO_AT_ONCE)
        self._watching = asyncio.create_task(self._watch_members())

    @classmethod
    async def connect(cls, address: str, datasets: Path) -> Self:
        try:
            distributed.comm.get_address_host_port(address, strict=False)  # a client would leak
            return cls(address, await _client_of(address), datasets)
        except (OSError, ValueError):
            raise UnavailableError(f"no Dask scheduler answers at {address}: start one") from None

    async def run[J, R](self, function: Callable[[J], R], job: J, seconds: float) -> R:
        while not self._threads:
            await self._has_members.wait()
        address = self._member_for(job)
        self._busy[address] += threads_of(job)
        gone = asyncio.create_task(self._gone[address].wait())
        running = asyncio.create_task(self._run_on(address, function, job, seconds))
        try:
            await asyncio.wait([gone, running], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                return running.result()
            raise WorkerLostError("left the cluster")
        finally:
            self._busy -= Counter({address: threads_of(job)})
            for task in (gone, running):
                task.cancel()

    def widest(self) -> int:
        return max(self._threads.values(), default=1)

    def warm(self) -> None:
        """Members warm up as they join."""

    async def close(self) -> None:
        for task in (self._watching, *self._admitting.values()):
            task.cancel()
        await self._client.close()

    def _member_for(self, job: object) -> str:
        """Each member computes its own features, so the jobs that read them keep to few members."""
        free = {
            address: threads - self._busy[address] for address, threads in self._threads.items()
        }
        freest = max(free, key=free.__getitem__)
        if needs_tensorflow(job) or not (data := getattr(job, "data", None)):
            return freest
        used = self._with_features[data.decoding]
        address = next((one for one in used if free.get(one, 0) > 0), freest)
        used[address] = None
        return address

    async def _run_on[J, R](
        self, address: str, function: Callable[[J], R], job: J, seconds: float
    ) -> R:
        try:
            if data := getattr(job, "data", None):
                await self._send_decoding(address, data.decoding)
            key = f"swarmlens_{function.__name__}-{uuid.uuid4().hex}"
            parcel = member.Parcel(
                key, function, member.with_clock_moved(job, -time.monotonic()), seconds
            )
            future = self._client.submit(member.run, parcel, key=key, workers=[address])
            try:
                async with asyncio.timeout(seconds + _SECONDS_TO_ANSWER):
                    result: R = await future
                return result
            finally:
                future.release()  # if it still runs, its member sees that and kills it
        except (Exception, distributed.CancelledError) as error:
            # If the client is not running, the scheduler is at fault, and not the member.
            if self._client.status == "running":
                if not isinstance(error, _FAULTS_OF_A_MEMBER):
                    raise
                self._set_aside(address, error)
            self._dismiss(address)
            raise WorkerLostError(f"failed at {address}: {error!r}") from None

    async def _send_decoding(self, address: str, decoding: DecodingKey) -> None:
        async with self._sending[address]:
            if decoding in self._decodings[address]:
                return
            if not await self._ask(address, member.has_decoding, decoding):
                async with self._uplink:
                    await self._send_files(address, decoding)
            self._decodings[address] = await self._ask(address, member.keep_decoding, decoding)

    async def _send_files(self, address: str, decoding: DecodingKey) -> None:
        _log.info("sending dataset %s to %s", decoding.dataset_id, address)
        for path in decoding.folder(self._datasets).glob("*.u8"):
            with path.open("rb") as file:
                while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
                    start = file.tell() - len(piece)
                    await self._ask(address, member.take_piece, decoding, path.name, start, piece)

    async def _ask(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            return (await self._client.run(function, *arguments, workers=[address]))[address]

    async def _watch_members(self) -> None:
        while True:
            present = None
            # Dask has no one error for a lost scheduler.
            with suppress(Exception):
                if self._client.status == "running":
                    present = await asyncio.wait_for(self._client.nthreads(), _SECONDS_TO_CONNECT)
            for address in set(self._gone) - set(present or ()):
                _log.warning("%s has left the cluster", address)
                self._dismiss(address)
                self._gone.pop(address).set()
            if present is None:
                with suppress(Exception):
                    self._client, lost = await _client_of(self._address), self._client
                    await lost.close()
            else:  # a worker that comes back to the same address may have been mended
                self._barred_until = {a: t for a, t in self._barred_until.items() if a in present}
            for address, threads in (present or {}).items():
                is_barred = time.monotonic() < self._barred_until.get(address, 0)
                if not (is_barred or address in self._threads or address in self._admitting):
                    self._admitting[address] = asyncio.create_task(self._admit(address, threads))
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def _admit(self, address: str, threads: int) -> None:
        try:
            await self._ask(address, member.join, member.VERSIONS)
        except OSError:
            return  # on its way out, or not ready yet
        except Exception as error:
            self._barred_until[address] = math.inf
            _log.error("%s needs the same swarmlens[cluster] as this server: %s", address, error)
        else:
            self._threads[address] = threads
            self._gone.setdefault(address, asyncio.Event())
            _log.info("%s has joined with %d threads", address, threads)
            self._resize()
        finally:
            del self._admitting[address]

    def _set_aside(self, address: str, cause: BaseException) -> None:
        """Bars a member for a while. One with a full disk is idle, and would get every job."""
        _log.warning("%s is set aside for %d s: %r", address, _SECONDS_SET_ASIDE, cause)
        self._barred_until[address] = time.monotonic() + _SECONDS_SET_ASIDE

    def _dismiss(self, address: str) -> None:
        """It gets no new job. Those that it has may still finish."""
        if self._threads.pop(address, None):
            self._decodings.pop(address, None)
            self._resize()

    def _resize(self) -> None:
        (self._has_members.set if self._threads else self._has_members.clear)()
        self.size = sum(self._threads.values())
        self.on_resize()


async def _client_of(address: str) -> Any:
    return await distributed.Client(
        address, asynchronous=True, set_as_default=False, timeout=_SECONDS_TO_CONNECT
    )
