"""Fetches a backbone's weights from Hugging Face, once, into that library's own cache."""

import io
import os
from collections.abc import Callable
from pathlib import Path

from swarmlens.errors import NotReadyError
from swarmlens_search.families.backbones.catalogue import Backbone


def fetch(
    backbone: Backbone,
    on_progress: Callable[[str], None] = lambda _: None,
    *,
    only_from_cache: bool = False,
) -> Path:
    """A file of a fixed revision is taken from the cache without any request."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Progress(tqdm):
        def __init__(self, **options: object) -> None:
            super().__init__(**options | {"file": io.StringIO()})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            done, total = self.n / 1e6, (self.total or 0) / 1e6
            on_progress(f"fetching {backbone.repository} ({done:.0f} of {total:.0f} MB)")

    try:
        file = hf_hub_download(
            backbone.repository,
            "model.safetensors",
            revision=backbone.revision,
            tqdm_class=Progress,
            local_files_only=only_from_cache,
        )
    except Exception as error:  # Its HTTP library's errors share no base class with its own.
        raise NotReadyError(
            f"{backbone.repository} could not be fetched ({type(error).__name__}): connect this "
            "machine once, or copy Hugging Face's cache to it"
        ) from error
    return Path(file)
