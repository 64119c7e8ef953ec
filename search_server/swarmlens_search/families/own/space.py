"""Turns a user's declaration into a space like any other."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, Any, Self

import pydantic

from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_search.class_files import ClassFile
from swarmlens_search.families.own.declaration import Hyperparameter, KerasSpace, Value
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.methods.method import Axis
from swarmlens_search.settings import read_settings

CHANGED = "the space's file has changed or gone since this search began: restore it, or start anew"

_OF_TRAINING = ("epochs", "batch_size", "learning_rate")
# Only a worker can build the network, so this guess sizes the chunks and the clock does the rest.
_WORK_PER_PIXEL = 5000


@dataclass(frozen=True)
class Own(Candidate):
    class_name: str
    values: tuple[tuple[str, Value], ...]
    # The source travels to workers, but is neither stored nor shown to clients.
    file: Annotated[ClassFile | None, pydantic.Field(exclude=True)] = field(
        default=None, compare=False
    )

    def hyperparameters(self) -> dict[str, float]:
        numbers = {name: float(v) for name, v in self.values if isinstance(v, int | float)}
        chosen = {f"{name}={value}": 1.0 for name, value in self.values if name not in numbers}
        return {"epochs": self.epochs} | numbers | chosen

    def describe(self) -> str:
        values = dict(self.values) | {"epochs": self.epochs}
        return ", ".join(f"{name} {value}" for name, value in values.items())

    def layers(self) -> list[str]:
        values = (f", {name} {value}" for name, value in self.values if name not in _OF_TRAINING)
        return [f"the layers of {self.class_name}{''.join(values)}"]

    def multiply_adds(self) -> int:
        """It is not known, so a search's front holds only its winner."""
        return 0

    def work_per_image(self) -> float:
        return _WORK_PER_PIXEL * self.image_size**2


class OwnSpace(Space):
    """By itself it stands for a file that has changed: it reads old trials, and makes no new."""

    class Settings(Space.Settings):
        image_size: int = pydantic.Field(64, ge=8, le=512)
        file_sha256: str = ""

    candidate_type = Own
    genes: tuple[str, ...] = ()
    file: ClassFile | None = None
    declared: dict[str, Hyperparameter] = {}  # noqa: RUF012 (it is never changed)

    def axes(self) -> tuple[Axis, ...]:
        return tuple(one.axis(getattr(self.settings, name)) for name, one in self.declared.items())

    def candidate_of(self, trial: Trial) -> Any:
        return replace(super().candidate_of(trial), file=self.file)

    def decode(self, point: Sequence[float]) -> Own:
        if self.file is None:
            raise NotReadyError(CHANGED)
        values = {
            name: one.decode(getattr(self.settings, name), float(gene))
            for (name, one), gene in zip(self.declared.items(), point, strict=True)
        }
        training: Any = {key: values.get(key, getattr(self.settings, key)) for key in _OF_TRAINING}
        return Own(
            image_size=self.settings.image_size,
            **training,
            class_name=self.file.class_name,
            values=tuple(values.items()),
            file=self.file,
        )


class _Training(Space.Settings):
    image_size: int = pydantic.Field(ge=8, le=512)
    epochs: int = pydantic.Field(ge=1, le=10_000)
    batch_size: int = pydantic.Field(ge=1, le=1024)
    learning_rate: float = pydantic.Field(gt=0)


@lru_cache(maxsize=32)
def space_in(file: ClassFile) -> type[OwnSpace]:
    found = declaration_of(file.load(_import_all_but_keras), file)
    declared = dict(found.hyperparameters)
    fields: dict[str, Any] = {"file_sha256": (str, file.sha256)}
    for key in ("image_size", *_OF_TRAINING):
        bounded = _Training.model_fields[key]
        fields[key] = Annotated[bounded.annotation, *bounded.metadata], getattr(found, key)
    fields |= {name: one.setting for name, one in declared.items()}
    settings = pydantic.create_model("Settings", __base__=OwnSpace.Settings, **fields)
    own = {"Settings": settings, "genes": tuple(declared), "declared": declared, "file": file}
    kind: type[OwnSpace] = type(file.class_name, (OwnSpace,), own)
    for end in (0.0, 1.0):
        candidate = kind().decode([end] * len(declared))
        texts = {key: str(getattr(candidate, key)) for key in ("image_size", *_OF_TRAINING)}
        read_settings(_Training, texts)
    return kind


def declaration_of(found: object, file: ClassFile) -> type[KerasSpace]:
    name = f"{file.path}:{file.class_name}"
    if not (isinstance(found, type) and issubclass(found, KerasSpace)) or inspect.isabstract(found):
        raise InvalidInputError(
            f"{name} is no space: it must subclass swarmlens_search.families.own.KerasSpace, "
            "with hyperparameters and build"
        )
    declared = getattr(found, "hyperparameters", None)
    if not (declared and isinstance(declared, dict)):
        raise InvalidInputError(f"{name} needs `hyperparameters`: a dictionary of one or more")
    for key, one in declared.items():
        if not isinstance(one, Hyperparameter):
            raise InvalidInputError(f"{name}: {key} must be an Integer, a Real or a Choice")
        is_taken = key in OwnSpace.Settings.model_fields or hasattr(pydantic.BaseModel, str(key))
        if is_taken or not str(key).isidentifier() or str(key).startswith("_"):
            raise InvalidInputError(f"{name}: a hyperparameter cannot be called {key!r}")
    return found


class _Absent:
    """Stands for Keras and all its parts in the server, which reads only the declarations."""

    def __getattr__(self, name: str) -> Any:
        return () if name == "__all__" else self

    def __call__(self, *arguments: object, **keywords: object) -> Self:
        return self

    __getitem__ = __or__ = __ror__ = __call__

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type("Absent", (), {"__init__": lambda *arguments, **keywords: None}),)


def _import_all_but_keras(name: str, *arguments: Any, **keywords: Any) -> Any:
    if name.partition(".")[0] in ("keras", "tensorflow"):
        return _Absent()
    return __import__(name, *arguments, **keywords)
