"""The Open Inference Protocol's tensors, to and from images and predictions."""

import struct
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.limits import MAX_BATCH_IMAGES
from swarmlens.api.names import id_of
from swarmlens.api.records import Model, Prediction
from swarmlens.errors import InvalidInputError
from swarmlens.v1 import open_inference_pb2 as pb
from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_core.pictures import Pixels
from swarmlens_inference.stills import require_batch_size

ENCODED = "encoded"
VERSION = "1"

_LENGTH = struct.Struct("<I")


class Rows(NamedTuple):
    """A row for each crop, face or whole image."""

    probabilities: NDArray[np.float32]
    predictions: Sequence[Prediction]
    image_indices: Sequence[int]


def _labels(rows: Rows) -> bytes:
    return join_elements(prediction.label.encode() for prediction in rows.predictions)


def _boxes(rows: Rows) -> bytes:
    return np.array([p.box or (0, 0, 0, 0) for p in rows.predictions], "<i4").tobytes()


_OUTPUTS: dict[str, tuple[str, Callable[[Rows], bytes]]] = {
    OUTPUT: ("FP32", lambda rows: rows.probabilities.tobytes()),
    "label": ("BYTES", _labels),
    "sure": ("BOOL", lambda rows: bytes(prediction.sure for prediction in rows.predictions)),
    "unknown": ("BOOL", lambda rows: bytes(prediction.unknown for prediction in rows.predictions)),
    "box": ("INT32", _boxes),
    "image_index": ("INT32", lambda rows: np.array(rows.image_indices, "<i4").tobytes()),
}


def _shape(output: str, rows: int, model: Model) -> list[int]:
    return (
        [rows, len(model.labels)] if output == OUTPUT else [rows, 4] if output == "box" else [rows]
    )


def metadata(model: Model) -> pb.ModelMetadataResponse:
    described = pb.ModelMetadataResponse(
        name=id_of(model.name), versions=[VERSION], platform="onnx"
    )
    crop = model.crop
    described.inputs.add(name=INPUT, datatype="UINT8", shape=[-1, crop.height, crop.width, 3])
    described.inputs.add(name=ENCODED, datatype="BYTES", shape=[-1])
    for name, (datatype, _) in _OUTPUTS.items():
        described.outputs.add(name=name, datatype=datatype, shape=_shape(name, -1, model))
    return described


def read_input(request: pb.ModelInferRequest, model: Model) -> Pixels | list[bytes]:
    """Checks the whole request, and gives its crops or its image files."""
    if any(output.name not in _OUTPUTS or output.parameters for output in request.outputs):
        raise InvalidInputError(f"the outputs are {', '.join(_OUTPUTS)}, and take no parameters")
    if len(request.inputs) != 1 or len(request.raw_input_contents) > 1:
        raise InvalidInputError(f"give exactly one input: {INPUT!r} or {ENCODED!r}")
    tensor = request.inputs[0]
    raw = request.raw_input_contents[0] if request.raw_input_contents else None
    if raw is not None and tensor.HasField("contents"):
        raise InvalidInputError("give raw or typed contents, not both")
    shape = tuple(tensor.shape)
    if (tensor.name, tensor.datatype) == (ENCODED, "BYTES"):
        typed, too_many = tensor.contents.bytes_contents, MAX_BATCH_IMAGES + 1
        files = list(typed) if raw is None else split_elements(raw, too_many)
        require_batch_size(len(files))
        _require_count(len(files), shape)
        return files
    wanted = (model.crop.height, model.crop.width, 3)
    if (tensor.name, tensor.datatype, shape[1:]) != (INPUT, "UINT8", wanted):
        raise InvalidInputError(
            f"the input must be {INPUT!r}, UINT8 [N, {wanted[0]}, {wanted[1]}, 3] in RGB, "
            f"or {ENCODED!r}, BYTES [N]"
        )
    require_batch_size(shape[0])
    if raw is None:
        try:
            raw = bytes(tensor.contents.uint_contents)
        except ValueError:
            raise InvalidInputError("UINT8 values must be below 256") from None
    _require_count(len(raw), shape)
    return np.frombuffer(raw, np.uint8).reshape(shape)


def response(request: pb.ModelInferRequest, model: Model, rows: Rows) -> pb.ModelInferResponse:
    answer = pb.ModelInferResponse(
        model_name=id_of(model.name), model_version=VERSION, id=request.id
    )
    for name in dict.fromkeys(output.name for output in request.outputs) or _OUTPUTS:
        datatype, encode = _OUTPUTS[name]
        shape = _shape(name, len(rows.probabilities), model)
        answer.outputs.add(name=name, datatype=datatype, shape=shape)
        answer.raw_output_contents.append(encode(rows))
    return answer


def _require_count(count: int, shape: tuple[int, ...]) -> None:
    if len(shape) > 4 or count != prod(shape):
        raise InvalidInputError(f"the input has {count} values, which does not fit its shape")


def join_elements(elements: Iterable[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(element)) + element for element in elements)


def split_elements(raw: bytes, most: int) -> list[bytes]:
    files: list[bytes] = []
    start = 0
    while start < len(raw) and len(files) < most:
        end = start + _LENGTH.size + int.from_bytes(raw[start : start + _LENGTH.size], "little")
        if end > len(raw):
            raise InvalidInputError("each BYTES element must follow its length, in four bytes")
        files.append(raw[start + _LENGTH.size : end])
        start = end
    return files
