"""WRITE THIS DOCSTRING."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from heeler._errors import HeelerError, unknown
from heeler._json import as_text
from heeler._reading.losses import BadRecord
from heeler._reading.sources import File, Sample
from heeler._registry import entry_points, most_confident, working_plugins
from heeler._schema.stored import is_stored
from heeler._text import listing

# FORMER MODULE foreign: Formats that hold an agent's run and that Heeler does not read, known so that it can say so.
#
# They have a provider's requests and replies inside them. Read as a log, they would give a part of
# the run as if it were the whole.

# Of Heeler's own converters, only the one for any provider's logs is less sure than this.
_CONFIDENCE = 0.799
_CASSETTE_KEYS = ("interactions", "http_interactions")
_YAML_CASSETTE = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?(?:http_)?interactions:\s+- +\w+:")
_CAPTURE = "play it back to the agent inside heeler.capture()"


class Foreign(NamedTuple):
    """Takes part in detection as a converter does, so that a plugin for the format outbids it."""

    name: str
    advice: str
    is_start: Callable[[Sample], bool]

    def detect(self, sample: Sample) -> float:
        return _CONFIDENCE if self.is_start(sample) else 0.0


def _first_of(value: Any) -> dict[str, Any]:
    """Return the first object in some lists, or the value itself if it is an object."""
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


def _is_cassette(sample: Sample) -> bool:
    fields = _first_of(sample.values)
    exchanges = (_first_of(fields.get(key)) for key in _CASSETTE_KEYS)
    requests = (_first_of(exchange.get("request")) for exchange in exchanges)
    return any("uri" in request for request in requests) or bool(_YAML_CASSETTE.search(sample.head))


def _is_har(sample: Sample) -> bool:
    return _first_of(_first_of(sample.values).get("log")).keys() >= {"creator", "entries"}


def _is_zipkin(sample: Sample) -> bool:
    keys = _first_of(sample.values).keys()
    return keys >= {"traceId", "id"} and not keys.isdisjoint(("localEndpoint", "binaryAnnotations"))


FOREIGN = {
    known.name: known
    for known in (
        Foreign("a VCR cassette", _CAPTURE, _is_cassette),
        Foreign("a HAR file", "log each request's body with its reply's", _is_har),
        Foreign("Zipkin's JSON", "export the spans as OTLP", _is_zipkin),
    )
}


# FORMER MODULE detection: Telling an input's format by its content, and what to do with one that has none.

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
_OPENS_AS_PYTHON = re.compile(rb"\s*\[?\{'")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".pb", ".binpb", ".parquet")
# Their JSON, if they show any, is an example or a setting.
_YAML_SUFFIXES = (".yaml", ".yml")
_WRITTEN_SUFFIXES = (
    ".md", ".rst", ".html", ".py", ".js", ".ts", ".sh", ".toml", ".ipynb", *_YAML_SUFFIXES,
)  # fmt: skip
_ADVICE = (
    "docs/formats.md and `heeler adapters` list the formats that Heeler reads: name one with "
    "--from, or describe your own with a mapping (--map)"
)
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
    """Return the name of the surest converter, or that of a foreign format."""
    if sample.values and is_stored(sample.values[0]):
        return STORED
    bidders = [*working_plugins("converters").items(), *FOREIGN.items()]
    return most_confident("converters", bidders, sample)


def is_foreign(sample: Sample) -> bool:
    return any(known.detect(sample) for known in FOREIGN.values())


def is_written_by_hand(file: File, sample: Sample) -> bool:
    return _suffix(file) in _WRITTEN_SUFFIXES and not _opens_as_json(sample)


def is_yaml(file: File, sample: Sample) -> bool:
    return _suffix(file) in _YAML_SUFFIXES and not _opens_as_json(sample)


def may_hold_runs(file: File, sample: Sample) -> bool:
    """Say whether a file of no known format is too likely to be a trace to be passed over."""
    if is_written_by_hand(file, sample):
        return False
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
    if not sample.values and _OPENS_AS_PYTHON.match(sample.head):
        why = "not valid JSON: it has Python's values as they print; write them with json.dumps"
        return BadRecord(file.name, why)
    if _is_broken(file, sample):
        return sample._losses.records[0]
    if archive := _archive(sample):
        return BadRecord(file.name, f"it is packed with {archive}; unpack it, or use gzip")
    if not sample.values and not sample.head.strip(b"\xef\xbb\xbf[] \t\r\n"):
        return BadRecord(file.name, "it is empty")
    first = sample.values[0] if sample.values else None
    hint = f" (its keys are {listing(first)})" if isinstance(first, dict) and first else ""
    if is_yaml(file, sample):
        hint = " (it is YAML, and traces are JSON or tables)"
    return BadRecord(file.name, f"unknown format{hint}; {_ADVICE}")


def why_foreign(file: File, name: str) -> BadRecord:
    advice = f"{FOREIGN[name].advice}. {_ADVICE}"
    return BadRecord(
        file.name, f"unknown format: it is {name}, which Heeler does not read; {advice}"
    )


def why_not_in(chosen: str, file: File, first: BadRecord) -> BadRecord | None:
    """Sum up a file from which the format that the user chose could read nothing.

    Return None if it is in that format after all, and so is damaged.
    """
    sample = Sample(file)
    converter = working_plugins("converters").get(chosen)
    is_own = most_confident("converters", [(chosen, converter)] if converter else [], sample)
    is_python = _OPENS_AS_PYTHON.match(sample.head)
    if is_own or (_is_broken(file, sample) and not is_python):
        return None
    if chosen == STORED and sample.values and is_stored(sample.values[0]):
        return None
    return BadRecord(file.name, f"it is not in the format {chosen!r} ({first}); {_ADVICE}")


def _is_broken(file: File, sample: Sample) -> bool:
    is_data = file._problem() or _opens_as_json(sample)
    return bool(is_data and sample._losses and not sample.values)


def _suffix(file: File) -> str:
    return file.path.with_suffix("").suffix if file.path.suffix == ".gz" else file.path.suffix


def _opens_as_json(sample: Sample) -> bool:
    return bool(_OPENS_AS_JSON.match(sample.head))


def _archive(sample: Sample) -> str | None:
    if sample.head[257:262] == b"ustar":
        return "tar"
    return next((name for magic, name in _ARCHIVES.items() if sample.head.startswith(magic)), None)
