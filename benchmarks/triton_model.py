"""The model that Triton's Python backend runs: encoded frames or crops in, probabilities out."""

import json
import os

import cv2
import numpy as np
import onnxruntime
import triton_python_backend_utils as triton

from opencv_pipeline import OpenCvPipeline


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        configuration = json.loads(arguments["model_config"])
        threads = max(1, (os.cpu_count() or 1) // configuration["instance_group"][0]["count"])
        self._input = configuration["input"][0]["name"]
        cv2.setNumThreads(threads)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more only spin, on a model this small
        self._session = onnxruntime.InferenceSession(os.environ["MODEL"], options)
        self._crop = json.loads(self._session.get_modelmeta().custom_metadata_map["swarmlens"])[
            "crop"
        ]
        self._pipeline = OpenCvPipeline(self._crop["width"])
        bytes(8 << 20)  # Our server does this too, so that glibc keeps freed frames for reuse.

    def execute(self, requests: list[object]) -> list[object]:
        inputs = [triton.get_input_tensor_by_name(r, self._input).as_numpy() for r in requests]
        return [triton.InferenceResponse(self._answer(given)) for given in inputs]

    def _answer(self, given: np.ndarray) -> list[object]:
        if self._input == "image":
            return [triton.Tensor("probabilities", self._session.run(None, {"image": given})[0])]
        find = self._pipeline.faces if self._crop["faces"] else self._region
        boxes, crops = find(given.data)
        none = np.empty((0, 3), np.float32)
        probabilities = self._session.run(None, {"image": crops})[0] if len(crops) else none
        return [triton.Tensor("probabilities", probabilities), triton.Tensor("box", boxes)]

    def _region(self, image: bytes) -> tuple[np.ndarray, np.ndarray]:
        rgb = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)
        box = np.multiply(self._crop["region"] or (0, 0, 1, 1), rgb.shape[1::-1] * 2)
        x, y, width, height = box.astype(int)
        size = (self._crop["width"], self._crop["height"])
        crop = cv2.resize(rgb[y : y + height, x : x + width], size)
        return box[None].astype(np.float32), crop[None]
