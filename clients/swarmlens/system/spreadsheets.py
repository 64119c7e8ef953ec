"""Text for spreadsheets."""

from typing import TypeVar

T = TypeVar("T")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def inert(cell: T) -> T | str:
    """A spreadsheet would run a label such as =1+1."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
