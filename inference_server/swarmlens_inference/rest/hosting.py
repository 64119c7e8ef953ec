"""An HTTP server with the TLS, the tokens and the limits of the gRPC server."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from swarmlens import errors
from swarmlens.api.limits import MAX_MESSAGE_BYTES, MIB
from swarmlens.system.loopback import is_loopback
from swarmlens_core.access import Access
from swarmlens_core.faults import for_client
from swarmlens_core.hosting import cannot_listen, split_address

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATUSES: dict[type[errors.SwarmlensError], HTTPStatus] = {
    errors.InvalidInputError: HTTPStatus.BAD_REQUEST,
    errors.UnauthenticatedError: HTTPStatus.UNAUTHORIZED,
    errors.ForbiddenError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.OverloadedError: HTTPStatus.TOO_MANY_REQUESTS,
    errors.NotReadyError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_TOO_LARGE = f"the request is over the limit of {MAX_MESSAGE_BYTES // MIB} MiB: send less"

# aiohttp logs a request that it cannot parse with the faulty line, which may hold a token.
_unheard = logging.Logger("aiohttp", logging.CRITICAL)


class Route(NamedTuple):
    method: str
    path: str
    # A token may use the route if it may make the gRPC call of this name.
    call: str
    handler: Handler


@asynccontextmanager
async def serving_http(
    listen: str, access: Access, routes: Iterable[Route], grace_seconds: float
) -> AsyncIterator[str]:
    """Gives the server's URL. At the end, requests that have begun get some time to finish."""
    host, port = split_address(listen)
    application = web.Application(client_max_size=MAX_MESSAGE_BYTES)
    for route in (*routes, Route("*", "/{other:.*}", "Check", _no_such_route)):
        guarded = _guarded(route, access, is_local=is_loopback(host))
        application.add_routes([web.route(route.method, route.path, guarded)])  # GET takes HEAD.
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=_unheard,
        handler_cancellation=True,  # A caller that has left frees its place in the queue.
        shutdown_timeout=grace_seconds,
    )
    await runner.setup()
    try:
        tls = access.server_context()
        try:
            await web.TCPSite(runner, host.strip("[]"), port, ssl_context=tls).start()
        except OSError:
            raise cannot_listen(listen) from None
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _guarded(route: Route, access: Access, *, is_local: bool) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            if access.is_open:
                _refuse_web_pages(request, is_local=is_local)
            else:
                access.require(route.call, request.headers.get("Authorization", ""))
            if (request.content_length or 0) > MAX_MESSAGE_BYTES:
                return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
            return await route.handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return _refusal(HTTPStatus.BAD_REQUEST, "the request's body is cut short or damaged")
        except Exception as error:
            told = for_client(error)
            return _refusal(_STATUSES.get(type(told), HTTPStatus.INTERNAL_SERVER_ERROR), str(told))

    return handle


def _refuse_web_pages(request: web.Request, *, is_local: bool) -> None:
    """Any page that the user opens can send requests here, and has no token to tell it by."""
    if "Origin" in request.headers:
        raise errors.ForbiddenError("a server without keys takes no requests from web pages")
    # A site can point its own name at 127.0.0.1, and a browser then lets it read the answers.
    name, _, port = request.host.rpartition(":")
    if is_local and not is_loopback((name if port.isdecimal() else request.host).lower()):
        raise errors.ForbiddenError("a server without keys answers only as localhost or 127.0.0.1")


async def _no_such_route(request: web.Request) -> web.StreamResponse:
    raise errors.NotFoundError(
        f"there is no {request.method} {request.path[:100]}: POST an image to /v1/classify"
    )


def _refusal(status: HTTPStatus, message: str) -> web.Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status is HTTPStatus.UNAUTHORIZED else None
    return web.json_response({"error": message}, status=status, headers=challenge)
