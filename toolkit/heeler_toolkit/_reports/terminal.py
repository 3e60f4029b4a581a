"""Printing. Text is never parsed as markup, and its control characters are shown, not sent."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from heeler._text import printable
from heeler_toolkit._reports.lines import Line, case_lines, summary_lines

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_LINES_AT_ONCE = 1000


def print_report(report: "Report", *, verbose: bool) -> None:
    for case in report.cases:
        print_lines(case_lines(case, verbose=verbose))
    print_lines([[], *summary_lines(report)])


def print_lines(lines: Iterable[Line], *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    encoding = getattr(sys.stderr if stderr else sys.stdout, "encoding", None) or "utf-8"

    def safe(text: str) -> str:
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    texts = (Text.assemble(*((safe(text), style) for text, style in line)) for line in lines)
    while page := list(islice(texts, _LINES_AT_ONCE)):
        # Rich exits with 1 if the reader has left, as `head` does, but the verdict must stand.
        with suppress(BrokenPipeError, SystemExit):
            console.print(Text("\n").join(page))
