"""swarmlens's own HTTP API: an image in, and the JSON of `swarmlens classify` out."""

import warnings

from aiohttp import BodyPartReader, web

from swarmlens.api.conversion import to_plain
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens.watch.observation import verdict_json
from swarmlens_inference.registry import Registry
from swarmlens_inference.rest.hosting import Route
from swarmlens_inference.stills import answer_stills
from swarmlens_inference.threads import Threads

_SWITCH = {"": True, "true": True, "1": True, "false": False, "0": False}

# aiohttp would copy each odd header of a form into the log, and remember it for good.
warnings.filterwarnings("ignore", module=r"aiohttp\.multipart")


def classifying_routes(registry: Registry, threads: Threads) -> list[Route]:
    async def classify(request: web.Request) -> web.Response:
        cropped = _SWITCH.get(request.query.get("cropped", "false").lower())
        if cropped is None or request.query.keys() - {"model", "cropped"}:
            raise InvalidInputError("the parameters are model=NAME and cropped=true or false")
        pipeline = registry.get(request.query.get("model", ""), option="?model=NAME")
        is_form = request.content_type == "multipart/form-data"
        image = await (_file_of_form(request) if is_form else request.read())
        (answer,) = await answer_stills(threads, pipeline, [image], cropped=cropped)
        if isinstance(answer, InvalidInputError):  # The usual cause is -d, or a missing @.
            raise InvalidInputError(f"{answer}: post the file as it is (curl --data-binary @FILE)")
        if isinstance(answer, SwarmlensError):
            raise answer
        picture = {"width": answer.width, "height": answer.height, "blank": answer.blank}
        return web.json_response(verdict_json(answer.verdict(0)) | picture)

    async def get_model(request: web.Request) -> web.Response:
        return web.json_response(to_plain(registry.get(request.match_info["name"]).model))

    async def list_models(request: web.Request) -> web.Response:
        return web.json_response({"models": [to_plain(one.model) for one in registry.all()]})

    return [
        Route("POST", "/v1/classify", "Classify", classify),
        Route("GET", "/v1/models", "ListModels", list_models),
        Route("GET", "/v1/models/{name}", "GetModel", get_model),
    ]


async def _file_of_form(request: web.Request) -> bytes:
    """It is read part by part, since `request.post` would write the image to the disk."""
    try:
        form = await request.multipart()
        if isinstance(part := await form.next(), BodyPartReader):
            image = bytes(await part.read())
            if await form.next() is None:
                return image
    except (ValueError, AssertionError, RuntimeError):  # aiohttp raises each on some bad form
        raise InvalidInputError("the form is cut short or damaged") from None
    raise InvalidInputError("a form must have one field, the image: put parameters in the URL")
