"""Finds a method by name: built in, installed as an entry point, or in a file."""

import copyreg
import hashlib
import inspect
from abc import ABCMeta
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.metadata import entry_points
from typing import Any, cast

from swarmlens.api.names import method_file
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens_search.class_files import AllowedFiles, ClassFile
from swarmlens_search.methods import METHODS
from swarmlens_search.methods.method import Method

ENTRY_POINT_GROUP = "swarmlens.methods"


class _FromFile(ABCMeta):
    """A worker cannot import such a class by its name, so it is pickled as its file's source."""

    _file: ClassFile


class MethodCatalogue:
    def __init__(self, operators_files: Sequence[str] = (), *, any_file: bool = False) -> None:
        self.files = AllowedFiles("method", METHODS, operators_files, any_file)
        for file in self.files.offered.values():
            method_in(file)

    def names(self) -> list[str]:
        return [*METHODS, *self.files.offered, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]

    def get(self, name: str) -> type[Method] | None:
        if file := self.files.get(name):
            return method_in(file)
        if name in METHODS:
            return METHODS[name]
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            if entry.name.lower() == name.lower():
                return _checked(entry.load(), name)
        return None


@lru_cache(maxsize=32)
def method_in(file: ClassFile) -> type[Method]:
    """Gives a subclass that can be sent to a worker, and whose errors name their line."""
    found = _checked(file.load(), f"{file.path}:{file.class_name}")

    def reporting(name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return getattr(found, name)(*arguments, **keywords)
            except SwarmlensError:
                raise
            except Exception as error:
                raise InvalidInputError(
                    f"{file.class_name}.{name} failed: {file.cause(error)}"
                ) from error

        return call

    members = {name: reporting(name) for name in ("__init__", "ask", "tell")}
    return cast(type[Method], _FromFile(file.class_name, (found,), members | {"_file": file}))


copyreg.pickle(_FromFile, lambda kind: (cast(Any, method_in), (kind._file,)))


def files_digest(methods: Sequence[str]) -> str:
    sources = (ClassFile.read(name).source for name in methods if method_file(name))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _checked(found: object, name: str) -> type[Method]:
    if not (isinstance(found, type) and issubclass(found, Method)) or inspect.isabstract(found):
        raise InvalidInputError(
            f"{name} is no method: it must subclass swarmlens_search.methods.Method, "
            "with ask and tell"
        )
    return found
