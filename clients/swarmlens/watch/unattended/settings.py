"""What a `cameras.toml` may say. docs/unattended.md describes each key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from swarmlens.datasets.overlap import is_region
from swarmlens.errors import SwarmlensError
from swarmlens.models import MASK_MODEL
from swarmlens.system.files import exists
from swarmlens.system.loopback import is_loopback
from swarmlens.watch.event_log import MOST_EVENTS
from swarmlens.watch.sources import is_live, require_source
from swarmlens.watch.steady_state import HOLD_SECONDS

MOST_VIEWS = 512
_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "rtp", "srt", "tcp", "udp")


def _with_environment(text: str) -> str:
    """Fills in each ${NAME}. As a URL's password or in its query, the value is escaped."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ValueError(f"the environment has no variable {found[1]}")
        before, after = text[: found.start()], text[found.end() :]
        is_login = re.fullmatch(r".*://[^/]*", before) and re.match(r"[^/]*@", after)
        is_query = re.search(r"://.*\?.*=", before)
        return (
            quote(os.environ[found[1]], safe="") if is_login or is_query else os.environ[found[1]]
        )

    return re.sub(r"\$\{(\w+)\}", value, text)


def _beside_the_file(path: Any, info: ValidationInfo) -> Path:
    if not isinstance(path, str) or not path or not path.isprintable():
        raise ValueError("write a path in quotes, with / between its folders")
    folder: Path = (info.context or {})["folder"]
    return folder / os.path.expanduser(_with_environment(path).replace("\\", "/"))  # noqa: PTH111


def _existing(file: Path) -> Path:
    if not (exists(file) and file.is_file()):
        raise ValueError(f"there is no file {file}")
    return file


def _matching(pattern: str, cure: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(cure)
        return text

    return AfterValidator(check)


Text = Annotated[str, AfterValidator(_with_environment)]
Place = Annotated[Path, BeforeValidator(_beside_the_file)]
File = Annotated[Place, AfterValidator(_existing)]
type OneOrMore[T] = Annotated[
    list[T], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]
Port = Annotated[int, Field(ge=0, le=65535)]
Host = Annotated[
    Text,
    _matching(
        r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-fA-F]*(:[\da-fA-F]*){2,}",
        "give only a host's name or address",
    ),
]
# A name becomes part of topics and of files' names.
Name = Annotated[
    str, _matching(r"\w[\w .-]{0,49}", "a name has up to 50 letters, digits, spaces, _ - or .")
]
Topic = Annotated[
    Text,
    _matching(
        r"[\w .-]{1,64}(/[\w .-]{1,64}){0,7}",
        "a topic has letters, digits, _ - or ., with / between its levels",
    ),
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Pin(_Table):
    gpio: int = Field(ge=0, le=27)
    on: OneOrMore[str] = Field(min_length=1)
    active_low: bool = False


class View(_Table):
    model: Place
    region: list[float] | None = None
    hold: float = Field(HOLD_SECONDS, ge=0, le=600)
    keep: Place | None = None
    keep_most: int = Field(200, ge=1, le=10_000)
    pins: list[Pin] = []

    @field_validator("model", mode="before")
    @classmethod
    def _may_be_included(cls, model: Any) -> Any:
        return str(MASK_MODEL) if model == MASK_MODEL.stem else model

    @field_validator("region")
    @classmethod
    def _lies_in_the_picture(cls, region: list[float]) -> list[float]:
        if not is_region(region):
            raise ValueError(
                "write [x, y, width, height] in shares of the picture, and within it: "
                "[0.5, 0, 0.5, 1] is the right half"
            )
        return region


class Camera(_Table):
    source: Annotated[Text, BeforeValidator(lambda one: str(one) if type(one) is int else one)] = (
        Field(repr=False, min_length=1)
    )
    fps: float = Field(5.0, ge=0.001, le=120)
    resolution: Annotated[tuple[int, int], Field(strict=False)] | None = None
    views: dict[Name, View] = Field(min_length=1)

    @field_validator("source")
    @classmethod
    def _exists(cls, source: str, info: ValidationInfo) -> str:
        if "://" in source and source.partition("://")[0] not in _SCHEMES:
            raise ValueError(f"a URL starts with one of {', '.join(_SCHEMES)}")
        is_mistyped_url = re.match(r"\w\w+:|\S*:\S*@|\S*\?\S*=", source)
        if not is_live(source) and not is_mistyped_url:
            source = str(_beside_the_file(source, info))
        _require_source(source, None)
        return source

    @field_validator("resolution")
    @classmethod
    def _can_be_chosen(cls, size: tuple[int, int], info: ValidationInfo) -> tuple[int, int]:
        _require_source(info.data.get("source", "0"), size)
        return size


def _require_source(source: str, size: tuple[int, int] | None) -> None:
    try:
        require_source(source, size)
    except SwarmlensError as error:
        raise ValueError(str(error)) from None


class Log(_Table):
    file: Place | None = None
    most_events: int = Field(MOST_EVENTS, ge=1, le=100 * MOST_EVENTS)


class Mqtt(_Table):
    host: Host
    port: int | None = Field(None, ge=1, le=65535)
    username: Text | None = None
    password: Text | None = Field(None, repr=False)
    tls: bool = False
    ca_file: File | None = None
    certificate: File | None = None
    key: File | None = None
    topic: Topic = "swarmlens"
    discovery: bool = True
    discovery_topic: Topic = "homeassistant"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key and not self.certificate:
            raise ValueError("a key needs a certificate")
        if (self.ca_file or self.certificate) and not self.tls:
            raise ValueError("certificates need tls = true")
        return self


class Webhook(_Table):
    url: Text = Field(repr=False)
    headers: dict[
        Annotated[str, _matching(r"[A-Za-z0-9_-]+", "this cannot be a header's name")],
        Annotated[Text, _matching(r"[ -~]*", "a header is one line of ASCII")],
    ] = Field({}, repr=False)
    cameras: OneOrMore[str] = []
    timeout: float = Field(5.0, gt=0, le=600)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # Its text may quote a password.
            is_sound = False
        if not is_sound:
            raise ValueError("write it as http://HOST:PORT/PATH, or with https")
        return url


class Metrics(_Table):
    port: Port
    host: Host = "127.0.0.1"
    insecure: bool = False

    @model_validator(mode="after")
    def _is_private_unless_allowed(self) -> Self:
        if not (self.insecure or is_loopback(self.host)):
            raise ValueError(
                "anyone who reaches this host could read every state: add insecure = true"
            )
        return self


class Settings(_Table):
    cameras: dict[Name, Camera] = Field(min_length=1)
    server: Annotated[Text, _matching(r"[\w.:\[\], -]+", "write HOST:PORT")] | None = None
    connection: File | None = None
    log: Log = Log()
    mqtt: Mqtt | None = None
    webhooks: list[Webhook] = Field([], max_length=64)
    metrics: Metrics | None = None

    @property
    def has_own_server(self) -> bool:
        return not (self.server or self.connection)

    @property
    def views(self) -> dict[tuple[str, str], View]:
        """Gives each view under its camera's name and its own."""
        cameras = self.cameras.items()
        return {(camera, name): view for camera, one in cameras for name, view in one.views.items()}


def key_of(camera: str, view: str) -> str:
    return f"cameras.{camera}.views.{view}"
