"""Telling an input's format by its content, and what to do with one that has none."""

import re

from heeler._errors import HeelerError, unknown
from heeler._json import as_text
from heeler._reading.losses import BadRecord
from heeler._reading.sample import Sample
from heeler._reading.sources import File
from heeler._registry import entry_points, most_confident, working_plugins
from heeler._schema.stored import is_stored
from heeler._text import listing

STORED = "heeler"

# Keys that any record of an agent's run is likely to have, whatever its format.
_TELLTALES = re.compile(
    r"""(?i)["'](?:\w*_)?(?:
        messages | role | choices | prompt | completion | steps | trajectory | observations
      | actions? | tools?(?:_?(?:calls?|name|use))? | function_?calls?
      | (?:resource)?spans? | (?:span|trace|run)_?id
    )\\*["']\s*:""",
    re.VERBOSE,
)
_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*[{[])")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".pb", ".binpb", ".parquet")
# Their JSON, if they show any, is an example or a setting.
_WRITTEN_SUFFIXES = (
    ".md", ".rst", ".html", ".py", ".js", ".ts", ".sh", ".toml", ".yaml", ".yml", ".ipynb",
)  # fmt: skip
_ARCHIVES = {
    b"PK\x03\x04": "zip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def formats() -> list[str]:
    if point := entry_points("converters").get(STORED):
        raise HeelerError(f"two converters are named {STORED!r}: Heeler's own and {point.value}")
    return [STORED, *entry_points("converters")]


def check_format(name: str | None) -> None:
    if name not in (None, *formats()):
        raise HeelerError(unknown("format", name, formats()))


def detect(sample: Sample) -> str | None:
    if sample.values and is_stored(sample.values[0]):
        return STORED
    return most_confident("converters", working_plugins("converters").items(), sample)


def is_written_by_hand(file: File, sample: Sample) -> bool:
    return file.path.suffix in _WRITTEN_SUFFIXES and not _opens_as_json(sample)


def may_hold_runs(file: File, sample: Sample) -> bool:
    """Say whether a file of no known format is too likely to be a trace to be passed over."""
    if sample.values:
        return bool(_TELLTALES.search(as_text(sample.values)))
    if sample.head.strip() == b"[]":
        return False
    return (
        _opens_as_json(sample)
        or file.path.suffix in _DATA_SUFFIXES
        or _archive(sample) is not None
        or bool(_TELLTALES.search(sample.head.decode(errors="replace")))
    )


def why_unknown(file: File, sample: Sample) -> BadRecord:
    if not sample.values and sample._losses and (file._problem() or _opens_as_json(sample)):
        return sample._losses.records[0]
    if archive := _archive(sample):
        return BadRecord(file.name, f"it is packed with {archive}; unpack it, or use gzip")
    if not sample.values and not sample.head.strip(b"\xef\xbb\xbf[] \t\r\n"):
        return BadRecord(file.name, "it is empty")
    first = sample.values[0] if sample.values else None
    keys = f" (its keys are {listing(first)})" if isinstance(first, dict) and first else ""
    advice = "`heeler adapters` lists the known ones, and --map reads a log of your own"
    return BadRecord(file.name, f"unknown format{keys}; {advice}")


def _opens_as_json(sample: Sample) -> bool:
    return bool(_OPENS_AS_JSON.match(sample.head))


def _archive(sample: Sample) -> str | None:
    if sample.head[257:262] == b"ustar":
        return "tar"
    return next((name for magic, name in _ARCHIVES.items() if sample.head.startswith(magic)), None)
