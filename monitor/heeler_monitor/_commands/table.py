"""Rows in columns, for the terminal."""

from collections.abc import Container, Sequence
from datetime import datetime

from rich.cells import cell_len

from heeler_toolkit.internals import Line, print_lines, printable, show_figure

UNKNOWN = "-"


def print_table(titles: Sequence[str], rows: Sequence[Line], *, right: Container[str]) -> None:
    """Each piece of a row is a cell. The columns whose titles are in ``right`` hold numbers."""
    lines = [[(title, "dim") for title in titles], *rows]
    lines = [[(printable(text), style) for text, style in line] for line in lines]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        for at, (text, style) in enumerate(line):
            room = " " * (widths[at] - cell_len(text))
            text = room + text if titles[at] in right else text + room
            line[at] = (text + "  " if at < len(line) - 1 else text.rstrip(), style)
    print_lines(lines)


def figure(name: str, value: float | None) -> str:
    return UNKNOWN if value is None else show_figure(name, value)


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
