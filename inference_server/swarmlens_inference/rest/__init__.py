"""The HTTP edge. Like the gRPC edge, it converts messages and leaves the rest to the pipeline."""

from swarmlens_inference.rest.classifying import classifying_routes
from swarmlens_inference.rest.hosting import serving_http
from swarmlens_inference.rest.open_inference import open_inference_routes

__all__ = ["classifying_routes", "open_inference_routes", "serving_http"]
