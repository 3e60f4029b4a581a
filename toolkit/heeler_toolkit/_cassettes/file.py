"""A cassette's file: indented JSON, with the calls in the order in which they began.

Every request repeats the conversation so far, but the file has each message once. A repeat is
``{"$same": "/calls/0/request/tools"}``, with the JSON Pointer of the first. In a list,
``{"$same": "/calls/2/request/messages", "items": [0, 4]}`` stands for that list's items from 0 up
to 4. A pointer leads into the document as it is with all repeats written out.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct

from heeler._capture.recording import now
from heeler._errors import HeelerError, describe
from heeler._files import read_text, write_whole
from heeler._json import dumps, loads
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace
from heeler._secrets.formats import Patterns
from heeler._secrets.redaction import redacted_data
from heeler_toolkit._cassettes.errors import RecordedError
from heeler_toolkit._cassettes.state import Change
from heeler_toolkit._cassettes.steps import Step, spans_of
from heeler_toolkit._cassettes.volatile import Clock

VERSION = 1

_VERSION_KEY = "heeler_cassette"
_SAME = "$same"
_LIKE_SAME = re.compile(r"\$+same")
_SHORTEST_SHARED = 60
"""A shorter value is easier to read again than to look up."""
_KEYS_THAT_REPEAT = ("request", "steps")
_LINE_WIDTH = 100
_SIGNS_OF_DAMAGE = (
    AttributeError, LookupError, RecursionError, TypeError, ValueError, msgspec.MsgspecError,
)  # fmt: skip


class Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One call. It has the name of a ``model``'s address, of a ``tool`` or of a ``retriever``."""

    model: str | None = None
    request: Any = None
    status: int = 200
    reply: Any = None

    tool: str | None = None
    retriever: str | None = None
    arguments: dict[str, Any] | None = None
    context: Any = None
    returns: Any = UNSET
    raises: RecordedError | None = None
    changes: list[Change] = []
    """What it did to the run's state. Of calls that ran at once, the first has all the changes."""
    unstorable: str | None = None
    """Why the result is missing. Only a call inside another tool may lack it."""
    delegates: bool = False
    """The tool only ran an agent, so it has no result and runs in a replay too."""
    steps: list[Step] = []
    """The spans inside the tool, for the trace when it is stood in for."""
    calls: "list[Entry]" = []
    """The calls that the tool made, for when it is let run."""

    cancelled_after: float | None = None
    """The call never ended, because the agent gave up on it after this many seconds."""

    def __post_init__(self) -> None:
        if [self.model, self.tool, self.retriever].count(None) != 2:
            raise ValueError("a call needs one of model, tool and retriever")

    @property
    def name(self) -> str:
        return self.model or self.tool or self.retriever or ""

    def with_inner_calls(self) -> "Iterator[Entry]":
        yield self
        for inner in self.calls:
            yield from inner.with_inner_calls()


class Contents(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    clock: Clock
    from_trace: bool = False
    """It was made from a trace. So it has no model calls, and its results have lost their types."""
    had_set: list[str] = []
    """The names of the variables for clients' keys that were set. Their values are never kept."""
    gaps: dict[Gap, str] = {}
    """What could not be recorded of the run, and so is missing from its replays too."""
    calls: list[Entry]

    def all_calls(self) -> list[Entry]:
        return [entry for outer in self.calls for entry in outer.with_inner_calls()]


class Loaded(NamedTuple):
    contents: Contents
    text: str

    @property
    def id(self) -> str:
        """Tells this recording from any other, however the file's lines end."""
        return sha256(b"".join(self.text.encode().split())).hexdigest()[:16]


def read(path: Path) -> Loaded:
    """Read a cassette and check all of it, or raise an error that says what is wrong."""
    text = read_text(path)
    try:
        data = loads(text)
        version = data.pop(_VERSION_KEY, None) if isinstance(data, dict) else None
        if type(version) is not int or version < 1:
            raise HeelerError(f"{path}: not a cassette: it has no {_VERSION_KEY!r} version")
        if version > VERSION:
            raise HeelerError(
                f"{path}: the cassette has version {version}, and this Heeler reads up to "
                f"{VERSION}; upgrade Heeler"
            )
        contents = msgspec.convert(_Expander(data).expanded(data), Contents)
        for entry in contents.all_calls():
            _check(entry)
    except _SIGNS_OF_DAMAGE as error:
        raise HeelerError(f"{path}: the cassette is damaged: {describe(error)}") from None
    return Loaded(contents, text)


def _check(entry: Entry) -> None:
    if entry.model:
        is_complete = entry.reply is not None
    else:
        has_result = entry.returns is not UNSET or entry.raises is not None
        is_complete = has_result or entry.delegates or entry.unstorable is not None
    if not is_complete and entry.cancelled_after is None:
        raise ValueError(f"the call to {entry.name} has no result")
    spans_of(entry.steps, None, now())


def encoded(
    contents: Contents, traces: Sequence[AgentTrace], secrets: Sequence[Patterns] = ()
) -> bytes:
    """Return a file's bytes. What the ``traces`` of the run show to be secret is masked too."""
    data = msgspec.to_builtins(contents)
    data = {_VERSION_KEY: VERSION, **redacted_data(loads(dumps(data)), traces, secrets)}
    return f"{_indented(_Sharer().shared(data, ''))}\n".encode()


def write(
    path: Path, contents: Contents, traces: Sequence[AgentTrace], secrets: Sequence[Patterns] = ()
) -> None:
    write_whole(path, [encoded(contents, traces, secrets)])


def _indented(value: Any, indent: str = "", used: int = 0) -> str:
    """Write JSON with each value on one line if it fits, which halves the lines to review."""
    line = msgspec.json.format(dumps(value), indent=0).decode()
    is_numbers = isinstance(value, list) and not any(
        isinstance(v, dict | list | str) for v in value
    )
    fits = len(indent) + used + len(line) < _LINE_WIDTH
    if fits or is_numbers or not isinstance(value, dict | list):
        return line
    inner = indent + "  "
    if isinstance(value, list):
        items = [inner + _indented(item, inner) for item in value]
    else:
        labels = [f"{dumps(key).decode()}: " for key in value]
        items = [
            inner + label + _indented(item, inner, len(label))
            for label, item in zip(labels, value.values(), strict=True)
        ]
    return "\n".join([line[0], ",\n".join(items), indent + line[-1]])


class _Sharer:
    """Replaces repeats, in the order of the file."""

    def __init__(self) -> None:
        self._first: dict[bytes, str] = {}
        """The pointer to each long value."""
        self._latest_item: dict[bytes, tuple[str, int]] = {}
        """The list in which each item was last seen, and its index there."""
        self._lists: dict[str, list[bytes]] = {}

    def shared(self, value: Any, pointer: str, *, may_repeat: bool = False) -> Any:
        """Long texts are shared everywhere, and other values where ``may_repeat``."""
        if isinstance(value, str) or (may_repeat and isinstance(value, dict | list)):
            data = dumps(value)
            first = self._first.setdefault(data, pointer)
            if len(data) >= _SHORTEST_SHARED and first != pointer:
                return {_SAME: first}
        if isinstance(value, dict):
            return {
                _escaped(key): self.shared(
                    item,
                    f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}",
                    may_repeat=may_repeat or key in _KEYS_THAT_REPEAT,
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(self._shared_items(value, pointer, may_repeat=may_repeat))
        return value

    def _shared_items(self, items: list[Any], pointer: str, *, may_repeat: bool) -> Iterator[Any]:
        has_runs = may_repeat and all(isinstance(item, dict) for item in items)
        encoded_items = list(map(dumps, items)) if has_runs else []
        index = 0
        while index < len(items):
            run = self._run_at(encoded_items, index) if has_runs else None
            if run:
                earlier, start, length = run
                yield {_SAME: earlier, "items": [start, start + length]}
                index += length
            else:
                yield self.shared(items[index], f"{pointer}/{index}", may_repeat=may_repeat)
                index += 1
        self._lists[pointer] = encoded_items
        for index, data in enumerate(encoded_items):
            self._latest_item[data] = pointer, index

    def _run_at(self, items: list[bytes], index: int) -> tuple[str, int, int] | None:
        """Return the earlier list, the start and the length of the items that repeat from here."""
        if items[index] not in self._latest_item:
            return None
        pointer, start = self._latest_item[items[index]]
        length = 0
        for old, new in zip(self._lists[pointer][start:], items[index:], strict=False):
            if old != new:
                break
            length += 1
        return pointer, start, length


class _Expander:
    """Writes out the repeats, in whatever order a formatter has put the keys.

    Repeats then share their objects, and cost no memory.
    """

    def __init__(self, document: Any) -> None:
        self._document = document
        self._done: dict[int, Any] = {}
        self._indexes: dict[int, dict[int, Any]] = {}

    def expanded(self, value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = self._container(value)
        return self._done[id(value)]

    def _container(self, value: dict[str, Any] | list[Any]) -> Any:
        if isinstance(value, list):
            items = []
            for item in value:
                if _is_run(item):
                    items += self.expanded(item)[slice(*item["items"])]
                else:
                    items.append(self.expanded(item))
            return items
        if _SAME in value:
            return self.expanded(self._written_at(value[_SAME]))
        return {
            key[1:] if _LIKE_SAME.fullmatch(key) else key: self.expanded(item)
            for key, item in value.items()
        }

    def _written_at(self, pointer: str) -> Any:
        found = self._document
        for part in pointer.split("/")[1:]:
            key = part.replace("~1", "/").replace("~0", "~")
            found = (
                self._by_index(found)[int(key)] if isinstance(found, list) else found[_escaped(key)]
            )
        return found

    def _by_index(self, items: list[Any]) -> dict[int, Any]:
        """Give each item that is written out the index that it has once the runs are too."""
        if id(items) not in self._indexes:
            found = self._indexes[id(items)] = {}
            index = 0
            for item in items:
                found[index] = item
                index += item["items"][1] - item["items"][0] if _is_run(item) else 1
        return self._indexes[id(items)]


def _is_run(item: Any) -> bool:
    return isinstance(item, dict) and _SAME in item and "items" in item


def _escaped(key: str) -> str:
    """Keep a key of the user's own from being read as a repeat."""
    return f"${key}" if _LIKE_SAME.fullmatch(key) else key
