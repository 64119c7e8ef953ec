"""What both servers need: decoding, face crops, the model file and gRPC hosting."""

import os

# onnxruntime sends telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Work runs side by side on one thread each; these libraries' own pools would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
