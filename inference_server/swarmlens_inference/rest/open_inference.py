"""The Open Inference Protocol's REST form. Each route is answered by its gRPC call."""

from functools import partial
from http import HTTPStatus

from aiohttp import web

from swarmlens.api.limits import MIB
from swarmlens.errors import InvalidInputError
from swarmlens.v1 import open_inference_pb2 as pb
from swarmlens_inference.open_inference import OpenInferenceServicer
from swarmlens_inference.rest.hosting import Route
from swarmlens_inference.rest.tensor_bodies import described, read_request, write_response
from swarmlens_inference.threads import Threads

# With the binary extension, this header says where the JSON ends and the tensors begin.
_JSON_LENGTH = "Inference-Header-Content-Length"
# Parsing holds Python's lock, so that every other request waits for it.
_MOST_JSON_BYTES = 16 * MIB
_QUICK_JSON_BYTES = 4096


def open_inference_routes(servicer: OpenInferenceServicer, threads: Threads) -> list[Route]:
    async def server_metadata(request: web.Request) -> web.Response:
        server = await servicer.ServerMetadata(None)
        return web.json_response(
            {"name": server.name, "version": server.version, "extensions": ["binary_tensor_data"]}
        )

    async def server_live(request: web.Request) -> web.Response:
        return web.json_response({"live": True})

    async def server_ready(request: web.Request) -> web.Response:
        ready = (await servicer.ServerReady(None)).ready
        return web.json_response({"ready": ready}, status=_status_of(ready))

    async def model_ready(request: web.Request) -> web.Response:
        wanted = pb.ModelReadyRequest(**request.match_info)
        ready = (await servicer.ModelReady(wanted)).ready
        return web.json_response({"name": wanted.name, "ready": ready}, status=_status_of(ready))

    async def model_metadata(request: web.Request) -> web.Response:
        model = await servicer.ModelMetadata(pb.ModelMetadataRequest(**request.match_info))
        facts = {"name": model.name, "versions": list(model.versions), "platform": model.platform}
        inputs, outputs = ([described(t) for t in some] for some in (model.inputs, model.outputs))
        return web.json_response(facts | {"inputs": inputs, "outputs": outputs})

    async def infer(request: web.Request) -> web.Response:
        body = await request.read()
        length = _json_length(request, body)
        read = partial(read_request, body[:length], body[length:])
        message, is_binary = read() if length < _QUICK_JSON_BYTES else await threads.run(read)
        message.model_name = request.match_info["name"]
        message.model_version = request.match_info.get("version", "")
        text, tensors = write_response(await servicer.ModelInfer(message), is_binary)
        if not tensors:
            return web.Response(body=text, content_type="application/json")
        return web.Response(body=b"".join([text, *tensors]), headers={_JSON_LENGTH: str(len(text))})

    # Load balancers have no token, so the server's health is as open as gRPC's `Check`.
    routes = [
        Route("GET", "/v2", "ServerMetadata", server_metadata),
        Route("GET", "/v2/health/live", "Check", server_live),
        Route("GET", "/v2/health/ready", "Check", server_ready),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route("POST", f"{model}/infer", "ModelInfer", infer),
            Route("GET", f"{model}/ready", "ModelReady", model_ready),
            Route("GET", model, "ModelMetadata", model_metadata),
        ]
    return routes


def _status_of(ready: bool) -> HTTPStatus:
    """The protocol says no with a status of 4xx."""
    return HTTPStatus.OK if ready else HTTPStatus.BAD_REQUEST


def _json_length(request: web.Request, body: bytes) -> int:
    given = request.headers.get(_JSON_LENGTH, str(len(body)))
    if not given.isdecimal() or len(given) > 20 or int(given) > len(body):
        raise InvalidInputError(f"{_JSON_LENGTH} must be the length of the JSON in the body")
    if int(given) > _MOST_JSON_BYTES:
        raise InvalidInputError(
            f"the JSON is over the limit of {_MOST_JSON_BYTES // MIB} MiB: send binary data"
        )
    return int(given)
