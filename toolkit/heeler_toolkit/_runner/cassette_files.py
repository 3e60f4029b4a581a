"""The files of a case's recordings: their names, and which of them may be replaced.

The first recording of ``refund`` is ``refund.json``, and the next ``refund.run-2.json``. A pinned
incident's cassette has no model calls and cannot be made again, so it is never replaced. The runs
that are recorded over its tool results go beside it, in ``NAME.recorded.json``.
"""

import glob
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from heeler._errors import HeelerError
from heeler._files import check_writable, read_text
from heeler._json import loads
from heeler_toolkit._cassettes import file

_LONGEST_STEM = 60
_PLAIN_NAME = re.compile(rf"[a-z0-9_][a-z0-9_-]{{0,{_LONGEST_STEM - 1}}}")
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
_RUN_NUMBER = re.compile(r"\.run-([2-9]|[1-9][0-9]+)")
_ADDED_TO_A_STEM = re.compile(rf"(?:\.recorded)?(?:{_RUN_NUMBER.pattern})?(?=\.[^.]*$|$)")
_IS_PINNED = re.compile(r'"from_trace":\s*true')


def file_name_for(case: str) -> str:
    """Name a case's cassette. A name that had to change gets a hash, so that no two are alike."""
    if _PLAIN_NAME.fullmatch(case) and not _RESERVED_ON_WINDOWS.fullmatch(case):
        return f"{case}.json"
    stem = re.sub(r"[^a-z0-9_]+", "-", case.lower())[:_LONGEST_STEM].strip("-") or "case"
    return f"{stem}~{sha256(case.encode(errors='surrogatepass')).hexdigest()[:8]}.json"


def numbered(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_stem(f"{first.stem}.run-{number}")


def beside_incident(incident: Path) -> Path:
    return incident.with_stem(f"{incident.stem}.recorded")


def later_recordings(first: Path) -> dict[int, Path]:
    """Return the files that exist from the second recording on, in order, by their numbers."""
    found = {}
    for path in first.parent.glob(f"{glob.escape(first.stem)}.run-*"):
        number = _RUN_NUMBER.fullmatch(path.stem.removeprefix(first.stem))
        if number and path.suffix == first.suffix:
            found[int(number[1])] = path
    return dict(sorted(found.items()))


def check_distinct(paths: Mapping[str, Path]) -> None:
    """Raise if two cases would use one file, even on a disk that ignores letter case."""
    owners: dict[tuple[Path, str], str] = {}
    for case, path in paths.items():
        resolved = path.resolve()
        family = resolved.parent, _ADDED_TO_A_STEM.sub("", resolved.name).casefold()
        if (other := owners.setdefault(family, case)) != case:
            raise HeelerError(f"{path}: the cases {other!r} and {case!r} need a cassette each")


def is_pinned(path: Path) -> bool:
    """Say whether a file is an incident's cassette, even if it is damaged."""
    with suppress(HeelerError):
        text = read_text(path)
        if _IS_PINNED.search(text):
            with suppress(HeelerError):  # those words may be in a tool's result
                return file.read(path).contents.from_trace
            return True
    return False


def check_replaceable(path: Path) -> None:
    """Raise unless a recording may be written there. A damaged cassette may be replaced."""
    if path.is_dir():
        raise HeelerError(f"{path}: it is a folder, and a cassette is a file")
    check_writable(path)
    if path.is_file() and _holds_something_else(path):
        raise HeelerError(f"{path}: it is not a cassette, so a recording will not replace it")


def _holds_something_else(path: Path) -> bool:
    try:
        return "heeler_cassette" not in loads(read_text(path))
    except (HeelerError, TypeError, ValueError, RecursionError):
        return path.suffix != ".json" and b"heeler_cassette" not in path.read_bytes()


def readable_among(paths: Iterable[Path]) -> list[file.Contents]:
    found = []
    for path in paths:
        with suppress(HeelerError):
            found.append(file.read(path).contents)
    return found
