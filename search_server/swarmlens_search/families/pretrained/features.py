"""Computes a network's features once for each picture, and keeps them by the picture's content."""

import hashlib
import json
import random
import sqlite3
import zlib
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import cv2
import filelock
import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.pretrained.graph import feature_graph, kinds_of

Features = dict[str, NDArray[np.float16]]

# A picture's first view is itself, its second is a crop, and its third is a mirrored crop.
MOST_VIEWS = 3

# This is part of every key, so raise it when a kind of feature or a view changes.
_VERSION = 2
# A row takes up to 40 kB. The oldest go first.
_MOST_ROWS = 30_000
_BUSY_SECONDS = 60
_CROP_SIDES = (0.75, 0.92)


def features_of(
    network: Network, images: Pixels, rows: NDArray[np.integer], views: int, folder: Path
) -> Features:
    """Gives each kind for these rows, one view after another. The cache is a file in `folder`."""
    prefix = f"{_VERSION}-{network.backbone.sha256[:16]}-{network.side}"
    digests = [hashlib.sha256(images[row].data).hexdigest() for row in rows]
    wanted = [(view, *pair) for view in range(views) for pair in zip(rows, digests, strict=True)]
    found: dict[int, tuple[str, bytes]] = {}
    with closing(_open(folder)) as cache:
        # Workers that want the same features take them in different orders, and so share the work.
        for place in random.SystemRandom().sample(range(len(wanted)), len(wanted)):
            view, row, digest = wanted[place]
            key = f"{prefix}-{view}-{digest}"
            kept = cache.execute("SELECT ends, row FROM kept WHERE key = ?", [key]).fetchone()
            found[place] = kept or _computed(network, _view(images[row], view))
            if not kept:
                cache.execute("INSERT OR IGNORE INTO kept VALUES (?, ?, ?)", [key, *found[place]])
        oldest = "SELECT max(rowid) - ? FROM kept"
        cache.execute(f"DELETE FROM kept WHERE rowid <= ({oldest})", [_MOST_ROWS])
    table = np.array([np.frombuffer(found[place][1], np.float16) for place in sorted(found)])
    parts = np.split(table, json.loads(found[0][0])[:-1], axis=1)
    return dict(zip(kinds_of(network), parts, strict=True))


def _open(folder: Path) -> sqlite3.Connection:
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "features.lock"):  # Changing the journal does not wait.
        cache = sqlite3.connect(folder / "features.db", _BUSY_SECONDS, isolation_level=None)
        cache.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
            "CREATE TABLE IF NOT EXISTS kept (key TEXT UNIQUE, ends TEXT, row BLOB)"
        )
    return cache


def _view(image: Pixels, view: int) -> Pixels:
    if not view:
        return image
    rng, side = np.random.default_rng([view, zlib.crc32(image.data)]), len(image)
    size = round(side * rng.uniform(*_CROP_SIDES))
    top, left = rng.integers(0, side - size + 1, 2)
    crop = image[top : top + size, left : left + size][:, :: -1 if view == 2 else 1]
    return np.asarray(cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC), np.uint8)


def _computed(network: Network, image: Pixels) -> tuple[str, bytes]:
    """Returns where each kind ends, and the kinds side by side."""
    kinds = _session(network, len(image)).run(list(kinds_of(network)), {INPUT: image[None]})
    ends = np.cumsum([kind.size for kind in kinds]).tolist()
    return json.dumps(ends), np.hstack(kinds).astype(np.float16).tobytes()


@lru_cache(maxsize=4)
def _session(network: Network, side: int) -> InferenceSession:
    return open_session(feature_graph(network, side))
