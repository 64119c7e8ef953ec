"""Finds a method by name: built in, installed as an entry point, or in a file."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

from swarmlens.api.names import method_file, method_label
from swarmlens.errors import InvalidInputError
from swarmlens_search.methods import METHODS
from swarmlens_search.methods.method import Method

ENTRY_POINT_GROUP = "swarmlens.methods"


class MethodCatalogue:
    """`any_file` is for a server that only its owner can reach: a method's file is run as code."""

    def __init__(self, operators_files: Sequence[str] = (), *, any_file: bool = False) -> None:
        self._any_file = any_file
        self._known = dict(METHODS)
        for name in operators_files:
            if method_label(name) in self._known:
                raise InvalidInputError(f"there is a method {method_label(name)}: rename the class")
            self._known[method_label(name)] = load_file(name)

    def names(self) -> list[str]:
        return [*self._known, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]

    def get(self, name: str) -> type[Method] | None:
        if method_file(name):
            if not self._any_file:
                raise InvalidInputError(
                    "this server runs no file that a client names: its operator can install the "
                    f"method, or start it with --method, to offer it as {method_label(name)}"
                )
            return load_file(name)
        if name in self._known:
            return self._known[name]
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            if entry.name.lower() == name.lower():
                return _checked(entry.load(), name)
        return None


def load_file(name: str) -> type[Method]:
    """`name` is `FILE.py:CLASS`. The file is read afresh, so an edit takes effect."""
    if not (parts := method_file(name)):
        raise InvalidInputError(f"{name!r} does not name a method's file: write FILE.py:CLASS")
    file, class_name = parts
    module_name = f"swarmlens_method_{hashlib.sha256(file.encode()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        raise InvalidInputError(
            f"{file} cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    return _checked(getattr(module, class_name, None), name)


def files_digest(methods: Sequence[str]) -> str:
    files = (parts[0] for parts in map(method_file, methods) if parts)
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()


def _checked(found: object, name: str) -> type[Method]:
    if not (isinstance(found, type) and issubclass(found, Method)) or inspect.isabstract(found):
        raise InvalidInputError(
            f"{name} is no method: it must subclass swarmlens_search.methods.Method, "
            "with ask and tell"
        )
    return found
