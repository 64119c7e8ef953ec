"""Text for terminals."""

from collections.abc import Sequence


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
