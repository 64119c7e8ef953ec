"""A web page on loopback with the live picture. The browser draws the boxes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from aiohttp import web

from swarmlens.errors import InvalidInputError
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Output
from swarmlens.watch.sources.source import Shot, Source
from swarmlens.web.feed import Feed, open_socket
from swarmlens.web.server import STATIC, LocalServer, page

_SECONDS_TO_OPEN_THE_PAGE = 30
_SHOWN_BY_BROWSERS = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp")
_CONVERTED_SIDE = 1600


class FeedOutput(Output):
    """Puts a source's frames, troubles and end into a feed for web pages."""

    def __init__(self, source: Source, colours: dict[str, str] | None = None) -> None:
        self.feed = Feed(source.rate)
        self._source, self._colours = source, colours or {}

    def show(self, observation: Observation) -> None:
        facts, verdict = observation.as_json() | {"colours": self._colours}, observation.verdict
        if verdict and verdict.width:  # The boxes are in these pixels, however it is converted.
            facts["size"] = (verdict.width, verdict.height)
        self.feed.show(facts, _for_browsers(observation.shot), observation.shot.taken)

    def trouble(self, reason: str) -> None:
        if problem := self._source.problem:
            self.feed.interrupt("The camera is lost", problem)
        else:
            self.feed.interrupt("The server is lost", reason)

    def end(self, error: BaseException | None) -> None:
        """Call it after the last frame was shown, with whatever cut the source short."""
        if error or self._source.live:
            self.feed.end("swarmlens has stopped", str(error or ""))
        else:
            self.feed.end("The file has finished", keeps_verdict=True)


class Preview(FeedOutput, AbstractContextManager["Preview"]):
    """Serves the page for the length of a `with` block, which must outlast the outputs."""

    def __init__(self, port: int, colours: dict[str, str], source: Source) -> None:
        super().__init__(source, colours)
        app = web.Application()
        app.router.add_get("/", page(STATIC / "preview.html"))
        app.router.add_get("/frames", self._frames)
        self._server = LocalServer(app, port, "--preview-port")
        self.url = self._server.url

    def wait_for_page(self, say: Callable[[str], None]) -> None:
        """Holds a file back, which could otherwise be over before anyone has opened the page."""
        if not self._source.live:
            say(f"playing once the page is open, or in {_SECONDS_TO_OPEN_THE_PAGE} s")
            self.feed.wait_for_viewer(_SECONDS_TO_OPEN_THE_PAGE)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(error)
        self._server.close()

    async def _frames(self, request: web.Request) -> web.StreamResponse:
        await self.feed.send_to(socket := await open_socket(request))
        return socket


def _for_browsers(shot: Shot) -> bytes:
    if shot.file and not shot.file.lower().endswith(_SHOWN_BY_BROWSERS):
        # The base install has no Pillow. The page then says that it cannot show the picture.
        with suppress(ImportError, InvalidInputError):
            from swarmlens.web.pictures import as_jpeg

            return as_jpeg(shot.frame.image, _CONVERTED_SIDE)
    return shot.frame.image
