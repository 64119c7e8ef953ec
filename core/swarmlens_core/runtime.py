"""Opens ONNX models the one way that swarmlens runs them."""

import onnxruntime
from onnxruntime import InferenceSession


def open_session(model: bytes) -> InferenceSession:
    options = onnxruntime.SessionOptions()
    # By default each session spins a thread on every core; requests run side by side instead.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return InferenceSession(model, options, providers=["CPUExecutionProvider"])
