"""The model that comes with swarmlens. docs/mask-model.md has its scores and its terms."""

from pathlib import Path

MASK_MODEL = Path(__file__).with_name("masks.onnx")
