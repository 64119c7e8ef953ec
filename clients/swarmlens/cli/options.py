"""Options that several commands share."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarmlens.errors import InvalidInputError
from swarmlens.limits import INFERENCE_ADDRESS
from swarmlens.records import PARTS

if TYPE_CHECKING:
    from swarmlens.listing import ListedImage
    from swarmlens.search_client import SearchClient

SearchId = Annotated[str, typer.Argument(metavar="ID", help="A search, as `swarmlens list` shows.")]
_DATA = "Class folders, train/val/test above them, a manifest, VOC or YOLO, or an archive of these."
Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA)]
Datasets = Annotated[list[Path] | None, typer.Argument(metavar="DATA...", help=_DATA)]
InRole = Annotated[
    list[Path] | None, typer.Option(metavar="DATA", help="A dataset for this part alone.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="OLD=NEW", help="Rename a label. With no NEW, leave it out."),
]
SearchServer = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="A search server to use instead of a home's."),
]
HomeFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Where searches are kept. Default: SWARMLENS_HOME, or your data folder."
    ),
]
InferenceServer = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help=f"The inference server, or replicas with commas. Default: {INFERENCE_ADDRESS}.",
    ),
]
ConnectionFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `swarmlens pair`, for a server with keys.")
]
KeysFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The certificate and tokens. Default, beyond loopback: keys/ in your home.",
    ),
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Listen beyond loopback without TLS or tokens.")
]
ModelName = Annotated[
    str, typer.Option(metavar="NAME", help="The model to use, if the server has several.")
]
Cropped = Annotated[bool, typer.Option("--cropped", help="The images are face crops already.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OutFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Where to write the model. Default: ID.onnx.")
]
ReportFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The report, as .html, .json or .csv. Default: ID.html."),
]
FaceDetectorFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="SWARMLENS_FACE_DETECTOR",
        help="A copy of YuNet, for the server that this starts to use instead of fetching it.",
    ),
]

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)\s*"
_DURATION = re.compile(
    rf"(?:{_NUMBER}h(?:ours?)?\s*)?(?:{_NUMBER}m(?:ins?|inutes?)?\s*)?"
    rf"(?:{_NUMBER}s(?:ecs?|econds?)?)?"
)


def parse_duration(text: str) -> float:
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or not any(match.groups()):
        raise InvalidInputError(f"{text!r} is not a duration: give a unit, as in 90s, 10m or 1h30m")
    hours, minutes, seconds = (float(number or 0) for number in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def parse_size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    with suppress(ValidationError):
        if text.strip()[-1:].isalpha():
            return int(TypeAdapter(ByteSize).validate_python(text))
    raise InvalidInputError(f"{text!r} is not a size: give a unit, as in 500kB or 2MB")


def parse_latency(text: str) -> float:
    """In milliseconds."""
    if not (match := re.fullmatch(rf"{_NUMBER}(ms|us|µs|s)", text.strip().lower())):
        raise InvalidInputError(f"{text!r} is not a latency: give a unit, as in 0.5ms or 200us")
    return float(match[1]) * {"s": 1000, "ms": 1}.get(match[2], 0.001)


def parse_pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    parsed = {}
    for pair in pairs or []:
        key, equals, value = pair.rpartition("=")
        if not equals:
            raise InvalidInputError(f"{option} {pair} has no value: write it as {pair}=VALUE")
        parsed[key.strip()] = value.strip()
    return parsed


def list_images(labels: list[str] | None, *by_role: list[Path] | None) -> list["ListedImage"]:
    """The datasets to be split, and then those for training, validation and testing."""
    from swarmlens.listing.merging import list_datasets

    roles = zip(by_role, ("", *PARTS), strict=False)
    sources = [(path, role) for paths, role in roles for path in paths or ()]
    return list_datasets(sources, parse_pairs("--label", labels))


def require_writable(file: Path) -> None:
    """Fails before the work, not after it."""
    if file.is_dir():
        raise InvalidInputError(f"{file} is a folder: name a file")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise InvalidInputError(f"{file} cannot be written: {file.parent} is no writable folder")


def report_format(file: Path) -> str:
    """Also checks that the file can be written."""
    require_writable(file)
    if (form := file.suffix.lower().removeprefix(".")) not in ("html", "json", "csv"):
        raise InvalidInputError(f"{file} must end in .html, .json or .csv")
    return form


def search_client(server: str | None, home: Path | None, connection: Path | None) -> "SearchClient":
    from swarmlens.search_client import SearchClient

    if not (server or connection):
        return SearchClient.at_home(home)
    if home:
        raise InvalidInputError("give either a search server or --home, not both")
    return SearchClient(server, connection=connection)
