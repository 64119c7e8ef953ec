"""What both clients share: channels, the token, paging, and errors in swarmlens's terms."""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import grpc

from swarmlens.api.conversion import from_message
from swarmlens.api.credentials import SERVER_NAME, Credentials
from swarmlens.api.limits import MAX_MESSAGE_BYTES
from swarmlens.api.status import error_of
from swarmlens.errors import InvalidInputError, UnavailableError

_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Notices a server that vanished without closing the socket.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # The default back-off grows to two minutes.
    "grpc.initial_reconnect_backoff_ms": 200,
    "grpc.max_reconnect_backoff_ms": 1000,
    # A new client must not inherit another one's back-off.
    "grpc.use_local_subchannel_pool": 1,
    # Images and tokens are not for a web proxy named in the environment.
    "grpc.enable_http_proxy": 0,
}
# Gives up a silent server much sooner. Not for large messages: a ping waits behind them.
_IMPATIENT: dict[str, int | str] = {
    "grpc.keepalive_time_ms": 1500,
    "grpc.keepalive_timeout_ms": 2000,
    "grpc.http2.ping_timeout_ms": 2000,
    "grpc.min_reconnect_backoff_ms": 2000,  # This is also how long connecting may take.
}


class Connection:
    """A channel to a server, or to each of its replicas. Close it, or use it in a `with` block."""

    _server_command: str
    _default_address: str

    def __init__(
        self, address: str | None = None, *, connection: str | Path | None = None, token: str = ""
    ) -> None:
        """`connection` is a file from `swarmlens pair`. An `address` replaces the one in it."""
        paired = Credentials.read(connection) if connection else None
        self.address = address or (paired.address if paired else self._default_address)
        port = self._default_address.rpartition(":")[2]
        named = [one.strip() for one in self.address.split(",")]
        self._targets = [one if re.search(r":\d+$", one) else f"{one}:{port}" for one in named]
        # The order is random, so that clients spread over the replicas.
        random.shuffle(self._targets)
        self._channels: list[grpc.Channel] = []
        self._paired = paired
        token = paired.token if paired else token
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def close(self) -> None:
        while self._channels:
            self._channels.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, target: str, *, impatient: bool = False) -> grpc.Channel:
        """It connects at its first call."""
        options = _CHANNEL_OPTIONS | (_IMPATIENT if impatient else {})
        self._channels.append(_channel(target, self._paired, options))
        return self._channels[-1]

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                doubt = "with the keys of this" if self._paired else "or does it need a"
                raise UnavailableError(
                    f"no answer from {self.address}: is {self._server_command} running there, "
                    f"{doubt} --connection file?"
                ) from error
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                raise InvalidInputError(
                    f"{self.address} is another kind of server: give that of {self._server_command}"
                ) from error
            raise error_of(error.code().value[0], error.details() or error.code().name) from None

    @contextmanager
    def _sending[T](self, requests: Iterator[T]) -> Iterator[Iterator[T]]:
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

    def _record[T](self, kind: type[T], method: Callable[..., Any], request: object) -> T:
        return from_message(kind, self._call(method, request))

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


def _channel(
    target: str, paired: Credentials | None, options: dict[str, int | str]
) -> grpc.Channel:
    if paired is None:
        return grpc.insecure_channel(target, list(options.items()))
    trust = grpc.ssl_channel_credentials(paired.certificate.encode())
    named = options | {"grpc.ssl_target_name_override": SERVER_NAME}
    return grpc.secure_channel(target, trust, list(named.items()))
