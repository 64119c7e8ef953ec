"""Keeps a bounded and varied folder of the frames that a user may want to correct."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from swarmlens.system.files import write_whole
from swarmlens.watch.events import wall_time
from swarmlens.watch.observation import Observation
from swarmlens.watch.sources.video import jpeg_of
from swarmlens.watch.unattended.outputs import EventOutput
from swarmlens.watch.unattended.region_feed import RegionShot
from swarmlens.watch.unattended.regions import (
    Pixels,
    cut,
    decoded,
    is_jpeg,
    mean_difference,
    sketch_of,
)

# Two regions whose sketches are closer than this many levels on average teach the same.
_LEAST_DIFFERENCE = 2.0


class Keeper(EventOutput):
    """It counts and replaces only the files that are named as its own."""

    most_waiting = 2  # Whole frames are large.

    def __init__(self, folder: Path, camera: str, view: str, most: int) -> None:
        super().__init__(f"keep of {camera}/{view}")
        self._folder, self._most = folder, most
        self._ending = f"_{camera}_{view}.jpg"
        self._own_name = re.compile(r"\d{8}-\d{6}-\d{3}" + re.escape(self._ending))
        self._kept: dict[Path, Pixels] = {}
        # What the user has labelled or thrown out need not be shown again.
        self._reviewed: deque[Pixels] = deque(maxlen=most)

    def show(self, observation: Observation) -> None:
        assert isinstance(observation.shot, RegionShot)
        try:
            self._consider(observation.shot)
            self.works()
        except OSError as error:
            self.fails(f"{self._folder} cannot be written: {error.strerror}")

    def _consider(self, shot: RegionShot) -> None:
        self._read_folder(shot.region)
        seen = (*self._kept.values(), *self._reviewed)
        if any(mean_difference(shot.sketch, other) < _LEAST_DIFFERENCE for other in seen):
            return
        # A full folder gives up the frames most like the new one, and so keeps its rare ones.
        alike = sorted(self._kept, key=lambda file: -mean_difference(shot.sketch, self._kept[file]))
        for file in alike[self._most - 1 :]:
            file.unlink(missing_ok=True)
            del self._kept[file]
        image = shot.picture.capture.encode()
        when = f"{datetime.fromtimestamp(wall_time(shot.taken)):%Y%m%d-%H%M%S-%f}"[:-3]
        file = self._folder / f"{when}{self._ending}"
        write_whole(file, image if is_jpeg(image) else jpeg_of(shot.picture.pixels))
        self._kept[file] = shot.sketch

    def _read_folder(self, region: Sequence[float]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        there = {file for file in self._folder.iterdir() if self._own_name.fullmatch(file.name)}
        self._reviewed.extend([self._kept.pop(file) for file in self._kept.keys() - there])
        for file in there - self._kept.keys():
            if (pixels := decoded(file.read_bytes())) is not None:
                self._kept[file] = sketch_of(cut(pixels, region))
