"""What a command's output may replace: a file of its own kind, and never a model's last copy."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from swarmlens.cli.inputs import report_format
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError, NotFoundError, NotReadyError
from swarmlens.system.files import keep_aside, require_writable, write_whole

if TYPE_CHECKING:
    from swarmlens.api.search_client import SearchClient

# The metadata entry as protobuf writes it, since a client has no ONNX library.
_MODEL_METADATA = re.compile(rb"\x0a\x09swarmlens\x12[\x80-\xff]*[\x00-\x7f](\{.*)", re.DOTALL)
_REPORT_MARKS = {
    "html": b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n<title>",
    "tex": b"% Written by swarmlens.\n",
    "pdf": b"/Creator (swarmlens)",
    "svg": b"<dc:title>swarmlens</dc:title>",
}
# The later columns of a table depend on the search.
_FIXED_COLUMNS = 3


def require_place_for_model(file: Path | None) -> None:
    """Without a file, the model gets a new name in the current folder."""
    require_writable(file or Path("model.onnx"))
    if file:
        _require_own_kind(file, "a swarmlens model", lambda old: _search_of(old) is not None)


def require_place_for_report(file: Path | None, report: bytes = b"") -> None:
    """Which table a CSV must hold is known only once there is a `report`."""
    form = report_format(file or Path("report.html"))
    if file:
        kind = "this table of a swarmlens report" if form == "csv" else "a swarmlens report"
        _require_own_kind(file, kind, lambda old: _is_report(old, form, report))


def require_place_for_connection(file: Path) -> None:
    from swarmlens.api.credentials import Credentials

    def is_connection(_: bytes) -> bool:
        with suppress(InvalidInputError):
            return bool(Credentials.read(file))
        return False

    require_writable(file)
    _require_own_kind(file, "a connection file", is_connection)


def write_model(client: "SearchClient", search: str, file: Path, trial: int | None = None) -> None:
    model = _model(client, search, trial)
    require_place_for_model(file)
    old = file.read_bytes() if file.exists() else b""
    if old and old != model and not holds(client, old):
        say(f"the server does not hold the earlier {file}, so it is kept as {keep_aside(file)}")
    write_whole(file, model)


def write_report(client: "SearchClient", name: str, file: Path, table: str = "") -> None:
    report = client.report(name, report_format(file), table)
    require_place_for_report(file, report)
    write_whole(file, report)


def holds(client: "SearchClient", model: bytes) -> bool:
    """Whether the model's search would give these very bytes. Its id may have been reused."""
    with suppress(InvalidInputError, NotFoundError, NotReadyError):
        return _model(client, _search_of(model) or "") == model
    return False


def _model(client: "SearchClient", search: str, trial: int | None = None) -> bytes:
    with TemporaryDirectory() as folder:
        client.download_model(search, file := Path(folder, "model.onnx"), trial=trial)
        return file.read_bytes()


def _require_own_kind(file: Path, kind: str, is_own: Callable[[bytes], bool]) -> None:
    if file.exists() and not (file.is_file() and (not (old := file.read_bytes()) or is_own(old))):
        raise InvalidInputError(f"{file} exists and is not {kind}: move it, or give another --out")


def _search_of(model: bytes) -> str | None:
    """Returns the search that made a swarmlens model, or None for any other file."""
    if model.startswith(b"\x08") and (found := _MODEL_METADATA.search(model)):
        with suppress(ValueError):
            metadata, _ = json.JSONDecoder().raw_decode(found[1].decode(errors="replace"))
            return str(metadata.get("search", ""))
    return None


def _is_report(old: bytes, form: str, new: bytes) -> bool:
    if form in ("html", "pdf", "svg"):
        return _REPORT_MARKS[form] in old
    if form == "tex":  # a paper may hold a pasted table
        return old.startswith(_REPORT_MARKS[form])
    if form == "zip":
        return old.endswith(b"swarmlens")
    if form == "csv":
        return old.startswith(BOM_UTF8) and (not new or _columns(old) == _columns(new))
    with suppress(ValueError, AttributeError):
        return bool(json.loads(old).keys() >= {"title", "notes", "tables"})
    return False


def _columns(table: bytes) -> list[bytes]:
    return table.splitlines()[0].split(b",")[:_FIXED_COLUMNS]
