"""What the studio keeps of a search, in a file beside its model."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.records import Image, Scores, Search
from swarmlens.datasets.editing import OWN, EditableFolder
from swarmlens.datasets.images import as_text
from swarmlens.datasets.inventory import Photo
from swarmlens.system.files import write_whole

MODEL_NAME, _RESULT_NAME = "model.onnx", "result.json"
_MOST_PICTURES, _MOST_PAIRS = 200, 5


@dataclass(frozen=True)
class Finding:
    """A photo to look at again. Its path finds it in a copy of the folder, where ids differ."""

    id: str
    path: str
    label: str
    said: str  # This is another label, or why the photo was left out.
    frame: int | None = None  # It is set for a video.


@dataclass(frozen=True)
class Result:
    search: str
    fingerprint: str
    labels: tuple[str, ...]
    region: tuple[float, ...]
    test: Scores | None
    folds: int
    pairs: tuple[tuple[str, str, int], ...]
    mistakes: tuple[Finding, ...]
    mistake_count: int
    suspects: tuple[Finding, ...]
    left_out: tuple[Finding, ...]
    warnings: tuple[str, ...]
    seconds: float
    size_bytes: int
    latency_ms: float
    terms: str


def fingerprint_of(folder: EditableFolder) -> str:
    """Changes when the photos or the region do, and reads no photo."""
    rows = sorted((photo.path, photo.label, photo.size) for photo in folder.inventory.photos)
    return hashlib.sha256(json.dumps([rows, folder.settings.region]).encode()).hexdigest()


def result_of(
    search: Search, images: Sequence[Image], photos: Sequence[Photo], fingerprint: str
) -> Result:
    by_path = {as_text(photo.path): photo for photo in photos}

    def findings(said_of: Sequence[tuple[Image, str]]) -> tuple[Finding, ...]:
        found = []
        for image, said in said_of[:_MOST_PICTURES]:
            video, _, frame = image.path.rpartition("#")
            if photo := by_path.get(image.path):
                found.append(Finding(photo.id, image.path, image.label, said))
            elif photo := by_path.get(video):
                found.append(Finding(photo.id, video, image.label, said, int(frame)))
        return tuple(found)

    wrong = [image for image in images if image.predicted not in ("", image.label)]
    pairs = Counter((image.label, image.predicted) for image in wrong)
    wrong.sort(key=lambda image: (-pairs[image.label, image.predicted], image.predicted))
    return Result(
        search=search.name,
        fingerprint=fingerprint,
        labels=search.data.labels if search.data else (),
        region=search.spec.region,
        test=search.test,
        folds=search.folds,
        pairs=tuple((*pair, number) for pair, number in pairs.most_common(_MOST_PAIRS)),
        mistakes=findings([(image, image.predicted) for image in wrong]),
        mistake_count=len(wrong),
        suspects=findings([(image, image.suspected) for image in search.suspects]),
        left_out=findings([(image, image.problem) for image in images if image.problem]),
        warnings=(*search.cuts, *search.warnings),
        seconds=search.seconds,
        size_bytes=search.size_bytes,
        latency_ms=search.latency_ms,
        terms=search.terms,
    )


def save_result(folder: EditableFolder, result: Result) -> None:
    write_whole(folder.own_file(_RESULT_NAME), json.dumps(to_plain(result)).encode())


def saved_result(folder: EditableFolder) -> Result | None:
    """A result that is damaged or has lost its model counts as none, and training replaces it."""
    try:
        result = from_plain(Result, json.loads(folder.file(f"{OWN}/{_RESULT_NAME}").read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
    return result if folder.file(f"{OWN}/{MODEL_NAME}").is_file() else None
