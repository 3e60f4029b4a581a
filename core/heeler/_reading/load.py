"""Reading traces in any format that a converter knows."""

from collections.abc import Iterator
from typing import Any

from heeler._errors import HeelerError
from heeler._reading.paths import StrPath
from heeler._reading.sources import ObjectInMemory
from heeler._schema.trace import AgentTrace
from heeler_toolkit._inputs.reader import Reader, ReadOptions, raise_for_bad_records


def load(
    *paths: StrPath,
    format: str | None = None,
    mapping: StrPath | None = None,
    skip_bad: bool = False,
) -> Iterator[AgentTrace]:
    """Lazily read the traces in files, folders or globs; ``-`` is standard input.

    Each file's format is detected from its content, unless ``format`` names one, or ``mapping``
    names a YAML file that describes it. A path that does not exist is an error at once. A bad
    record costs only itself: every other trace is yielded, and then a HeelerError says where the
    bad ones are. With ``skip_bad``, that is only a warning.
    """
    if not paths:
        raise HeelerError("load() needs a file, a folder or a glob")
    options = ReadOptions(format, mapping)
    return _read(Reader.of_paths(paths, options), skip_bad=skip_bad)


def convert(
    value: Any, *, format: str | None = None, mapping: StrPath | None = None
) -> list[AgentTrace]:
    """Return the traces in an object: whatever ``load`` reads from JSON, already decoded."""
    if isinstance(value, AgentTrace):
        return [value]
    if isinstance(value, str | bytes):
        raise HeelerError("convert() takes a decoded object; use load() to read a file")
    if isinstance(value, Iterator):
        value = list(value)
    reader = Reader([(ObjectInMemory(value), True)], ReadOptions(format, mapping))
    return list(_read(reader, skip_bad=False))


def _read(reader: Reader, *, skip_bad: bool) -> Iterator[AgentTrace]:
    any_read = False
    for trace in reader.map(lambda trace: trace):
        any_read = True
        yield trace
    raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=any_read)
