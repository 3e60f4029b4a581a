"""The forms in which a report can be written."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

from heeler._errors import HeelerError, unknown

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

Format = Literal["json", "html", "junit", "markdown"]


def chunks(report: "Report", format: str) -> Iterable[bytes]:
    if format not in get_args(Format):
        raise HeelerError(unknown("report format", format, get_args(Format)))
    writer = import_module(f"heeler_toolkit._reports.{format}_report")
    written: Iterable[bytes] = writer.chunks(report)
    return written
