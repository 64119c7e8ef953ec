"""Computes a backbone's features once for each picture, and keeps them by the picture's content."""

import hashlib
import sqlite3
from contextlib import closing
from functools import cache, lru_cache
from pathlib import Path

import filelock
import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.families.pretrained.backbones import Backbone
from swarmlens_search.families.pretrained.graph import KINDS, feature_graph

# This is part of every key, so raise it when a kind of feature changes.
_VERSION = 1
# A row takes up to 64 kB. The oldest go first.
_MOST_ROWS = 20_000
_BUSY_SECONDS = 60


def features_of(
    backbone: Backbone, images: Pixels, rows: NDArray[np.integer], folder: Path
) -> dict[str, NDArray[np.float16]]:
    """Gives each of `KINDS` for these rows. The cache is a file in `folder`."""
    side = images.shape[1]
    prefix = f"{_VERSION}-{backbone.sha256[:16]}-{side}"
    folder.mkdir(parents=True, exist_ok=True)
    found, new = [], {}
    # The lock keeps two workers from computing the same features side by side.
    with (
        filelock.FileLock(folder / f"{prefix}.lock"),
        closing(sqlite3.connect(folder / "features.db", _BUSY_SECONDS)) as database,
    ):
        database.execute("CREATE TABLE IF NOT EXISTS features (key TEXT UNIQUE, row BLOB)")
        for image in (images[row] for row in rows):
            key = f"{prefix}-{hashlib.sha256(image.data).hexdigest()}"
            kept = database.execute("SELECT row FROM features WHERE key = ?", [key]).fetchone()
            if not kept:
                new[key] = np.hstack(_run(backbone, image)).astype(np.float16).tobytes()
            found.append(kept[0] if kept else new[key])
        with database:
            database.executemany("INSERT INTO features VALUES (?, ?)", new.items())
            oldest = "SELECT max(rowid) - ? FROM features"
            database.execute(f"DELETE FROM features WHERE rowid <= ({oldest})", [_MOST_ROWS])
    table = np.frombuffer(b"".join(found), np.float16).reshape(len(rows), -1)
    ends = np.cumsum(list(widths_of(backbone, side).values()))
    return dict(zip(KINDS, np.split(table, ends[:-1], axis=1), strict=True))


@cache
def widths_of(backbone: Backbone, side: int) -> dict[str, int]:
    blank = _run(backbone, np.zeros((side, side, 3), np.uint8))
    return {kind: row.size for kind, row in zip(KINDS, blank, strict=True)}


def _run(backbone: Backbone, image: Pixels) -> list[NDArray[np.float32]]:
    return list(_session(backbone, len(image)).run(KINDS, {INPUT: image[None]}))


@lru_cache(maxsize=2)
def _session(backbone: Backbone, side: int) -> InferenceSession:
    return open_session(feature_graph(backbone, side))
