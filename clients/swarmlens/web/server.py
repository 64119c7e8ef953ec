"""Serves an aiohttp application on loopback, to its own pages alone."""

import asyncio
import hmac
import socket
import threading
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from swarmlens.api.limits import MAX_MESSAGE_BYTES
from swarmlens.errors import UnavailableError

STATIC = Path(__file__).with_name("static")
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_SECONDS_TO_FINISH_REQUESTS = 0.5
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class LocalServer:
    """Runs in a thread of its own. The shared scripts and styles are below `web/`.

    A token is the first part of every path. A cookie would also be sent to other ports.
    """

    def __init__(self, app: web.Application, port: int, option: str, token: str = "") -> None:
        """`option` is how the user chooses another port."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise UnavailableError(
                f"port {port} cannot be used ({error.strerror}): choose another {option}"
            ) from None
        self._prefix = f"/{token}/" if token else "/"
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{self._prefix}"
        app.router.add_static("/web", STATIC)
        root = web.Application(client_max_size=MAX_MESSAGE_BYTES) if token else app
        root.middlewares.insert(0, self._guard)
        root.on_response_prepare.append(_add_headers)
        if token:
            root.add_subapp(self._prefix, app)
        self._runner = web.AppRunner(
            root,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_SECONDS_TO_FINISH_REQUESTS,
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at 127.0.0.1. The port may differ, through a tunnel.
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="Open this page as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", own := f"http://{host}") != own:
            raise web.HTTPForbidden(text="Other pages may not use this one.")
        given = request.raw_path[: len(self._prefix)].encode(errors="replace")
        if not hmac.compare_digest(given, self._prefix.encode()):
            raise web.HTTPForbidden(text="Open the whole address that swarmlens printed.")
        return await handler(request)


def page(file: Path) -> Handler:
    async def send(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(file)

    return send


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
