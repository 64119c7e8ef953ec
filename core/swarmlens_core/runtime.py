"""Opens ONNX models the one way that swarmlens runs them."""

import os

import onnxruntime
from onnxruntime import InferenceSession

from swarmlens.errors import InvalidInputError, NotReadyError

CPU = "CPUExecutionProvider"


def require_provider(provider: str) -> None:
    if provider not in (present := onnxruntime.get_available_providers()):
        raise InvalidInputError(
            f"this onnxruntime has no {provider}: choose from {', '.join(present)}"
        )


def open_session(model: bytes, provider: str = CPU) -> InferenceSession:
    options = onnxruntime.SessionOptions()
    # By default each session spins a thread on every core; requests run side by side instead.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # A graph may name files to read its weights from. No file lies below this one.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    session = InferenceSession(model, options, providers=[provider])
    if provider not in session.get_providers():  # onnxruntime falls back to the CPU by itself
        raise NotReadyError(f"{provider} does not start: check its drivers and libraries")
    return session
