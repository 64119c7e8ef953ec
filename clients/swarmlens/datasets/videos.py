"""Turns each listed video into some of its frames, which are one group."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from swarmlens.datasets.images import ListedImage
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.walking import is_video
from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra

MOST_FRAMES = 32
# A seek decodes from the keyframe before, so a near frame is reached sooner by reading on.
_MOST_FRAMES_TO_READ_ON = 64


def with_frames(images: list[ListedImage], tally: Tally) -> list[ListedImage]:
    videos = [image for image in images if is_video(image.file)]
    if not videos:
        return images
    kept = [image for image in images if not is_video(image.file)]
    stills = {image.file.rpartition(".")[0] for image in kept}
    if {v.record.label for v in videos} - {image.record.label for image in kept}:
        require_extra("camera", f"the video {videos[0].file}")
    scratch = TemporaryDirectory(prefix="swarmlens-")
    for video in videos:
        if video.file.rpartition(".")[0] in stills:
            tally.pass_over(video.file, "the video of a live photo")
        elif not find_spec("cv2"):
            tally.pass_over(video.file, "a video, which needs the [camera] extra")
        else:
            path, before = video.record.path, len(kept)
            for number, jpeg in _frames(Path(video.file), tally):
                (file := Path(scratch.name, f"{len(kept)}.jpg")).write_bytes(jpeg)
                frame = video.changed(path=f"{path}#{number}", group=video.record.group or path)
                kept.append(replace(frame, file=str(file), scratch=scratch))
            if len(kept) == before:
                tally.pass_over(video.file, "a video that cannot be read")
    labels = {image.record.label for image in kept}
    if lost := [video for video in videos if video.record.label not in labels]:
        raise InvalidInputError(
            f"{lost[0].file} cannot be read, and its class has nothing else: replace the video"
        )
    return kept


def _frames(file: Path, tally: Tally) -> Iterator[tuple[int, bytes]]:
    """The frames are evenly spaced, and the same each time."""
    from swarmlens.system.opencv import cv2, open_video

    if not file.is_file():
        return
    capture = open_video(file)
    length = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    if not (can_seek := length > 0):  # A raw stream states no length.
        while capture.grab():
            tally.require_time()
            length += 1
        capture = open_video(file)
    count, position = min(length, MOST_FRAMES), 0
    for number in (step * length // count for step in range(count)):
        if can_seek and number - position > _MOST_FRAMES_TO_READ_ON:
            capture.set(cv2.CAP_PROP_POS_FRAMES, position := number)
        for _ in range(number + 1 - position):
            tally.require_time()
            if not capture.grab():  # A trimmed video states the length that it once had.
                return
        position = number + 1
        ok, pixels = capture.retrieve()
        if ok:
            yield number, cv2.imencode(".jpg", pixels)[1].tobytes()
