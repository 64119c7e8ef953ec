"""A gRPC server with health checks, reflection and a graceful stop."""

import asyncio
import logging
import signal
from collections.abc import Sequence

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from swarmlens.api.limits import MAX_MESSAGE_BYTES
from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.system.text import printable
from swarmlens_core.access import Access
from swarmlens_core.calls import CallGuard, TokenCheck

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Accepts the clients' keepalive pings, and frees the streams of clients that vanished.
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
]
# Python's package has only v1alpha, which is the same on the wire.
_REFLECTION_SERVICES = ("grpc.reflection.v1.ServerReflection", reflection.SERVICE_NAME)


class Host:
    """Create it inside the event loop, add services to `server` through `calls`, then `start`."""

    def __init__(self, listen: str, access: Access) -> None:
        self.calls = CallGuard(access)
        checks = [] if access.is_open else [TokenCheck(access)]
        self.server = grpc.aio.server(options=_OPTIONS, interceptors=checks)
        self._health = health.aio.HealthServicer()
        host, port = split_address(listen)
        credentials = access.server_credentials()
        try:
            if credentials:
                port = self.server.add_secure_port(f"{host}:{port}", credentials)
            else:
                port = self.server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise cannot_listen(listen) from None
        self.address = f"{host}:{port}"

    async def start(self, services: Sequence[str], pool: DescriptorPool | None = None) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self.calls.around(self._health), self.server)
        listed = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflecting = self.calls.around(reflection.aio.ReflectionServicer(listed, pool))
        handler = grpc.stream_stream_rpc_method_handler(
            reflecting.ServerReflectionInfo,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        self.server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": handler})
                for name in _REFLECTION_SERVICES
            ]
        )
        await self.server.start()

    async def report_health(self, services: Sequence[str], *, is_serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in services:
            await self._health.set(
                service, statuses.SERVING if is_serving else statuses.NOT_SERVING
            )

    async def stop(self, grace_seconds: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self.server.stop(grace_seconds)


def cannot_listen(address: str) -> UnavailableError:
    return UnavailableError(
        f"cannot listen on {address}: it is in use, or not an address of this machine"
    )


def split_address(address: str) -> tuple[str, int]:
    """Host and port. A bare port means loopback."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InvalidInputError(f"{address!r} is not an address: write HOST:PORT")
    return host or "127.0.0.1", int(port)


def stop_signal() -> asyncio.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    event, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        # `loop.add_signal_handler` would not do, since Windows lacks it.
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(event.set))
    return event


class _PrintableFormatter(logging.Formatter):
    """Labels and names come from users' files, and must not steer a terminal or forge a line."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        """A traceback keeps its lines, indented."""
        return "\n  ".join(map(printable, super().format(record).split("\n")))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("swarmlens_core", "swarmlens_inference", "swarmlens_search"):
        logging.getLogger(package).setLevel(logging.INFO)
