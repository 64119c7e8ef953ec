"""Converts records to and from protobuf messages and JSON, matching fields by name."""

from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from pydantic import TypeAdapter

from swarmlens.errors import InvalidInputError


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_plain(record: object) -> dict[str, Any]:
    """The record as JSON's dicts, lists, strings and numbers."""
    kind: Any = type(record)
    plain: dict[str, Any] = _adapter(kind).dump_python(record, mode="json")
    return plain


def from_plain[R](kind: type[R], plain: object) -> R:
    hashable: Any = kind
    record: R = _adapter(hashable).validate_python(plain)
    return record


def to_message[M: Message](kind: type[M], record: object) -> M:
    own: Any = type(record)
    try:
        return kind(**_adapter(own).dump_python(record, warnings=False))
    except (TypeError, ValueError) as error:
        fault = f"the {own.__name__} has a value of the wrong type or range: {error}"
        raise InvalidInputError(fault) from error


def from_message[R](kind: type[R], message: Message) -> R:
    plain = json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    return from_plain(kind, plain)
