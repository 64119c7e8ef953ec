"""Users' own methods and spaces, which are named as `FILE.py:CLASS`."""

import builtins
import hashlib
import sys
import traceback
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from swarmlens.api.names import method_file, method_label
from swarmlens.errors import InvalidInputError


@dataclass(frozen=True)
class ClassFile:
    """It holds the source, so that a worker on another machine runs the same code."""

    path: str
    class_name: str
    source: bytes = field(repr=False)
    package: str = ""

    @classmethod
    def read(cls, name: str) -> Self:
        if not (parts := method_file(name)):
            raise InvalidInputError(f"{name!r} does not name a class's file: write FILE.py:CLASS")
        try:
            return cls(*parts, Path(parts[0]).read_bytes())
        except OSError as error:
            raise InvalidInputError(f"{parts[0]} cannot be loaded: {error.strerror}") from error

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def load(self, importer: Callable[..., Any] = __import__) -> object:
        """Runs the source, and returns the class."""
        name = f"swarmlens_own_{hashlib.sha256(self.path.encode()).hexdigest()[:12]}"
        module = sys.modules[name] = ModuleType(name)
        own_builtins = vars(builtins) | {"__import__": importer}
        vars(module).update(__file__=self.path, __package__=self.package, __builtins__=own_builtins)
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise InvalidInputError(f"{self.path} cannot be loaded: {self.cause(error)}") from error
        if not hasattr(module, self.class_name):
            raise InvalidInputError(
                f"{self.path} has no class {self.class_name}: check its spelling"
            )
        return getattr(module, self.class_name)

    def cause(self, error: BaseException) -> str:
        """Puts an error in one line, with the last line of this file that it passed through."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self.path]
        place = f" in line {lines[-1]}" if lines else ""
        return f"{type(error).__name__}{place}: {' '.join(str(error).split())}"


class AllowedFiles:
    """`any_file` is for a server that only its owner can reach, since a file is run as code."""

    def __init__(
        self, kind: str, built_in: Container[str], operators_files: Iterable[str], any_file: bool
    ) -> None:
        self._kind, self._any_file = kind, any_file
        self.offered: dict[str, ClassFile] = {}
        for name in operators_files:
            if (label := method_label(name)) in built_in or label in self.offered:
                raise InvalidInputError(f"there is a {kind} {label}: rename the class")
            self.offered[label] = ClassFile.read(name)

    def get(self, name: str) -> ClassFile | None:
        """A file that a client names is read afresh, so an edit takes effect."""
        if not method_file(name):
            return self.offered.get(name)
        if not self._any_file:
            raise InvalidInputError(
                "this server runs no file that a client names: its operator can install the "
                f"{self._kind}, or start it with --{self._kind}, to offer it as "
                f"{method_label(name)}"
            )
        return ClassFile.read(name)
