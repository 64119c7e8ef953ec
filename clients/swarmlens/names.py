"""Resource names. Wherever one is asked for, the bare id will do."""

import re

from swarmlens.errors import InvalidInputError

# Ids become folder names, also on file systems that ignore case.
_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def search_name(name_or_id: str) -> str:
    return _checked("searches", name_or_id)


def dataset_name(name_or_id: str) -> str:
    return _checked("datasets", name_or_id)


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
