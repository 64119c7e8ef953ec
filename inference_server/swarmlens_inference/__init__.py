"""The inference server, and `LocalModel`, which runs its pipeline inside another program."""

from swarmlens_inference.local_model import LocalModel

__all__ = ["LocalModel"]
