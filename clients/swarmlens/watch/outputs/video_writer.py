"""Writes a video in a process of its own, which finishes the file even if its parent is killed.

OpenCV can neither flush a video nor write an MP4 in fragments, so a file is readable only once it
is closed. Run as a script, this file is that process.
"""

import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import cv2


class VideoWriter:
    """Takes pictures of one size. Raises `OSError` if the file cannot be written."""

    def __init__(self, file: Path, codec: str, rate: float) -> None:
        self._fault = f"{file} cannot be written as a video: is the disk full?"
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(file.absolute()), codec, str(rate)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Signals that the terminal sends, such as Ctrl-C, must not reach the writer.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def write(self, pixels: "cv2.typing.MatLike", repeats: int) -> None:
        assert self._process.stdin is not None
        try:
            pickle.dump((pixels, repeats), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        except OSError:
            raise OSError(self._fault) from None

    def close(self) -> None:
        self._process.communicate()
        if self._process.returncode:
            raise OSError(self._fault)


def _write_until_input_ends(file: str, codec: str, rate: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to all of a service.
    writer = cv2.VideoWriter()
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            pixels, repeats = pickle.load(sys.stdin.buffer)
            settings = (file, cv2.VideoWriter.fourcc(*codec), float(rate), pixels.shape[1::-1])
            is_open = writer.isOpened() or writer.open(*settings)
            # OpenCV 4 gives None, and so does not say whether a write failed.
            if not is_open or any(writer.write(pixels) is False for _ in range(repeats)):
                sys.exit(1)
    writer.release()


if __name__ == "__main__":
    _write_until_input_ends(*sys.argv[1:])
