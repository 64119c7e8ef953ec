"""Completes a JPEG that has all of its picture but no end marker, as some cameras write it."""

import re

import cv2
import numpy as np

_END = b"\xff\xd9"
# In compressed data, FF is followed only by 00, by a restart marker or by more FF.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN = 0xDA
_BETWEEN_SCANS = (0xC4, 0xDB, 0xDD, _START_OF_SCAN)  # tables, the restart interval, the next scan
_FILLER = b"\xa5\x5a\xc3\x96" * 64
_MOST_FINAL_ZEROS = 4


def without_padding(data: bytes) -> bytes:
    """A download that broke off may be padded with zeros, which would decode as a picture."""
    return data[: len(data.rstrip(b"\0")) + _MOST_FINAL_ZEROS]


def with_end_marker(data: bytes) -> bytes | None:
    """The file up to the end of its last scan, and then the marker. None if pixels are missing."""
    position, has_scan = 2, False
    while marker := _MARKER.search(data, position):
        kind = marker[0][1]
        if has_scan and kind not in _BETWEEN_SCANS:
            data = data[: marker.start()]
            break
        has_scan = has_scan or kind == _START_OF_SCAN
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    # The decoder paints missing data grey without a word. Only a whole picture ignores filler.
    ended, filled = (
        cv2.imdecode(np.frombuffer(data + tail, np.uint8), cv2.IMREAD_REDUCED_COLOR_4)
        for tail in (_END, _FILLER + _END)
    )
    is_whole = ended is not None and filled is not None and np.array_equal(ended, filled)
    return data + _END if is_whole else None
