"""Text from files, and for terminals."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence


def decoded(data: bytes, errors: str = "strict") -> str:
    """Reads UTF-8, or the UTF-16 that PowerShell and Excel's "Unicode Text" write."""
    is_wide = data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)


def printable(text: str) -> str:
    """Escapes control characters, so that a file name cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table_lines(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    # Cells are padded here, since rich takes seconds for 10,000 rows and wraps piped cells.
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
