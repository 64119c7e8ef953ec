"""The inference server that `swarmlens run` starts for itself."""

import logging
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from swarmlens.errors import UnavailableError
from swarmlens.launch import ServerProcess
from swarmlens.system.extras import require_extra

_log = logging.getLogger(__name__)


class OwnServer:
    """It serves these files and no others, and picks up changes to them."""

    def __init__(self, files: Iterable[Path]) -> None:
        require_extra("serve", "running without a `server`")
        distinct = list(dict.fromkeys(files))
        self._links: tempfile.TemporaryDirectory[str] | None = None
        self._served = {file: file for file in distinct}
        self._source = distinct[0]
        if len(distinct) > 1:  # The server takes one file or one folder.
            self._links = tempfile.TemporaryDirectory(prefix="swarmlens-")
            self._source = Path(self._links.name)
            for number, file in enumerate(distinct):
                self._served[file] = self._source / f"{number:03}-{file.stem}.onnx"
                self._served[file].symlink_to(file)
        self._process: ServerProcess | None = None
        self._said: list[str] = []
        self.address = "127.0.0.1:0"

    def name_of(self, file: Path) -> str:
        return self._served[file].stem

    def start(self) -> None:
        """Also replaces a server that has died or hangs."""
        self._kill()
        try:
            self._process = ServerProcess("inference", self._source, listen=self.address, tied=True)
        except UnavailableError as error:
            self._said = [str(error)]
            raise
        self.address, self._said = self._process.address, list(self._process.log)
        self._process.log.clear()

    def why_refused(self, file: Path) -> str:
        """Says why the last start did not load this model, if it gave a reason."""
        refusal = rf"{re.escape(str(self._served[file]))} cannot be served: (.*)"
        return found[1] if (found := re.search(refusal, "".join(self._said))) else ""

    def pass_on_log(self) -> None:
        while self._process and self._process.log:
            _log.info("the server says: %s", self._process.log.popleft().strip())

    def close(self) -> None:
        self._kill()
        if self._links:
            self._links.cleanup()

    def _kill(self) -> None:
        """It stores nothing, so it has nothing to finish."""
        if self._process:
            self._process.process.kill()
            self._process.stop()
