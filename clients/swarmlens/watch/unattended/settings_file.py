"""Reads a `cameras.toml`, and names each mistake by its key. No message quotes a password."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from swarmlens.errors import InvalidInputError
from swarmlens.system.files import exists
from swarmlens.watch.unattended.settings import MOST_VIEWS, Settings, key_of

_MOST_BYTES = 1_000_000
_MOST_MISTAKES_SHOWN = 5
_PLAIN_WORDS = {
    "missing": "it is missing",
    "too_short": "it has too few entries",
    "dict_type": "it must be a table",
    "model_type": "it must be a table",
    "list_type": "it must be a list",
    "tuple_type": "it must be a list",
    "string_type": "it must be text in quotes",
}


def read_settings(file: Path) -> Settings:
    try:
        settings = Settings.model_validate(
            _tables(file), context={"folder": file.absolute().parent}
        )
        if not (mistakes := list(_conflicts(settings))):
            return settings
    except ValidationError as error:
        # A mistyped key also leaves one missing, so it comes first.
        errors = sorted(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        mistakes = list(map(_in_plain_words, errors))
    except OSError as error:  # Its own text quotes the path, which may be a mistyped URL.
        mistakes = [f"it, or a path in it, cannot be used: {error.strerror}"]
    raise InvalidInputError(f"{file}: {'; '.join(mistakes[:_MOST_MISTAKES_SHOWN])}")


def _tables(file: Path) -> dict[str, Any]:
    if not (exists(file) and file.is_file()):
        raise InvalidInputError(f"there is no file {file}: docs/unattended.md shows what to write")
    if file.stat().st_size > _MOST_BYTES:
        raise InvalidInputError(f"{file} is over {_MOST_BYTES:,} bytes: name a cameras.toml")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInputError(f"{file} cannot be read: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        is_escape = re.search(r"Unescaped|hex value", str(error))
        cure = ": put text with \\ in 'single quotes'" if is_escape else ""
        raise InvalidInputError(f"{file} is not valid TOML: {error}{cure}") from None


def _in_plain_words(error: Any) -> str:
    parts = (f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in error["loc"] if p != "[key]")
    key = "".join(parts).removeprefix(".")
    if error["type"] == "extra_forbidden":
        tables = [schema := Settings.model_json_schema(), *schema["$defs"].values()]
        known = {name for table in tables for name in table.get("properties", ())}
        if error["loc"][-1] in known:
            return f"{key}: this key belongs under another heading, or above all of them"
        near = difflib.get_close_matches(error["loc"][-1].lower(), sorted(known), 1)
        return f"{key}: there is no such key" + (f" (is it {near[0]}?)" if near else "")
    words = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{key}: {_PLAIN_WORDS.get(error['type'], words)}"


def _conflicts(settings: Settings) -> Iterator[str]:
    """Finds what no single key shows to be wrong."""
    if len(settings.views) > MOST_VIEWS:
        yield f"cameras: one file takes at most {MOST_VIEWS} views"
    pins = set()
    for names, view in settings.views.items():
        if settings.has_own_server and not (exists(view.model) and view.model.is_file()):
            yield f"{key_of(*names)}.model: there is no file {view.model}"
        if view.keep and not _can_be_filled(view.keep):
            yield f"{key_of(*names)}.keep: {view.keep} is no folder that can be written"
        for pin in view.pins:
            if pin.gpio in pins:
                yield f"{key_of(*names)}.pins: GPIO {pin.gpio} is used twice"
            pins.add(pin.gpio)
    if (log := settings.log.file) and (log.is_dir() or not _can_be_filled(log.parent)):
        yield f"log.file: {log} cannot be written"
    for number, webhook in enumerate(settings.webhooks, 1):
        for name in sorted(set(webhook.cameras) - settings.cameras.keys()):
            yield f"webhooks[{number}].cameras: there is no camera {name!r}"


def _can_be_filled(folder: Path) -> bool:
    nearest = next(one for one in (folder, *folder.parents) if exists(one))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
