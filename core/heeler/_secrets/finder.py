"""Finding all the secrets in some traces, and putting something else in their place.

The finder walks the traces once, to learn each secret from its form or its label. Replacing walks
again, and also finds the places where a secret recurs, in any case, with nothing to label it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import cached_property, lru_cache
from operator import is_
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from heeler._json import as_text, dumps, loads, parse_json
from heeler._language.marks import MARK, MARK_START
from heeler._language.text import canonical, lowered
from heeler._patterns import PatternTimeoutError
from heeler._schema.spans import Citation
from heeler._schema.trace import AgentTrace, Document
from heeler._secrets import names
from heeler._secrets.encodings import encoded_stretches
from heeler._secrets.formats import (
    CARD,
    SSN,
    Patterns,
    find_secrets,
    known_formats,
    without_line_escapes,
)
from heeler._secrets.leaks import digits_of, ordinary_numbers
from heeler._shared_list import SharedList

Place = tuple[int, int]

SHORTEST_RECURRING = 6
_SHORTEST_ANYWHERE = 12
_MOST_WITHOUT_AN_INDEX = 30
_RUN = re.compile(r"[^\W_]+")
# The end of an escape would seem to be part of the word that follows it.
_ESCAPE = re.compile(r"\\[nrt]|%[\dA-Fa-f]{2}")
# These hold one of a few fixed words, or tie one record to another.
_UNMASKED_FIELDS = frozenset(
    {"kind", "status", "role", "span_id", "parent_id", "call_id", "tool_call_id", "response_id"}
)
# Other ids are never masked, but these may be a URL with a key in its query.
_RECORDS_WITH_URL_IDS = (Document, Citation)
_NAME_FIELDS = frozenset(
    {"name", "namespace", "model", "provider", "tools_offered", "finish_reason"}
)
_HEADERS = ("authorization", "cookie", "set-cookie", "x-api-key", "api-key")
_LABEL_WORDS = ("password", "secret")
"""As a value, such a word is masked only where it is labelled, or it would hide every label."""
_SHORTEST_TEXT = 6
_LONGEST_REMEMBERED = 64


class KnownSecrets:
    """Finds given secrets again in a text.

    A short secret recurs only as a whole word, or the password 123456 would be in many an id. A
    long run may have thousands of secrets. Each is indexed by its longest stretch of letters and
    digits, so that a text is searched only for those whose stretch it has.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        distinct = dict.fromkeys(map(lowered, secrets))
        self._secrets = [secret for secret in distinct if len(secret) >= SHORTEST_RECURRING]
        self._by_run: dict[str, list[str]] = {}
        for secret in self._secrets:
            run = max(_RUN.findall(secret), key=len, default="")
            self._by_run.setdefault(run, []).append(secret)

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def places(self, text: str) -> Iterator[Place]:
        text = lowered(text)
        for secret in self._candidates(text):
            start = text.find(secret)
            while start >= 0:
                end = start + len(secret)
                if len(secret) >= _SHORTEST_ANYWHERE or _stands_alone(text, start, end):
                    yield start, end
                start = text.find(secret, start + 1)

    def _candidates(self, text: str) -> list[str]:
        if len(self._secrets) <= _MOST_WITHOUT_AN_INDEX:
            return self._secrets
        runs = {"", *_RUN.findall(text)}
        if _ESCAPE.search(text):
            runs.update(_RUN.findall(_ESCAPE.sub(" ", text)))
        return [secret for run in runs & self._by_run.keys() for secret in self._by_run[run]]


def _stands_alone(text: str, start: int, end: int) -> bool:
    before = _ESCAPE.sub(" ", text[max(start - 3, 0) : start])[-1:]
    return not any(c.isascii() and c.isalnum() for c in before + text[end : end + 1])


class SecretFinder:
    """What is secret in some traces: what Heeler knows, and what the ``given`` patterns match.

    If a pattern runs out of time on a text, all of that text is secret, unless ``is_strict``.
    """

    def __init__(
        self,
        traces: Sequence[AgentTrace],
        given: Sequence[Patterns] = (),
        *,
        is_strict: bool = False,
    ) -> None:
        self._is_strict = is_strict
        self._traces = traces
        self._given = list(filter(None, given))
        self._labelled: dict[str, list[Place]] = {}
        self._encoded: dict[str, list[tuple[int, int, str]]] = {}
        self._found: dict[str, None] = {}
        learning = _Replacer(self._labelled_places, self._learn)
        for trace in traces:
            learning.value(trace)

    def __bool__(self) -> bool:
        return bool(self._found)

    @cached_property
    def secrets(self) -> list[str]:
        """Each secret, in each spelling in which it may recur."""
        cookies = [cookie for secret in self._found for cookie in names.cookies_in(secret)]
        spellings: list[str] = []
        for secret in (*self._found, *cookies):
            spellings += [secret, canonical(secret), _escaped(secret)]
        return list(dict.fromkeys(spellings))

    def replaced(self, value: Any, mark: Callable[[str], str]) -> Any:
        """Return any data with ``mark(secret)`` for each secret. Clean parts are not copied."""
        if not self._found and any(value is trace for trace in self._traces):
            return value
        return _Replacer(self.places, mark, self._places_in_name).value(value)

    def places(self, text: str) -> list[Place]:
        """Return where a text has secrets, in order and without overlaps."""
        places = self._labelled_places(text)
        if not self._known:
            return places
        places = [*places, *self._known.places(text)]
        in_clear = {text[start:end] for start, end in places}
        for start, end, decoded in self._encoded.get(text, ()):
            if not in_clear.issuperset(self._known_in_decoded(decoded)):
                places.append((start, end))
        return merged(places, text)

    @cached_property
    def _known(self) -> KnownSecrets:
        return KnownSecrets(secret for secret in self.secrets if secret.lower() not in _LABEL_WORDS)

    def _places_in_name(self, name: str) -> list[Place]:
        """Return the secrets in a tool's or an argument's name.

        A secret that is an ordinary word counts only where it is labelled, or the password "search"
        would rename that tool.
        """
        labelled = self._labelled_places(name) if ":" in name or "=" in name else []
        return [
            (start, end)
            for start, end in self.places(name)
            if (start, end) in labelled or not name[start:end].isalpha()
        ]

    def _known_in_decoded(self, decoded: str) -> Iterator[str]:
        """Yield the secrets that recur in a decoded text, or under one more layer."""
        for text in (decoded, *(inner for _, _, inner in encoded_stretches(decoded))):
            yield from (text[start:end] for start, end in self._known.places(text))

    def _labelled_places(self, text: str) -> list[Place]:
        """Return the secrets that a text shows by itself, by their form or their label."""
        if (places := self._labelled.get(text)) is None:
            places = self._labelled[text] = merged(self._search(text), text)
        return places

    def _search(self, text: str) -> list[Place]:
        if not self._given and len(text) <= _LONGEST_REMEMBERED and _is_plain(text):
            return []
        places = list(self._in_clear(text))
        in_clear = {text[start:end] for start, end in places}
        if stretches := list(encoded_stretches(without_line_escapes(text))):
            self._encoded[text] = stretches
        for start, end, decoded in stretches:
            # Mask the whole stretch only for a secret that cannot be seen without decoding it.
            plain = canonical(decoded)
            inside = self._labelled_places(plain) if len(plain) < end - start else ()
            if not in_clear.issuperset(plain[a:b] for a, b in inside):
                places.append((start, end))
        return places

    def _in_clear(self, text: str) -> Iterator[Place]:
        """Yield the secrets that can be seen without decoding anything."""
        for patterns in self._given:
            try:
                yield from ((a, b) for _, a, b in find_secrets(patterns, text, layers=0))
            except PatternTimeoutError:
                if self._is_strict:
                    raise
                yield 0, len(text)
        if len(text) >= _SHORTEST_TEXT:
            for label, start, end in find_secrets(known_formats(), text, layers=0):
                is_a_number = label in (CARD, SSN)
                if not (is_a_number and digits_of(text[start:end]) in self._ordinary_numbers):
                    yield start, end
            yield from names.named_secrets(text)

    @cached_property
    def _ordinary_numbers(self) -> set[str]:
        return {number for trace in self._traces for number in ordinary_numbers(trace)}

    def _learn(self, secret: str) -> str:
        self._found[secret] = None
        return secret


class _Replacer:
    """One pass over a trace or other data, which replaces the secrets that ``places`` finds.

    What has no secret is returned itself. Prompts repeat earlier ones, so each value is done once.
    """

    def __init__(
        self,
        places: Callable[[str], list[Place]],
        mark: Callable[[str], str],
        places_in_names: Callable[[str], list[Place]] | None = None,
    ) -> None:
        self._places = places
        self._places_in_names = places_in_names or places
        self._mark = mark
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._done: dict[int, tuple[Any, Any]] = {}

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            if (text := self._texts.get(value)) is None:
                text = self._texts[value] = self._text(value)
            return value if text == value else text
        if type(value) is int:  # a card's number, a PIN, or one that a user's pattern matches
            text = self.value(str(value))
            return value if text == str(value) else text
        if value is None or isinstance(value, int | float | datetime):
            return value
        if id(value) not in self._done:
            # Holding the value keeps its id unique. It is noted first, in case it holds itself.
            self._done[id(value)] = value, value
            self._done[id(value)] = value, self._container(value)
        return self._done[id(value)][1]

    def _container(self, value: Any) -> Any:
        if isinstance(value, Struct):
            return self._record(value)
        if isinstance(value, dict):
            return self._mapping(value)
        if isinstance(value, SharedList):
            blocks = _as_type_of(value.blocks, list(map(self.value, value.blocks)))
            return value if blocks is value.blocks else SharedList(blocks)
        if not isinstance(value, list | tuple):  # a trace written by hand may hold any object
            data = loads(dumps(value))
            return value if (masked := self.value(data)) is data else masked
        if len(value) == 2 and _is_header(value[0]):
            return _as_type_of(value, [value[0], self._value_of_key(*value)])
        return _as_type_of(value, list(map(self.value, value)))

    def _record(self, record: Struct) -> Struct:
        changed = record
        for field, value in asdict(record).items():
            if not value or field in _UNMASKED_FIELDS:
                continue
            if field == "id" and not isinstance(record, _RECORDS_WITH_URL_IDS):
                continue
            if isinstance(value, int) and field not in ("input", "output"):
                continue
            new = self._name(value) if field in _NAME_FIELDS else self.value(value)
            if new is not value:
                changed = copy(record) if changed is record else changed
                setattr(changed, field, new)
        return changed

    def _mapping(self, entries: dict[Any, Any], *, is_secret: bool = False) -> dict[Any, Any]:
        """In ``{"name": "Authorization", "value": ...}``, the name stands for the value's key."""
        label = entries.get("name", entries.get("key")) if "value" in entries else None
        new = {}
        is_changed = False
        for key, item in entries.items():
            name = label if key == "value" and _is_label(label) else key
            new_key = self._name(key)
            new_item = new[new_key] = self._value_of_key(name, item, is_secret)
            is_changed = is_changed or new_key is not key or new_item is not item
        return new if is_changed else entries

    def _value_of_key(self, key: Any, value: Any, in_a_secret: bool = False) -> Any:
        may_be_secret = in_a_secret or _is_label(key)
        if not (may_be_secret and names.is_secret(key, value, in_a_secret=in_a_secret)):
            return self.value(value)
        if isinstance(value, list | tuple | SharedList):
            return _as_type_of(
                value, [self._value_of_key(key, item, in_a_secret) for item in value]
            )
        if isinstance(value, dict):
            return self._mapping(value, is_secret=True)
        text = str(value)
        marked = with_marks(text, [(names.after_scheme(text), len(text))], self._mark)
        return value if marked == text else marked

    def _name(self, name: Any) -> Any:
        if isinstance(name, list):
            return _as_type_of(name, list(map(self._name, name)))
        if not isinstance(name, str):
            return name
        if (marked := self._names.get(name)) is None:
            marked = self._names[name] = with_marks(name, self._places_in_names(name), self._mark)
        return name if marked == name else marked

    def _text(self, text: str) -> str:
        marked = with_marks(text, self._places(text), self._mark)
        # JSON in a string is masked as the structure that it is, and must stay JSON.
        if text.lstrip()[:1] in ("{", "[", '"') and self._may_have_a_secret(text):
            with suppress(RecursionError):
                parsed = parse_json(text)
                masked = parsed if parsed is text else self.value(parsed)
                if masked is not parsed and parse_json(marked) != masked:
                    marked = dumps(masked).decode()
                    marked = with_marks(marked, self._places(marked), self._mark)
        # The text keeps its own spelling, unless odd characters hide a secret in it.
        plain = canonical(marked)
        if plain != marked and (places := self._places(plain)):
            return with_marks(plain, places, self._mark)
        return marked

    def _may_have_a_secret(self, text: str) -> bool:
        return (
            bool(self._places(text))
            or '\\"' in text
            or "\\u" in text
            or names.mentions_a_name(text)
        )


@lru_cache(maxsize=4096)
def _is_plain(text: str) -> bool:
    """Say that a short text has nothing to look into. Keys and names recur in every trace."""
    return not (
        any(find_secrets(known_formats(), text, layers=0))
        or names.mentions_a_name(text)
        or any(encoded_stretches(without_line_escapes(text)))
    )


def merged(places: Iterable[Place], text: str) -> list[Place]:
    """Put places in order, join those that overlap, and leave out the marks that a text has."""
    marks = [mark.span() for mark in MARK.finditer(text)] if MARK_START in text else []
    joined: list[Place] = []
    for start, end in sorted(places):
        if any(start < mark_end and mark_start < end for mark_start, mark_end in marks):
            continue
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def with_marks(text: str, places: list[Place], mark: Callable[[str], str]) -> str:
    """Return a text with ``mark(secret)`` at each of the places."""
    if not places:
        return text
    parts = []
    done = 0
    for start, end in places:
        parts += [text[done:start], mark(text[start:end])]
        done = end
    return "".join(parts) + text[done:]


def _as_type_of(old: Sequence[Any], new: list[Any]) -> Sequence[Any]:
    """Return ``old`` itself if no item changed, and otherwise ``new`` as a list or a tuple."""
    if all(map(is_, old, new)):
        return old
    return tuple(new) if isinstance(old, tuple) else new


def _is_label(key: Any) -> bool:
    return isinstance(key, str) and names.may_name_a_secret(key)


def _is_header(key: Any) -> bool:
    """Say whether the first of a pair names a secret header.

    Not any label will do: in ``["password", "username"]``, the second item is no secret.
    """
    return isinstance(key, str) and key.lower() in _HEADERS


def _escaped(secret: str) -> str:
    """Return a secret as it is written inside a JSON string."""
    return as_text([secret])[2:-2]
