"""Runs a server as a child process, for scripts that need one only while they run."""

import os
import re
import runpy
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from swarmlens.errors import UnavailableError

_KEPT_LOG_LINES = 1000
_STOP_SECONDS = 20


class ServerProcess:
    """A server that starts on a free loopback port. It is made once its `address` answers.

    with ServerProcess("inference", "model.onnx") as server:
        predictions = InferenceClient(server.address).classify("photo.jpg")

    A `tied` server ends with this process, even if that is killed, and does not hear Ctrl-C.
    """

    def __init__(
        self,
        kind: Literal["search", "inference"],
        *arguments: str | Path,
        listen: str = "127.0.0.1:0",
        env: Mapping[str, str] | None = None,
        tied: bool = False,
    ) -> None:
        modules = [__name__, f"swarmlens_{kind}"] if tied else [f"swarmlens_{kind}"]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *modules, "--listen", listen, *map(str, arguments)],
            stdin=subprocess.PIPE if tied else None,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=env,
            start_new_session=tied,
        )
        self.log: deque[str] = deque(maxlen=_KEPT_LOG_LINES)
        assert self.process.stderr is not None
        for line in self.process.stderr:
            self.log.append(line)
            if listening := re.search(r"listening on (\S+:\d+)", line):
                self.address = listening[1]
                threading.Thread(target=self._keep_log, daemon=True).start()
                return
        self.process.wait()
        cause = self.log[-1].strip().removeprefix("error: ") if self.log else "it gave no reason"
        raise UnavailableError(f"the {kind} server did not start: {cause}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        finally:
            self.process.kill()
            if self.process.stdin:
                self.process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _keep_log(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)


def _stop_when_it_ends(pipe: int) -> None:
    """The system closes the parent's end of the pipe, however the parent ends."""
    os.read(pipe, 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_it_ends, args=(os.dup(0),), daemon=True).start()
    # On Windows, a library that looks at standard input as it loads would wait for that read.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
