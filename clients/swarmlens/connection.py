"""What both clients share: the channel, the token, paging, and errors in swarmlens's terms."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import grpc

from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.limits import MAX_MESSAGE_BYTES
from swarmlens.status import error_of

T = TypeVar("T")

_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Notices a server that vanished without closing the socket.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # The default back-off grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A new client must not inherit another one's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    # Images and tokens are not for a web proxy named in the environment.
    ("grpc.enable_http_proxy", 0),
]


class Connection:
    """A channel to one server. Close it, or use it in a `with` block."""

    _server_command = "the server"

    def __init__(self, address: str, *, token: str = "") -> None:
        self.address = address
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise UnavailableError(
                    f"no answer from {self.address}: is {self._server_command} running there?"
                ) from error
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                raise InvalidInputError(
                    f"{self.address} is another kind of server: give that of {self._server_command}"
                ) from error
            raise error_of(error.code().value[0], error.details() or error.code().name) from None

    @contextmanager
    def _sending(self, requests: Iterator[T]) -> Iterator[Iterator[T]]:
        """Raises what `requests` raises. gRPC would log it, and report only that it happened."""
        failures: list[Exception] = []

        def guarded() -> Iterator[T]:
            try:
                yield from requests
            except Exception as error:
                failures.append(error)

        try:
            yield guarded()
        finally:
            if failures:
                raise failures[0]

    def _call(self, method: Callable[..., Any], request: object) -> Any:
        with self._own_errors():
            return method(request, metadata=self._metadata)

    def _responses(self, method: Callable[..., Any], request: object) -> Iterator[Any]:
        call = method(request, metadata=self._metadata)
        try:
            with self._own_errors():
                yield from call
        finally:
            call.cancel()

    def _pages(self, method: Callable[..., Any], request: Any) -> Iterator[Any]:
        while True:
            page = self._call(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
