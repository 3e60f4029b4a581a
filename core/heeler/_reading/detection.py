"""Telling an input's format by its content, and explaining one that cannot be read.

Every converter says how sure it is of a sample, and the surest reads the file. The sample is also
tested for three foreign formats, only so that Heeler can refuse them. They hold a provider's
requests and replies, so read as a log they would give a part of the run as if it were the whole.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from heeler._errors import HeelerError, unknown
from heeler._json import as_text
from heeler._reading.losses import BadRecord
from heeler._reading.paths import StrPath
from heeler._reading.sources import File, Sample
from heeler._registry import entry_points, most_confident, working_plugins
from heeler._schema.stored import is_stored
from heeler._text import listing

STORED = "heeler"
"""The name of Heeler's own format."""

# Of Heeler's own converters, only the one for any provider's logs is less sure than this.
_FOREIGN_CONFIDENCE = 0.799
_CASSETTE_KEYS = ("interactions", "http_interactions")
_YAML_CASSETTE = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?(?:http_)?interactions:\s+- +\w+:")
# Keys that any record of an agent's run is likely to have, whatever its format.
_KEYS_OF_A_RUN = re.compile(
    rb"""(?i)["'](?:\w*_)?(?:
        messages | role | choices | prompt | completion | steps | trajectory | observations
      | actions? | tools?(?:_?(?:calls?|name|use))? | function_?calls?
      | (?:resource)?spans? | (?:span|trace|run)_?id
    )\\*["']\s*:""",
    re.VERBOSE,
)
_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*[{[])")
_OPENS_AS_PYTHON = re.compile(rb"\s*\[?\{'")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".pb", ".binpb", ".parquet")
_YAML_SUFFIXES = (".yaml", ".yml")
_WRITTEN_SUFFIXES = (
    ".md", ".rst", ".html", ".py", ".js", ".ts", ".sh", ".toml", ".ipynb", *_YAML_SUFFIXES,
)  # fmt: skip
_ARCHIVES = {b"PK\x03\x04": "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_ADVICE = (
    "docs/formats.md and `heeler adapters` list the formats that Heeler reads: name one with "
    "--from, or describe your own with a mapping (--map)"
)


def detect(sample: Sample) -> str | None:
    """Return the name of the surest converter, or that of a foreign format."""
    if is_heelers_own(sample):
        return STORED
    candidates = [*working_plugins("converters").items(), *FOREIGN.items()]
    return most_confident("converters", candidates, sample)


def check_format(name: str | None, mapping: StrPath | None) -> None:
    """Refuse a format that does not exist, or that is given together with a mapping."""
    if name and mapping:
        raise HeelerError("give a format or a mapping, not both")
    if point := entry_points("converters").get(STORED):
        raise HeelerError(f"two converters are named {STORED!r}: Heeler's own and {point.value}")
    formats = [STORED, *entry_points("converters")]
    if name is not None and name not in formats:
        raise HeelerError(unknown("format", name, formats))


def is_heelers_own(sample: Sample) -> bool:
    return bool(sample.values) and is_stored(sample.values[0])


def is_heelers_cassette(sample: Sample) -> bool:
    is_the_first_key = b'"heeler_cassette"' in sample.head[:40]  # the rest may be damaged
    return is_the_first_key or "heeler_cassette" in _first_object(sample.values)


def is_foreign(sample: Sample) -> bool:
    return any(known.detect(sample) for known in FOREIGN.values())


def is_written_by_hand(file: File, sample: Sample) -> bool:
    """Say whether this is prose, code or settings, in which any JSON is only an example."""
    return _suffix(file) in _WRITTEN_SUFFIXES and not _opens_as_json(sample)


def is_yaml(file: File, sample: Sample) -> bool:
    return _suffix(file) in _YAML_SUFFIXES and not _opens_as_json(sample)


def may_hold_runs(file: File, sample: Sample) -> bool:
    """Say whether a file of no known format is too likely to be a trace to be passed over."""
    if is_written_by_hand(file, sample):
        return False
    if sample.values:
        return bool(_KEYS_OF_A_RUN.search(as_text(sample.values).encode()))
    if sample.head.strip() == b"[]":
        return False
    return (
        _opens_as_json(sample)
        or file.path.suffix in _DATA_SUFFIXES
        or _archive(sample) is not None
        or bool(_KEYS_OF_A_RUN.search(sample.head))
    )


def why_unknown(file: File, sample: Sample) -> BadRecord:
    """Explain a file that no converter knows, by the likeliest cause."""
    if not sample.values and _OPENS_AS_PYTHON.match(sample.head):
        why = "not valid JSON: it has Python's values as they print; write them with json.dumps"
        return BadRecord(file.name, why)
    if _is_broken(file, sample):
        return file.tracker.losses.records[0]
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
    why = f"unknown format: it is {name}, which Heeler does not read"
    return BadRecord(file.name, f"{why}; {FOREIGN[name].advice}. {_ADVICE}")


def why_not_in(chosen: str, file: File, first: BadRecord) -> BadRecord | None:
    """Sum up a file from which the format that the user chose could read nothing.

    Return None if it is in that format after all, and so is damaged.
    """
    sample = Sample(file)
    converter = working_plugins("converters").get(chosen)
    if converter and most_confident("converters", [(chosen, converter)], sample):
        return None
    if chosen == STORED and is_heelers_own(sample):
        return None
    if _is_broken(file, sample) and not _OPENS_AS_PYTHON.match(sample.head):
        return None
    return BadRecord(file.name, f"it is not in the format {chosen!r} ({first}); {_ADVICE}")


def _is_broken(file: File, sample: Sample) -> bool:
    """Say whether a file is meant as data, and yet its sample gave only bad records."""
    is_data = file.content.problem or _opens_as_json(sample)
    return bool(is_data and file.tracker.losses and not sample.values)


def _suffix(file: File) -> str:
    return file.path.with_suffix("").suffix if file.path.suffix == ".gz" else file.path.suffix


def _opens_as_json(sample: Sample) -> bool:
    return bool(_OPENS_AS_JSON.match(sample.head))


def _archive(sample: Sample) -> str | None:
    if sample.head[257:262] == b"ustar":  # tar's magic number is not at the start
        return "tar"
    return next((name for magic, name in _ARCHIVES.items() if sample.head.startswith(magic)), None)


class _Foreign(NamedTuple):
    """A format that is refused. It is detected as converters are, so a surer plugin wins."""

    recognises: Callable[[Sample], bool]
    advice: str

    def detect(self, sample: Sample) -> float:
        return _FOREIGN_CONFIDENCE if self.recognises(sample) else 0.0


def _is_cassette(sample: Sample) -> bool:
    fields = _first_object(sample.values)
    exchanges = (_first_object(fields.get(key)) for key in _CASSETTE_KEYS)
    requests = (_first_object(exchange.get("request")) for exchange in exchanges)
    return any("uri" in request for request in requests) or bool(_YAML_CASSETTE.search(sample.head))


def _is_har(sample: Sample) -> bool:
    return _first_object(_first_object(sample.values).get("log")).keys() >= {"creator", "entries"}


def _is_zipkin(sample: Sample) -> bool:
    keys = _first_object(sample.values).keys()
    return keys >= {"traceId", "id"} and not keys.isdisjoint(("localEndpoint", "binaryAnnotations"))


def _first_object(value: Any) -> dict[str, Any]:
    """Return the first object in some lists, or the value itself if it is an object."""
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


FOREIGN = {
    "a Heeler cassette": _Foreign(is_heelers_cassette, "replay it with --agent and --cassettes"),
    "a VCR cassette": _Foreign(_is_cassette, "play it back to the agent inside heeler.capture()"),
    "a HAR file": _Foreign(_is_har, "log each request's body with its reply's"),
    "Zipkin's JSON": _Foreign(_is_zipkin, "export the spans as OTLP"),
}
