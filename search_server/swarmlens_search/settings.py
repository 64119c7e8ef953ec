"""Bounds and coefficients that users change with `--set KEY=VALUE`."""

from collections.abc import Mapping

import pydantic

from swarmlens.errors import InvalidInputError


class Settings(pydantic.BaseModel):
    """Subclass it with a field, and a default, for each key."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)


def read_settings[S: "Settings"](kind: type[S], chosen: Mapping[str, str]) -> S:
    """Takes the keys that `kind` has, and ignores the others."""
    try:
        return kind.model_validate(chosen)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f"{k}={chosen.get(str(k))}: " for k in problem["loc"][:1])
        reason = problem["msg"].removeprefix("Value error, ")
        raise InvalidInputError(f"bad setting: {key}{reason[0].lower()}{reason[1:]}") from None


def default_texts(kind: type[Settings]) -> dict[str, str]:
    """The defaults as `--set` would give them, without any that text cannot express."""
    texts = {}
    for key, field in kind.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, tuple):
            texts[key] = (".." if hasattr(default, "low") else ",").join(map(str, default))
        elif isinstance(default, bool | int | float | str):
            texts[key] = str(default).lower() if isinstance(default, bool) else str(default)
        try:
            if key in texts and getattr(kind.model_validate({key: texts[key]}), key) != default:
                del texts[key]
        except pydantic.ValidationError:
            del texts[key]
    return texts
