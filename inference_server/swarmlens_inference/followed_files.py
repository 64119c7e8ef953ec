"""The files that following has put in a folder. Any other file there is the user's."""

import hashlib
import json
from pathlib import Path

from swarmlens.system.files import keep_aside, write_whole

_WRITTEN, _INHERITED = "written", "inherited"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class FollowedFiles:
    """Knows them by name and digest, so that a file which the user has replaced is the user's."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / ".followed.json"

    def digest_of(self, name: str) -> str:
        """Returns an empty string if there is no such file."""
        file = self._folder / name
        return digest(file.read_bytes()) if file.is_file() else ""

    def may_write(self, name: str) -> bool:
        file = self._folder / name
        return not file.is_symlink() and (not file.exists() or bool(self._origin(name)))

    def inherit(self, digests: dict[str, str]) -> None:
        """Takes over the files with these digests from a release that kept no record."""
        if not self._record.exists():
            self._save({name: {known: _INHERITED} for name, known in digests.items() if known})

    def replace(self, name: str, data: bytes | None) -> None:
        """Removes the file if there is no data. Ask `may_write` first."""
        file, entries = self._folder / name, self._entries()
        if self._origin(name) == _INHERITED:  # nothing proves that it is not the user's own copy
            keep_aside(file)
        new = {digest(data): _WRITTEN} if data else {}
        # Both are on record for a moment, so that a crash cannot disown the file.
        self._save(entries | {name: entries.get(name, {}) | new})
        if data:
            write_whole(file, data)
        else:
            file.unlink(missing_ok=True)
        self._save(entries | {name: new})

    def _origin(self, name: str) -> str | None:
        return self._entries().get(name, {}).get(self.digest_of(name))

    def _entries(self) -> dict[str, dict[str, str]]:
        try:
            return dict(json.loads(self._record.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def _save(self, entries: dict[str, dict[str, str]]) -> None:
        write_whole(self._record, json.dumps(entries).encode())
