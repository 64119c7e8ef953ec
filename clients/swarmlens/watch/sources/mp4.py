"""What an MP4 or QuickTime file says of its own length, which OpenCV does not pass on."""

import math
import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Extent(NamedTuple):
    # Trimming without encoding again keeps the hidden frames, and OpenCV counts them.
    shown_seconds: float = math.inf
    is_cut: bool = False


def extent_of(file: Path) -> Extent:
    """A file of another format gives the defaults. The boxes are those of ISO 14496-12."""
    with (
        suppress(OSError, ValueError, struct.error, ZeroDivisionError),
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        whole = range(len(data))
        is_cut = any(box.stop > len(data) for box in _boxes(data, whole, b"mdat"))
        return Extent(_edited_seconds(data, whole), is_cut)
    return Extent()


def _edited_seconds(data: mmap.mmap, whole: range) -> float:
    (header,) = _boxes(data, whole, b"moov", b"mvhd")
    (scale,) = struct.unpack_from(">I", data, header.start + (20 if data[header.start] else 12))
    for track in _boxes(data, whole, b"moov", b"trak"):
        kinds = [data[b.start + 8 : b.start + 12] for b in _boxes(data, track, b"mdia", b"hdlr")]
        for edits in _boxes(data, track, b"edts", b"elst") if b"vide" in kinds else ():
            entry = ">Qqi" if data[edits.start] else ">Iii"
            entries = struct.iter_unpack(entry, data[edits.start + 8 : edits.stop])
            # An edit that starts at -1 only delays the track, and a length of 0 means all of it.
            return sum(length for length, start, _ in entries if start >= 0) / scale or math.inf
    return math.inf


def _boxes(data: mmap.mmap, within: range, kind: bytes, *inner: bytes) -> Iterator[range]:
    """Gives the place of the content of each box at this path."""
    at = within.start
    while at + 8 <= min(within.stop, len(data)):
        (size, found), head = struct.unpack_from(">I4s", data, at), 8
        if size == 1:
            (size,), head = struct.unpack_from(">Q", data, at + 8), 16
        content = range(at + head, at + size if size else within.stop)
        if found == kind:
            yield from _boxes(data, content, *inner) if inner else [content]
        at = max(content.start, content.stop)
