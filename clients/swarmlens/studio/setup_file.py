"""Writes the `cameras.toml` that runs the studio's model."""

import json
import re
import unicodedata
from pathlib import Path

from swarmlens.datasets.editing import REVIEW

# Other users can often read a browser's downloads, so the file gets no password.
_PASSWORD = re.compile(r"^(\w+://[^/:@]*:)(?!\$\{\w+\}@)[^/]+@")
_ABOUT_THE_PASSWORD = "# First put the camera's password in the variable CAMERA_PASSWORD.\n"


def short_name(folder: Path) -> str:
    """It names the model's file, the camera and the view, so it keeps to what all three allow."""
    plain = unicodedata.normalize("NFKD", folder.name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "_", plain.lower())[:40].strip("_") or "camera"


def cameras_toml(folder: Path, source: str) -> str:
    name = short_name(folder)
    source, passwords = _PASSWORD.subn(r"\1${CAMERA_PASSWORD}@", source.strip())
    return _ABOUT_THE_PASSWORD * passwords + (
        f"[cameras.{name}]\n"
        f"source = {_quoted(source)}\n\n"
        f"[cameras.{name}.views.{name}]\n"
        f"model = {_quoted(f'{name}.onnx')}\n"
        f"keep = {_quoted(str(folder / REVIEW))}\n"
    )


def _quoted(text: str) -> str:
    """TOML's strings are JSON's, except that they must also escape the delete character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
