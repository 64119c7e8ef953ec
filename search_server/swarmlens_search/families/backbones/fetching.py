"""Fetches a backbone's weights from Hugging Face, once, into that library's own cache."""

import errno
import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path

from swarmlens.errors import NotReadyError
from swarmlens_search.families.backbones.catalogue import Backbone

_FILE = "model.safetensors"
_CACHE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR)
_LONGEST_WAIT_SECONDS = 24 * 3600


def fetch(
    backbone: Backbone,
    on_progress: Callable[[str], None] = lambda _: None,
    *,
    only_from_cache: bool = False,
) -> Path:
    """A sound file in the cache takes no request and no progress. A damaged one is replaced."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from tqdm import tqdm

    # A timeout of weeks, which is meant as none, overflows in its HTTP library.
    for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, setting, min(getattr(constants, setting), _LONGEST_WAIT_SECONDS))
    name, revision, bars = backbone.repository, backbone.revision, list[tqdm]()

    class Progress(tqdm):
        """Xet storage has one bar for the file, and a second for the bytes on their way."""

        def __init__(self, **options: object) -> None:
            bars.append(self)
            super().__init__(**options | {"file": io.StringIO()})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            total = bars[0].total or 0
            done = min(total, max(bar.n for bar in bars))
            on_progress(f"fetching {name} ({done / 1e6:.0f} of {total / 1e6:.0f} MB)")

    try:
        cached = try_to_load_from_cache(name, _FILE, revision=revision)
        if isinstance(cached, str) and _is_sound(cached, backbone):
            return Path(cached)
        on_progress(f"fetching {name}")
        file = hf_hub_download(
            name,
            _FILE,
            revision=revision,
            tqdm_class=Progress,
            local_files_only=only_from_cache,
            force_download=isinstance(cached, str),
        )
    except Exception as error:  # Its HTTP library's errors share no base class with its own.
        if isinstance(error, OSError) and error.errno in _CACHE_FAULTS:
            cause, cure = error.strerror, f"make room in {constants.HF_HUB_CACHE}, or set HF_HOME"
        else:
            cause = type(error.__cause__ or error).__name__
            cure = "connect this machine once, or copy Hugging Face's cache to it"
        raise NotReadyError(f"{name} could not be fetched ({cause}): {cure}") from error
    if not _is_sound(file, backbone):
        raise NotReadyError(f"{name} could not be fetched (what came is damaged): try again")
    return Path(file)


def _is_sound(file: str, backbone: Backbone) -> bool:
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == backbone.sha256
