"""Reading traces in any format that a converter knows."""

from collections.abc import Iterator
from typing import Any

from heeler._assembly.assemble import assemble
from heeler._errors import HeelerError, describe, unknown
from heeler._reading.paths import StrPath, expand
from heeler._reading.sources import File, ObjectInMemory, Sample, Source
from heeler._registry import entry_points, load_plugin, most_confident, warn, working_plugins
from heeler._schema.stored import from_stored, is_stored
from heeler._schema.trace import AgentTrace
from heeler._text import listing

STORED = "heeler"


def load(*paths: StrPath, format: str | None = None) -> Iterator[AgentTrace]:
    """Lazily read the traces in files, folders or globs.

    Each file's format is detected from its content, unless ``format`` names one. A path that does
    not exist is an error at once; anything wrong inside a file is one when it is reached.
    """
    if not paths:
        raise HeelerError("load() needs a file, a folder or a glob")
    _check_format(format)
    found = expand(paths)

    def traces() -> Iterator[AgentTrace]:
        by_format: dict[str, list[File]] = {}
        for path, named in found:
            file = File(path)
            if name := format or _format_of(file, required=named):
                by_format.setdefault(name, []).append(file)
        if not by_format:
            raise HeelerError(f"{listing(map(str, paths))}: no trace file is there")
        for name, files in by_format.items():
            yield from _read(name, Source(files))

    return traces()


def convert(value: Any, *, format: str | None = None) -> list[AgentTrace]:
    """Return the traces in an object: whatever ``load`` reads from JSON, already decoded."""
    if isinstance(value, AgentTrace):
        return [value]
    if isinstance(value, str | bytes):
        raise HeelerError("convert() takes a decoded object; use load() to read a file")
    _check_format(format)
    file = ObjectInMemory(value)
    return list(_read(format or _format_of(file, required=True) or "", Source([file])))


def formats() -> list[str]:
    if point := entry_points("converters").get(STORED):
        raise HeelerError(f"two converters are named {STORED!r}: Heeler's own and {point.value}")
    return [STORED, *entry_points("converters")]


def detect(sample: Sample) -> str | None:
    if sample.values and is_stored(sample.values[0]):
        return STORED
    return most_confident("converters", working_plugins("converters").items(), sample)


def _check_format(name: str | None) -> None:
    if name not in (None, *formats()):
        raise HeelerError(unknown("format", name, formats()))


def _format_of(file: File, *, required: bool) -> str | None:
    """Detect a file's format. In a folder, only prose may be passed over: data may be a run."""
    sample = Sample(file)
    try:
        if name := detect(sample):
            return name
    except HeelerError as error:
        raise HeelerError(f"{file.name}: {error}; choose one with --from") from None
    text = sample.head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not text or (not sample.values and sample.problem is None):
        raise HeelerError(f"{file.name}: it is empty")
    if sample.problem and text.startswith((b"{", b"[")):
        raise sample.problem
    if not required and not sample.values and _is_prose(sample.head):
        warn(f"{file.name}: skipped, as it holds no JSON")
        return None
    first = sample.values[0] if sample.values else None
    keys = f" (its keys are {listing(first)})" if isinstance(first, dict) and first else ""
    raise HeelerError(
        f"{file.name}: unknown format{keys}; the known formats are {', '.join(formats())}"
    )


def _is_prose(head: bytes) -> bool:
    return b'{"' not in head and all(byte >= 32 or byte in b"\t\r\n" for byte in head)


def _read(name: str, source: Source) -> Iterator[AgentTrace]:
    count = 0
    for trace in _read_stored(source) if name == STORED else _read_converted(name, source):
        count += 1
        yield trace
    if not count:
        raise HeelerError(f"{listing(file.name for file in source.files)}: no run is recorded")


def _read_stored(source: Source) -> Iterator[AgentTrace]:
    for record in source.records():
        for item in record.items():
            try:
                trace = from_stored(item.value)
            except HeelerError as error:
                raise HeelerError(f"{item.where}: {error}") from None
            trace.id = trace.id or item.id
            yield trace


def _read_converted(name: str, source: Source) -> Iterator[AgentTrace]:
    converter = load_plugin("converters", name, instantiate=True)
    try:
        yield from map(assemble, converter.read(source))
    except HeelerError:
        raise
    except (Exception, SystemExit) as error:
        raise HeelerError(f"{source.where}: cannot be read as {name}: {describe(error)}") from error
