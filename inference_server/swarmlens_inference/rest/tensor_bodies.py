"""The Open Inference Protocol's HTTP bodies, to and from its protobuf messages.

A body is JSON. With the binary extension, the raw values of some tensors follow it.
"""

import base64
import codecs
import json
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from swarmlens.errors import InvalidInputError
from swarmlens.v1 import open_inference_pb2 as pb
from swarmlens_inference.tensors import join_elements, split_elements

_NUMBER_TYPES = {"FP32": "<f4", "INT32": "<i4", "BOOL": "?"}


class _Parameters(BaseModel):
    """Those of a request, an input or an output."""

    model_config = ConfigDict(extra="allow", frozen=True)
    cropped: bool = False
    binary_data_output: bool = False
    binary_data_size: int | None = None
    binary_data: bool | None = None


# Clients that are generated from the protocol's schema send null for what they leave out.
_Optional = Annotated[_Parameters, BeforeValidator(lambda given: given or {})]


class _Output(BaseModel):
    name: str
    parameters: _Optional = _Parameters()


class _Input(_Output):
    datatype: str
    shape: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(max_length=8)
    data: list[Any] = Field(default_factory=list)


class _Request(BaseModel):
    id: str | None = None
    parameters: _Optional = _Parameters()
    inputs: list[_Input] = Field(max_length=8)
    outputs: list[_Output] | None = Field(None, max_length=64)


def read_request(text: bytes, binary: bytes) -> tuple[pb.ModelInferRequest, Callable[[str], bool]]:
    """Gives the request, and a function that says whether an output is wanted as binary data."""
    try:
        request = _Request.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the body"
        raise InvalidInputError(f"{place} is not as the protocol asks: {fault['msg']}") from None
    if sum(tensor.parameters.binary_data_size or 0 for tensor in request.inputs) != len(binary):
        raise InvalidInputError(f"{len(binary)} bytes follow the JSON: binary_data_size must agree")
    message = pb.ModelInferRequest(id=request.id or "")
    message.parameters["cropped"].bool_param = request.parameters.cropped
    for tensor in request.inputs:
        message.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
        is_binary = tensor.parameters.binary_data_size is not None
        message.raw_input_contents.append(binary if is_binary else _raw(tensor))
    chosen = {}
    for output in request.outputs or ():
        unknown = {name: pb.InferParameter() for name in output.parameters.model_extra or ()}
        message.outputs.add(name=output.name, parameters=unknown)
        if output.parameters.binary_data is not None:
            chosen[output.name] = output.parameters.binary_data
    by_default = request.parameters.binary_data_output
    return message, lambda name: chosen.get(name, by_default)


def write_response(
    answer: pb.ModelInferResponse, is_binary: Callable[[str], bool]
) -> tuple[bytes, list[bytes]]:
    """Gives the JSON, and the binary data that follows it."""
    outputs, binary = [], []
    for tensor, raw in zip(answer.outputs, answer.raw_output_contents, strict=True):
        output = described(tensor)
        if is_binary(tensor.name):
            output["parameters"] = {"binary_data_size": len(raw)}
            binary.append(raw)
        elif tensor.datatype == "BYTES":
            output["data"] = [text.decode() for text in split_elements(raw, tensor.shape[0])]
        else:
            output["data"] = np.frombuffer(raw, _NUMBER_TYPES[tensor.datatype]).tolist()
        outputs.append(output)
    model = {"model_name": answer.model_name, "model_version": answer.model_version}
    return json.dumps(model | {"id": answer.id, "outputs": outputs}).encode(), binary


def described(
    tensor: pb.ModelMetadataResponse.TensorMetadata | pb.ModelInferResponse.InferOutputTensor,
) -> dict[str, object]:
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}


def _raw(tensor: _Input) -> bytes:
    """Numbers may be flat or nested. JSON cannot hold a file, so those come in base64."""
    values = tensor.data
    try:
        while values and isinstance(values[0], list):
            values = [value for row in values for value in row]
        if tensor.datatype == "BYTES":
            return join_elements(base64.b64decode(text) for text in values)
        return bytes(values)
    except (ValueError, TypeError):
        raise InvalidInputError(
            "the data must be UINT8 values of 0 to 255, or BYTES as image files in base64"
        ) from None
