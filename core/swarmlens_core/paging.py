"""Cuts lists into pages."""

from collections.abc import Sequence
from typing import Protocol

from swarmlens.errors import InvalidInputError

MAX_PAGE_SIZE = 1000


class PageRequest(Protocol):
    page_size: int
    page_token: str


def page_of[T](
    items: Sequence[T], request: PageRequest, most: int = MAX_PAGE_SIZE
) -> tuple[Sequence[T], str]:
    """The items of the page asked for, and the token of the next one."""
    token = request.page_token or "0"
    if not token.isdecimal() or len(token) > 12:
        raise InvalidInputError("page_token must be the next_page_token of the page before")
    if request.page_size < 0:
        raise InvalidInputError("page_size must not be negative")
    start = int(token)
    end = start + min(request.page_size or MAX_PAGE_SIZE, MAX_PAGE_SIZE, most)
    return items[start:end], str(end) if end < len(items) else ""
