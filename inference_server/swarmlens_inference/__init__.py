"""The inference server: classifies images and streams of frames with onnxruntime."""

import swarmlens_core  # noqa: F401 (its settings must come before numpy's import)
