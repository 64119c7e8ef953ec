"""Saves frames as a dataset, with one group for each recording."""

import codecs
import csv
import io
import re
from pathlib import Path

from swarmlens.datasets import image_paths
from swarmlens.datasets.groups import new_recording_name
from swarmlens.datasets.manifest import COLUMNS, manifest_in
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import write_whole
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Output

# A label becomes a folder's name and a spreadsheet's cell, so it cannot be a path or a formula.
_LABEL = re.compile(r"\w([\w .-]{0,98}\w)?")
# Frames from a camera that are closer than this are all but the same.
_SECONDS_BETWEEN_LIVE_FRAMES = 0.19


class Recorder(Output):
    def __init__(self, folder: Path, label: str) -> None:
        if not _LABEL.fullmatch(label):
            raise InvalidInputError(
                f"{label!r} cannot be a label: use letters and digits, with _ - . or spaces between"
            )
        self.saved = 0
        self._folder, self._label = folder, label
        self._group = new_recording_name()
        self._last_taken = -_SECONDS_BETWEEN_LIVE_FRAMES
        folder.mkdir(parents=True, exist_ok=True)
        self._manifest = manifest_in(folder)
        self._first_lines = self._prepare_manifest()

    def show(self, observation: Observation) -> None:
        shot = observation.shot
        too_soon = shot.frame.live and shot.taken - self._last_taken < _SECONDS_BETWEEN_LIVE_FRAMES
        if too_soon or not shot.frame.image:
            return
        self._last_taken = shot.taken
        suffix = Path(shot.file).suffix.lower() or ".jpg"
        path = f"{self._label}/{self._group}-{self.saved:06}{suffix}"
        (self._folder / self._label).mkdir(exist_ok=True)
        write_whole(self._folder / path, shot.frame.image)
        with self._manifest.open("ab") as manifest:
            above = b"" if manifest.tell() else self._first_lines
            manifest.write(above + _lines([(path, self._label, self._group)]))
        self.saved += 1

    def _prepare_manifest(self) -> bytes:
        """Gives a new manifest's first lines. They wait for the row that marks a recording."""
        header = _lines([COLUMNS])
        if not self._manifest.exists():
            paths = list(image_paths(self._folder))
            if odd := [
                p for p in paths if p.count("/") != 1 or not _LABEL.fullmatch(p.split("/")[0])
            ]:
                raise InvalidInputError(
                    f"{self._folder / odd[0]} is not directly in a class's folder: "
                    "save to a new folder"
                )
            return header + _lines([(p, p.split("/")[0], "") for p in paths])
        text = self._manifest.read_bytes()
        if text.removeprefix(codecs.BOM_UTF8).splitlines()[:1] != header.splitlines():
            raise InvalidInputError(
                f"{self._manifest} does not start with {','.join(COLUMNS)}: save to a new folder"
            )
        if not text.endswith(b"\n"):
            write_whole(self._manifest, text + b"\r\n")
        return header


def _lines(rows: list[tuple[str, ...]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
