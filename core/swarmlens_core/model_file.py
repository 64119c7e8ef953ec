"""The model file: one ONNX graph whose metadata says how to use it."""

import json

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.records import Model
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import CPU, open_session
from swarmlens_core.stored import require_format

FORMAT_VERSION = 2
INPUT = "image"
OUTPUT = "probabilities"

_METADATA_KEY, _SEEN_KEY = "swarmlens", "swarmlens_seen"
_PIXELS_PER_RUN = 80_000  # larger batches fall out of the CPU's cache and run slower


def with_metadata(graph: bytes, model: Model, seen: str = "") -> bytes:
    """`seen` holds the fingerprints of the images that the model was trained or chosen on."""
    import onnx

    proto = onnx.load_from_string(graph)
    properties = {_METADATA_KEY: json.dumps(to_plain(model))} | ({_SEEN_KEY: seen} if seen else {})
    onnx.helper.set_model_props(proto, properties)
    return bytes(proto.SerializeToString())


class Classifier:
    """A loaded model file. Safe to share between threads."""

    def __init__(self, file: bytes, provider: str = CPU) -> None:
        try:
            self._session = open_session(file, provider)
        except NotReadyError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise InvalidInputError("it is not a whole ONNX model") from error
        self.model = _read_metadata(self._session)
        self._check_and_warm()

    @property
    def seen(self) -> str:
        """See `with_metadata`. It is empty if the file does not say."""
        return str(self._session.get_modelmeta().custom_metadata_map.get(_SEEN_KEY, ""))

    def probabilities(self, crops: Pixels) -> NDArray[np.float32]:
        pixels = self.model.crop.height * self.model.crop.width
        step = 1 if self.model.runs_singly else max(1, _PIXELS_PER_RUN // pixels)
        runs = [
            self._session.run([OUTPUT], {INPUT: crops[start : start + step]})[0]
            for start in range(0, len(crops), step)
        ]
        return runs[0] if len(runs) == 1 else np.concatenate(runs)

    def _check_and_warm(self) -> None:
        crop, classes = self.model.crop, len(self.model.labels)
        try:
            answer = self.probabilities(np.zeros((1, crop.height, crop.width, 3), np.uint8))
        except Exception as error:
            raise InvalidInputError("its graph does not take what its metadata says") from error
        if answer.shape != (1, classes) or len(self.model.sure_thresholds) != classes:
            raise InvalidInputError("its graph and its metadata disagree on the classes")
        if not np.isfinite(answer).all():
            raise InvalidInputError("its graph gives no finite probabilities")


def _read_metadata(session: InferenceSession) -> Model:
    text = session.get_modelmeta().custom_metadata_map.get(_METADATA_KEY)
    if text is None:
        raise InvalidInputError("swarmlens did not make it: it has no labels or crop rule")
    try:
        plain = json.loads(text)
        require_format("it", "model", plain["format_version"], FORMAT_VERSION)
        return from_plain(Model, plain)
    except (ValueError, KeyError, TypeError) as error:
        raise InvalidInputError("its metadata is damaged") from error
