"""The studio's requests. Each one only converts and delegates."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import validate_call

from swarmlens.api.limits import MAX_IMAGE_BYTES, MIB
from swarmlens.api.records import SearchSpec
from swarmlens.api.search_client import SearchClient
from swarmlens.datasets.editing import OWN, EditableFolder, checked_region
from swarmlens.datasets.walking import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_video
from swarmlens.errors import InvalidInputError, NotReadyError, SwarmlensError
from swarmlens.studio.cameras import show_source
from swarmlens.studio.results import MODEL_NAME, saved_result
from swarmlens.studio.served_model import ServedModel
from swarmlens.studio.setup_file import cameras_toml
from swarmlens.studio.state import photo_json, state_of
from swarmlens.studio.thumbnails import picture_of, thumbnail_of
from swarmlens.studio.training import Training
from swarmlens.studio.uploads import Uploads
from swarmlens.web.feed import open_socket
from swarmlens.web.server import LocalServer, page

_STATIC = Path(__file__).with_name("static")
_MOST_VIDEO_BYTES = 8192 * MIB
_THUMBNAIL_SIDE, _LARGE_SIDE = 288, 1280


class Studio(AbstractContextManager["Studio"]):
    """Serves the studio at `url`, which holds its token, for the length of a `with` block."""

    def __init__(
        self,
        folder: Path,
        connect: Callable[[], SearchClient] = SearchClient.at_home,
        spec: SearchSpec | None = None,
        *,
        sources: Sequence[str] = (),
        port: int = 0,
    ) -> None:
        self.folder = EditableFolder(folder)
        self._sources, self._uploads = sources, Uploads(self.folder)
        self._model_file = self.folder.file(f"{OWN}/{MODEL_NAME}")
        self._model = ServedModel(self._model_file)
        self._training = Training(self.folder, connect, spec or SearchSpec(), self._model.close)
        # Thumbnails have threads of their own, so that no other request waits behind them.
        self._for_thumbnails = ThreadPoolExecutor(2)
        self._server = LocalServer(self._application(), port, "--port", secrets.token_urlsafe(24))
        self.url = self._server.url

    def __exit__(self, *_: object) -> None:
        self._training.close()
        self._server.close()
        self._model.close()
        self._for_thumbnails.shutdown(cancel_futures=True)

    def _application(self) -> web.Application:
        app, folder = web.Application(middlewares=[_as_messages]), self.folder
        app.router.add_static("/studio", _STATIC)
        actions: dict[str, Callable[..., object]] = {
            "refresh": folder.refresh,
            "add-class": folder.add_class,
            "rename-class": folder.rename_class,
            "remove-class": folder.remove_class,
            "move": folder.move,
            "remove": folder.remove,
            "restore": folder.restore,
            "set-region": folder.set_region,
            "undo": folder.undo,
            "train": self._training.start,
            "cancel": self._training.cancel,
        }
        app.add_routes(web.post(f"/{name}", self._action(do)) for name, do in actions.items())
        app.add_routes(
            [
                web.get("/", page(_STATIC / "index.html")),
                web.get("/progress", self._progress),
                web.get("/pictures/{id}", self._picture),
                web.get("/verdicts/{id}", self._classify),
                web.get("/source", self._source),
                web.get("/model", self._download_model),
                web.get("/report", self._report),
                web.post("/classify", self._classify),
                web.post("/photos", self._add_photos),
                web.post("/setup", self._setup),
            ]
        )
        return app

    def _action(self, do: Callable[..., object]) -> Handler:
        """The request's JSON holds the arguments, and the answer is the new state."""
        checked = validate_call(do)

        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._state(await _in_thread(checked, await request.json()))

        return handle

    async def _state(self, value: object) -> web.StreamResponse:
        own = {
            "value": value,
            "progress": vars(self._training.progress),
            "sources": self._sources,
            "suffixes": {"photos": IMAGE_SUFFIXES, "videos": VIDEO_SUFFIXES},
        }
        return web.json_response(own | await asyncio.to_thread(state_of, self.folder))

    async def _progress(self, request: web.Request) -> web.StreamResponse:
        return web.json_response(vars(self._training.progress))

    async def _picture(self, request: web.Request) -> web.StreamResponse:
        query = request.query
        jpeg = await asyncio.get_running_loop().run_in_executor(
            None if "large" in query else self._for_thumbnails,
            thumbnail_of,
            self.folder,
            request.match_info["id"],
            _LARGE_SIDE if "large" in query else _THUMBNAIL_SIDE,
            checked_region([float(n) for n in query.get("region", "").split(",") if n]),
            int(query.get("frame", 0)),
        )
        kept = {"Cache-Control": "private, max-age=3600"}
        return web.Response(body=jpeg, content_type="image/jpeg", headers=kept)

    async def _classify(self, request: web.Request) -> web.StreamResponse:
        if photo_id := request.match_info.get("id"):
            image = await asyncio.to_thread(picture_of, self.folder, photo_id)
        else:
            image = await _photo_in(request)
        predictions = await asyncio.to_thread(self._model.classify, image)
        return web.json_response(vars(predictions[0]) if predictions else None)

    async def _add_photos(self, request: web.Request) -> web.StreamResponse:
        label, step, name, recording = (
            request.query.get(key, "") for key in ("label", "step", "name", "recording")
        )
        if is_video(name):
            _require_size(request, _MOST_VIDEO_BYTES)
            with TemporaryDirectory(prefix="swarmlens-") as scratch:
                video = Path(scratch, "video." + name.rpartition(".")[2])
                with video.open("wb") as file:
                    async for piece in request.content.iter_any():
                        file.write(piece)
                added = await asyncio.to_thread(self._uploads.add_video, label, video, step)
        else:
            arguments = (label, await _photo_in(request), step, name, recording)
            added = await asyncio.to_thread(self._uploads.add_photo, *arguments)
        photos = list(map(photo_json, added))
        return web.json_response({"photos": photos, "last_edit": self.folder.last_edit})

    async def _source(self, request: web.Request) -> web.StreamResponse:
        socket = await open_socket(request)
        # The name comes as a message, since it may hold a password.
        if (first := await socket.receive()).type is WSMsgType.TEXT:
            await show_source(socket, first.data.strip(), self._sources)
        return socket

    async def _download_model(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(self._model_file)

    async def _report(self, request: web.Request) -> web.StreamResponse:
        if not (result := saved_result(self.folder)):
            raise NotReadyError("there is no model yet: train one")
        return web.Response(body=await asyncio.to_thread(self._training.report, result.search))

    async def _setup(self, request: web.Request) -> web.StreamResponse:
        return web.json_response(cameras_toml(self.folder.root, await request.text()))


async def _in_thread(function: Callable[..., object], arguments: Any) -> object:
    if not isinstance(arguments, dict):
        raise InvalidInputError("the arguments must be a JSON object")
    return await asyncio.to_thread(lambda: function(**arguments))


async def _photo_in(request: web.Request) -> bytes:
    _require_size(request, MAX_IMAGE_BYTES)
    return await request.read()


def _require_size(request: web.Request, most: int) -> None:
    if request.content_length is None:
        raise web.HTTPLengthRequired
    if request.content_length > most:
        raise InvalidInputError(f"it is over the limit of {most // MIB:,} MiB: save it smaller")


@web.middleware
async def _as_messages(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (SwarmlensError, OSError, ValueError) as error:
        return web.Response(status=400, text=str(error).encode(errors="replace").decode())
