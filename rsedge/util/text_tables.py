"""Plain text for terminals."""

from collections.abc import Sequence

from rich.cells import cell_len


def printable(text: str) -> str:
    """Text from a user's files, with nothing left in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Rows of equal length: the first column flush left, the others flush right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *others in cells:
        padded = (" " * (width - cell_len(cell)) + cell for cell, width in zip(others, widths[1:], strict=True))
        lines.append("  ".join([first + " " * (widths[0] - cell_len(first)), *padded]).rstrip())
    return "\n".join(lines)
