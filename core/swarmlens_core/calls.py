"""What happens around every call: the token check, errors to status codes, and a count."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from inspect import isasyncgenfunction
from types import SimpleNamespace
from typing import Any

import grpc

from swarmlens.api.status import code_of
from swarmlens.errors import SwarmlensError
from swarmlens_core.access import Access
from swarmlens_core.faults import for_client

Context = grpc.aio.ServicerContext[Any, Any]

# Details travel as metadata, percent-encoded, of which clients take 8 KiB.
_MOST_DETAIL_BYTES = 2000


class CallGuard:
    def __init__(self, access: Access) -> None:
        self._access = None if access.is_open else access
        self._open_calls = 0
        self._last_end = time.monotonic()

    def idle_seconds(self) -> float:
        return 0.0 if self._open_calls else time.monotonic() - self._last_end

    def around(self, servicer: object) -> Any:
        """The servicer with each call guarded. An interceptor would cost more for every call."""
        calls = (name for name in dir(servicer) if name[0].isupper())
        return SimpleNamespace(
            **{name: self._guard(name, getattr(servicer, name)) for name in calls}
        )

    def _guard(self, name: str, behaviour: Callable[..., Any]) -> Callable[..., Any]:
        async def returning(request: object, context: Context) -> object:
            try:
                self._open_calls += 1
                return await behaviour(request, context)
            except Exception as error:
                await _abort(context, error)
                raise
            finally:
                self._end()

        async def yielding(request: object, context: Context) -> AsyncIterator[object]:
            try:
                self._open_calls += 1
                async with aclosing(behaviour(request, context)) as responses:
                    async for response in responses:
                        self._admit(name, context)  # a stream ends when its token is revoked
                        yield response
            except Exception as error:
                await _abort(context, error)
            finally:
                self._end()

        return yielding if isasyncgenfunction(behaviour) else returning

    def _admit(self, name: str, context: Context) -> None:
        if self._access:
            self._access.require(name, _authorization(context.invocation_metadata()))

    def _end(self) -> None:
        self._open_calls -= 1
        self._last_end = time.monotonic()


class TokenCheck(grpc.aio.ServerInterceptor):
    """Checks the token before a message is read, so that a stranger's costs no memory."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        call = handler_call_details.method.rpartition("/")[2]
        try:
            self._access.require(call, _authorization(handler_call_details.invocation_metadata))
        except SwarmlensError as error:
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        return await continuation(handler_call_details)


async def _refuse(error: SwarmlensError, requests: object, context: Context) -> None:
    await _abort(context, error)


def _authorization(metadata: Any) -> str:
    return str(dict(tuple(metadata or ())).get("authorization", ""))


async def _abort(context: Context, error: Exception) -> None:
    if isinstance(error, grpc.aio.BaseError):  # gRPC's own word that the call is over
        raise error
    told = for_client(error)
    details = str(told).encode(errors="replace")[:_MOST_DETAIL_BYTES].decode(errors="ignore")
    await context.abort(code_of(told), details)
