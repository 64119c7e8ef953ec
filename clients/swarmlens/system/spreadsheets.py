"""Text for spreadsheets."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def inert[T](cell: T) -> T | str:
    """A spreadsheet would run a label such as =1+1."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
