"""What happens around every call: the token check, errors to status codes, and a count."""

import hmac
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from inspect import isasyncgenfunction
from types import SimpleNamespace
from typing import Any

import grpc

from swarmlens.errors import SwarmlensError, UnauthenticatedError
from swarmlens.status import code_of

Context = grpc.aio.ServicerContext[Any, Any]

_log = logging.getLogger(__name__)


class CallGuard:
    def __init__(self, token: str) -> None:
        self._authorization = f"Bearer {token}".encode() if token else b""
        self._open_calls = 0
        self._last_end = time.monotonic()

    def idle_seconds(self) -> float:
        return 0.0 if self._open_calls else time.monotonic() - self._last_end

    def around(self, servicer: object) -> Any:
        """The servicer with each call guarded. An interceptor would cost more for every call."""
        calls = (name for name in dir(servicer) if name[0].isupper())
        return SimpleNamespace(**{name: self._guard(getattr(servicer, name)) for name in calls})

    def _guard(self, behaviour: Callable[..., Any]) -> Callable[..., Any]:
        async def returning(request: object, context: Context) -> object:
            try:
                self._begin(context)
                return await behaviour(request, context)
            except Exception as error:
                await _abort(context, error)
                raise
            finally:
                self._end()

        async def yielding(request: object, context: Context) -> AsyncIterator[object]:
            try:
                self._begin(context)
                async with aclosing(behaviour(request, context)) as responses:
                    async for response in responses:
                        yield response
            except Exception as error:
                await _abort(context, error)
            finally:
                self._end()

        return yielding if isasyncgenfunction(behaviour) else returning

    def _begin(self, context: Context) -> None:
        self._open_calls += 1
        if self._authorization:
            sent = dict(tuple(context.invocation_metadata() or ())).get("authorization", "")
            if not hmac.compare_digest(str(sent).encode(), self._authorization):
                raise UnauthenticatedError("this server needs its token: connect through its home")

    def _end(self) -> None:
        self._open_calls -= 1
        self._last_end = time.monotonic()


async def _abort(context: Context, error: Exception) -> None:
    if isinstance(error, grpc.aio.BaseError):  # gRPC's own word that the call is over
        raise error
    told = expected(error)
    await context.abort(code_of(told), str(told))


def expected(error: Exception) -> SwarmlensError:
    """What to tell the client. An error that was not raised on purpose is logged too."""
    if isinstance(error, SwarmlensError):
        return error
    _log.error("unexpected error", exc_info=error)
    return SwarmlensError(f"the server failed: {str(error) or type(error).__name__}")
