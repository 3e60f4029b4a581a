"""Taking the secrets out of whole traces, so that they can be stored, shared or committed.

Each secret becomes a mark. Equal secrets get equal marks and different ones different marks, so
calls that were alike, or were not, stay so. A mark's kind says what ``NoSensitiveDataLeaked`` took
the secret for, so that check has the same verdict on the masked trace.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import blake2s
from typing import Any

from heeler._errors import HeelerError
from heeler._language.marks import MARK, NUMBER_KINDS, SHORT_CODE_KIND, as_letters
from heeler._language.text import canonical
from heeler._patterns import PatternTimeoutError, UserPattern
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace
from heeler._secrets.finder import SHORTEST_RECURRING, KnownSecrets, SecretFinder
from heeler._secrets.formats import FORMATS, KNOWN_BY_CONTEXT, Patterns, find_secrets, known_formats
from heeler._secrets.leaks import MORE_THAN, digits_of, fingerprint_of, leaks_in

_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.~+/-]{16,}=*", re.ASCII)
_TAG_KEY = os.urandom(16)


class Redactor:
    """Masks runs that were read. Marks are numbered, so a file always gives the same bytes."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        given = {}
        for number, pattern in enumerate(patterns, 1):
            name = f"--redact-pattern {number}"
            if not pattern:
                problem = "an empty regular expression matches everything"
                raise HeelerError(f"--redact-pattern: {problem}")
            try:
                given[name] = UserPattern(pattern, name=name)
            except (re.error, OverflowError) as error:
                problem = f"not a valid regular expression: {error}"
                raise HeelerError(f"--redact-pattern: {problem}") from None
        self._given = [given]

    def redact(self, trace: AgentTrace) -> AgentTrace:
        if not (finder := SecretFinder([trace], self._given, is_strict=True)):
            return trace
        tags = (mark["tag"] for mark in MARK.finditer(to_line(trace).decode()))
        first = 1 + max((int(tag) for tag in tags if tag.isdecimal()), default=0)
        numbers: dict[str, int] = {}

        def numbered(secret: str) -> str:
            return str(first + numbers.setdefault(secret, len(numbers)))

        return _with_marks(trace, finder, _marker([trace], numbered))


def redacted(traces: Sequence[AgentTrace], given: Sequence[Patterns] = ()) -> list[AgentTrace]:
    """Mask runs that this process has recorded, each for what any of them shows to be secret.

    Runs are compared with one another later, as a session's turns or by the watchdog. So a tag is a
    hash of its secret. The hash's key never leaves the process, so no guess can be tested.
    """
    if not (finder := SecretFinder(traces, given)):
        return list(traces)
    mark = _marker(traces, _keyed_tag, given)
    return [_with_marks(trace, finder, mark) for trace in traces]


def redacted_data(data: Any, traces: Sequence[AgentTrace], given: Sequence[Patterns] = ()) -> Any:
    """Mask JSON data that was recorded beside some runs. The marks are numbered."""
    finder = SecretFinder([*traces, AgentTrace(None, None, metadata={"data": data})], given)
    if not finder:
        return data
    numbers: dict[str, int] = {}
    mark = _marker(traces, lambda secret: str(numbers.setdefault(secret, len(numbers) + 1)), given)
    return finder.replaced(data, mark)


def redacted_for(reader_knows: str, trace: AgentTrace) -> AgentTrace:
    """Mask a run, except for the secrets that are in the text ``reader_knows``."""
    if not (finder := SecretFinder([trace])):
        return trace
    mark = _marker([trace], _keyed_tag)

    def unless_known(secret: str) -> str:
        is_known = re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", reader_knows, re.IGNORECASE)
        return secret if is_known else mark(secret)

    return _with_marks(trace, finder, unless_known)


def _with_marks(trace: AgentTrace, finder: SecretFinder, mark: Callable[[str], str]) -> AgentTrace:
    """Mask a trace. Checks compare names exactly, so a masked tool's name is a gap in its steps."""
    masked: AgentTrace = finder.replaced(trace, mark)
    if [call.names for call in masked.tool_calls] != [call.names for call in trace.tool_calls]:
        masked.gaps = {"steps": "the name of a tool that was called is masked", **masked.gaps}
    return masked


def _keyed_tag(secret: str) -> str:
    digest = blake2s(secret.encode(errors="replace"), digest_size=6, key=_TAG_KEY).digest()
    return as_letters(digest)


def _marker(
    traces: Sequence[AgentTrace], tag: Callable[[str], str], given: Sequence[Patterns] = ()
) -> Callable[[str], str]:
    """Return the function that makes a secret's mark, from its kind, tag and fingerprints."""
    lists = [
        (fingerprint_of(patterns), _leaked(traces, patterns)) for patterns in given if patterns
    ]
    leaked = {leak.secret: leak.kind for trace in traces for leak in leaks_in(trace)}
    known_leaks = KnownSecrets(leaked)
    escaped = "\n".join(secret for secret in leaked if re.search(r"[%&\\]", secret))

    def kind_of(secret: str) -> str:
        if kind := _kind_by_form(secret) or leaked.get(secret):
            return kind
        for start, end in known_leaks.places(secret):
            if kind := leaked.get(secret[start:end]):
                return MORE_THAN + kind
        if secret in escaped:  # the check blames the whole of an address that it had to decode
            return "password"
        if len(secret) < SHORTEST_RECURRING:
            return SHORT_CODE_KIND
        return "token" if _RANDOM.fullmatch(secret) else "secret"

    def fingerprints_of(secret: str) -> list[str]:
        """Name the lists that the secret leaks by. A shared name needs all of its lists."""
        found = {(name, any(leak in secret for leak in leaks)) for name, leaks in lists}
        return sorted(name for name, is_leak in found if is_leak and (name, False) not in found)

    @cache
    def mark(written: str) -> str:
        secret = canonical(written)
        kind = kind_of(secret)
        own_tag = tag(digits_of(secret) if kind in NUMBER_KINDS else secret)
        return f"[redacted-{'-'.join([kind, own_tag, *fingerprints_of(secret)])}]"

    return mark


def _leaked(traces: Sequence[AgentTrace], patterns: Patterns) -> set[str]:
    with suppress(PatternTimeoutError):  # the live check is then an error, and finds no leak
        return {leak.secret for trace in traces for leak in leaks_in(trace, patterns)}
    return set()


def _kind_by_form(secret: str) -> str | None:
    for label, _, _ in find_secrets(known_formats(), secret):
        if (kind := FORMATS[label].kind) not in KNOWN_BY_CONTEXT:
            is_whole = known_formats()[label].fullmatch(secret)
            return kind if is_whole else MORE_THAN + kind
    return None
