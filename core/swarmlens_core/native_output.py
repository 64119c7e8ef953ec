"""What C libraries write to standard error, past Python's logging."""

import faulthandler
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

_STDERR = 2


def drop_native_output() -> None:
    """libjpeg has no log level, and writes a line for every slightly odd JPEG that it decodes."""
    if os.environ.get("GRPC_VERBOSITY", "NONE") != "NONE":
        return
    kept = os.dup(_STDERR)
    sys.stderr = os.fdopen(kept, "w", buffering=1, encoding="utf-8", errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
    faulthandler.enable(sys.stderr)


@contextmanager
def native_output_to(file: IO[Any]) -> Iterator[None]:
    """A process that is started meanwhile keeps that file as its standard error."""
    before = os.dup(_STDERR)
    os.dup2(file.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(before, _STDERR)
        os.close(before)
