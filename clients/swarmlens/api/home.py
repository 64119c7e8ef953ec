"""A home is a search server's folder. Its server can be found there, or started on demand."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import filelock
import platformdirs

from swarmlens.system.extras import require_extra
from swarmlens.system.files import write_whole

_MOST_LOG_BYTES = 5_000_000


@dataclass(frozen=True)
class Endpoint:
    address: str
    token: str = field(repr=False)
    has_keys: bool = False


def default_home() -> Path:
    return Path(os.environ.get("SWARMLENS_HOME") or platformdirs.user_data_path("swarmlens"))


class Home:
    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder or default_home()).absolute()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self.lock = filelock.FileLock(self.folder / "server.lock")
        self._endpoint_file = self.folder / "server.json"

    def announce(self, endpoint: Endpoint) -> None:
        write_whole(self._endpoint_file, json.dumps(asdict(endpoint)).encode(), mode=0o600)

    def withdraw(self) -> None:
        self._endpoint_file.unlink(missing_ok=True)

    def endpoint(self) -> Endpoint | None:
        try:
            return Endpoint(**json.loads(self._endpoint_file.read_bytes()))
        except FileNotFoundError:
            return None

    def has_server(self) -> bool:
        """Whether a server holds the lock. If none does, what a killed one left is removed."""
        try:
            with self.lock.acquire(blocking=False):
                self.withdraw()
        except filelock.Timeout:
            return True
        return False

    def start_server(self) -> subprocess.Popen[bytes]:
        """Starts a server that outlives this process until it has no work and no clients."""
        require_extra("search", "searching on this machine")
        command = [sys.executable, "-P", "-m", "swarmlens_search"]
        if self.log.exists() and self.log.stat().st_size > _MOST_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old.log"))
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [*command, "--home", str(self.folder), "--on-demand"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C in the terminal is for the client alone.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
