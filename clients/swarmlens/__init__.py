"""The swarmlens SDK: start searches, and classify images and streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarmlens.api.records import (
    Comparison,
    ComparisonSpec,
    Dataset,
    Frame,
    FrontModel,
    Model,
    Prediction,
    Scores,
    Search,
    SearchSpec,
    SearchState,
    Trial,
    TrialState,
    Verdict,
)
from swarmlens.errors import SwarmlensError

if TYPE_CHECKING:
    from swarmlens.api.inference_client import InferenceClient
    from swarmlens.api.search_client import SearchClient

__all__ = [
    "Comparison",
    "ComparisonSpec",
    "Dataset",
    "Frame",
    "FrontModel",
    "InferenceClient",
    "Model",
    "Prediction",
    "Scores",
    "Search",
    "SearchClient",
    "SearchSpec",
    "SearchState",
    "SwarmlensError",
    "Trial",
    "TrialState",
    "Verdict",
]

# Importing gRPC takes longer than all of `swarmlens --help`, so the clients load on first use.
_CLIENT_MODULES = {"InferenceClient": "inference_client", "SearchClient": "search_client"}


def __getattr__(name: str) -> Any:
    if name not in _CLIENT_MODULES:
        raise AttributeError(f"module 'swarmlens' has no attribute {name!r}")
    return getattr(import_module(f"swarmlens.api.{_CLIENT_MODULES[name]}"), name)
