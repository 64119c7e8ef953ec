"""Resource names. Wherever one is asked for, the bare id will do."""

import re
import secrets

from swarmlens.errors import InvalidInputError

# Ids become folder names, also on file systems that ignore case.
_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def search_name(name_or_id: str) -> str:
    return _checked("searches", name_or_id)


def comparison_name(name_or_id: str) -> str:
    return _checked("comparisons", name_or_id)


def is_comparison(name: str) -> bool:
    return name.startswith("comparisons/")


def new_id() -> str:
    return secrets.token_hex(4)


def method_file(method: str) -> tuple[str, str] | None:
    """The file and class of a method named as `FILE.py:CLASS`."""
    file, _, class_name = method.rpartition(":")
    return (file, class_name) if file.endswith(".py") else None


def method_label(method: str) -> str:
    """Leaves out a file's path, and puts a method's own settings in brackets."""
    name, _, settings = method.rpartition(":")[2].lower().partition(",")
    return f"{name}({settings})" if settings else name


def dataset_name(name_or_id: str) -> str:
    return _checked("datasets", name_or_id)


def published_name(name_or_id: str) -> str:
    """These names are stricter than other models', since each replica makes a file of one."""
    return _checked("models", name_or_id)


def model_name(name_or_stem: str) -> str:
    return f"models/{name_or_stem.removeprefix('models/')}"


def trial_name(search: str, number: int) -> str:
    return f"{search}/trials/{number}"


def id_of(name: str) -> str:
    return name.rpartition("/")[2]


def _checked(collection: str, name_or_id: str) -> str:
    identifier = name_or_id.removeprefix(f"{collection}/")
    if not _ID.fullmatch(identifier):
        raise InvalidInputError(
            f"{name_or_id!r} is not a valid id: use up to 63 lower-case letters, digits, - and _, "
            "starting with a letter or digit"
        )
    return f"{collection}/{identifier}"
