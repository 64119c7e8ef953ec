"""Computes a network's features once for each picture, and keeps them by the picture's content."""

import hashlib
import json
import random
import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path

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

# This is part of every key, so raise it when a kind of feature changes.
_VERSION = 3
# A row takes up to 40 kB. The oldest go first.
_MOST_ROWS = 30_000
_BUSY_SECONDS = 60


def features_of(
    network: Network, images: Pixels, rows: NDArray[np.integer], folder: Path
) -> Features:
    """Gives each kind for these rows. The cache is a file in `folder`."""
    prefix = f"{_VERSION}-{network.backbone.sha256[:16]}-{network.side}"
    found: dict[int, tuple[str, bytes]] = {}
    with closing(_open(folder)) as cache:
        # Workers that want the same features take them in different orders, and so share the work.
        for place in random.SystemRandom().sample(range(len(rows)), len(rows)):
            image = images[rows[place]]
            key = f"{prefix}-{hashlib.sha256(image.data).hexdigest()}"
            kept = cache.execute("SELECT ends, row FROM kept WHERE key = ?", [key]).fetchone()
            found[place] = kept or _computed(network, image)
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
        cache = sqlite3.connect(folder / "features.db", timeout=_BUSY_SECONDS, isolation_level=None)
        cache.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
            "CREATE TABLE IF NOT EXISTS kept (key TEXT UNIQUE, ends TEXT, row BLOB)"
        )
    return cache


def _computed(network: Network, image: Pixels) -> tuple[str, bytes]:
    """Returns where each kind ends, and the kinds side by side."""
    kinds = _session(network, len(image)).run(list(kinds_of(network)), {INPUT: image[None]})
    ends = np.cumsum([kind.size for kind in kinds]).tolist()
    return json.dumps(ends), np.hstack(kinds).astype(np.float16).tobytes()


@lru_cache(maxsize=4)
def _session(network: Network, side: int) -> InferenceSession:
    return open_session(feature_graph(network, side))
