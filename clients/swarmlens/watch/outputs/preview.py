"""A web page on loopback with the live picture. The browser draws the boxes."""

import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from swarmlens.errors import UnavailableError
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Output

_WAIT_SECONDS = 1
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class Preview(Output):
    def __init__(self, port: int, colours: dict[str, str]) -> None:
        self._colours = colours
        self._news = threading.Condition()
        self._serial = 0
        self._image, self._facts = b"", dict[str, Any]()
        try:
            self._server = _Server(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UnavailableError(
                f"port {port} cannot be used ({error.strerror}): choose another --preview-port"
            ) from None
        self._server.preview = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def show(self, observation: Observation) -> None:
        with self._news:
            self._serial += 1
            self._image, self._facts = observation.shot.frame.image, observation.as_json()
            self._news.notify_all()

    def newer_than(self, serial: str) -> bytes:
        """Gives a line of JSON and then the image, or nothing if no new frame comes soon."""
        with self._news:
            if not self._news.wait_for(lambda: str(self._serial) != serial, _WAIT_SECONDS):
                return b""
            facts = self._facts | {"serial": self._serial, "colours": self._colours}
            return json.dumps(facts).encode() + b"\n" + self._image

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    preview: Preview

    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that leaves in the middle of a frame is not an error worth printing."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        path, _, serial = self.path.partition("?after=")
        # Another site can point its own name at 127.0.0.1; it must not get the picture.
        if self.headers.get("Host", "").partition(":")[0] not in _LOOPBACK_NAMES:
            self.send_error(HTTPStatus.FORBIDDEN, "open the preview as 127.0.0.1 or localhost")
        elif path == "/":
            page = files(__package__).joinpath("preview.html").read_bytes()
            self._send("text/html; charset=utf-8", page)
        elif path == "/frame":
            self._send("application/octet-stream", self.server.preview.newer_than(serial or "0"))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: Any) -> None:
        """Logs nothing, because there is a request for every frame."""

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)
