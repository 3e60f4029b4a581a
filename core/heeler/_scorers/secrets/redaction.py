"""Taking the secrets out of a whole trace, so that it can be shared or committed.

Each secret becomes a numbered mark. Within a trace, equal secrets get equal marks and different
ones different marks, so calls that were alike, or were not, stay so.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from heeler._errors import HeelerError
from heeler._json import as_text, parse_json
from heeler._language.text import canonical
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.secrets.encodings import from_base64
from heeler._scorers.secrets.formats import REDACTED, find_secrets, known_formats
from heeler._scorers.secrets.names import is_secret, named_secrets, spellings

# These hold one of a few fixed words, and a trace is not valid with another.
_FIXED = ("kind", "status", "role")
_HEADERS = ("authorization", "cookie", "set-cookie", "x-api-key", "api-key")  # often kept as pairs
_SHORTEST_ECHO = 6


class Redactor:
    """Masks the known formats of secrets, values under keys that name one, and ``patterns``."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = dict(known_formats())
        for pattern in patterns:
            try:
                parameters.regex(pattern)
            except ValueError as error:
                raise HeelerError(f"--redact-pattern: {error}") from None
            self._patterns[f"pattern {len(self._patterns)}"] = re.compile(pattern)

    def redact(self, trace: AgentTrace) -> AgentTrace:
        """Return a masked copy. A secret that is known by its key is masked wherever else it is."""
        survey = _Pass(self._patterns)
        survey.value(trace)
        masked: AgentTrace = _Pass(self._patterns, survey.numbers).value(trace)
        return masked


class _Pass:
    """One walk over a trace. ``known`` has the secrets that an earlier walk found."""

    def __init__(self, patterns: dict[str, re.Pattern[str]], known: Iterable[str] = ()) -> None:
        self.numbers: dict[str, int] = {}
        spelled = dict.fromkeys(s for secret in known for s in spellings(secret))
        echoes = sorted((s for s in spelled if len(s) >= _SHORTEST_ECHO), key=len, reverse=True)
        self._patterns = dict(patterns)
        if echoes:
            self._patterns["an echo"] = re.compile("|".join(map(re.escape, echoes)))
        self._done: dict[str, str] = {}  # every prompt repeats the ones before it

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            if value not in self._done:
                self._done[value] = self._text(value)
            return self._done[value]
        if isinstance(value, Struct):
            return msgspec.structs.replace(value, **dict(self._fields(value)))
        if isinstance(value, dict):
            return self._mapping(value)
        if isinstance(value, list | tuple):
            if len(value) == 2 and isinstance(value[0], str) and value[0].lower() in _HEADERS:
                return [value[0], self._under(*value)]
            return [self.value(item) for item in value]
        if isinstance(value, int) and not isinstance(value, bool) and value >= 10**8:
            masked = self._text(str(value))  # a card or a phone number
            return value if masked == str(value) else masked
        return value

    def _fields(self, record: Struct) -> Iterable[tuple[str, Any]]:
        for name, value in msgspec.structs.asdict(record).items():
            if name == "gaps":
                yield name, {gap: self.value(why) for gap, why in value.items()}
            elif name in ("input", "output") or not (name in _FIXED or isinstance(value, int)):
                yield name, self.value(value)

    def _mapping(self, entries: dict[Any, Any], *, secret: bool = False) -> dict[Any, Any]:
        """In ``{"name": "Authorization", "value": ...}``, the name stands for the value's key."""
        name = entries.get("name", entries.get("key"))
        named = isinstance(name, str) and is_secret(name, entries.get("value"))
        return {
            self.value(key): self._under(name if named and key == "value" else key, item, secret)
            for key, item in entries.items()
        }

    def _under(self, key: Any, value: Any, within_one: bool = False) -> Any:
        if not (is_secret(key, value, within_one=within_one) and value) or isinstance(value, bool):
            return self.value(value)
        if isinstance(value, list):
            return [self._under(key, item, within_one) for item in value]
        if isinstance(value, dict):
            return self._mapping(value, secret=True)
        return self._mark(str(value))

    def _text(self, text: str) -> str:
        # JSON in a string is masked as the structure that it is, so that it stays JSON.
        if (parsed := parse_json(text)) is not text:
            masked = self.value(parsed)
            if masked != parsed:
                text = as_text([masked])[1:-1]
        elif (hidden := from_base64(text)) and self._text(hidden) != hidden:
            return self._mark(text)  # a trace keeps bytes as base64, such as a request's body
        return self._plain(text)

    def _plain(self, text: str) -> str:
        """Keep the text's own spelling, unless odd characters hide a secret in it."""
        masked = self._replace(text)
        if (plain := canonical(masked)) != masked and (again := self._replace(plain)) != plain:
            return again
        return masked

    def _replace(self, text: str) -> str:
        found = ((start, stop) for _, start, stop in find_secrets(self._patterns, text))
        parts, end = [], 0
        for start, stop in _merged([*found, *named_secrets(text)]):
            parts += [text[end:start], self._mark(text[start:stop])]
            end = stop
        return "".join(parts) + text[end:]

    def _mark(self, secret: str) -> str:
        if REDACTED in secret:
            return secret
        return f"{REDACTED}{self.numbers.setdefault(secret, len(self.numbers) + 1)}]"


def _merged(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(stretches):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged
