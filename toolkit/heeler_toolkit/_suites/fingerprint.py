"""Short names for what a check or a suite says, the same on every machine.

Baselines store these names, so a change in how they are made would lose every stored check.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from heeler._scorers.base import Scorer
from heeler_toolkit._suites.case import TestCase, comparable_message, messages_of

_PATH_FIELDS = ("traces", "mapping", "cassette")
_FIELDS_HASHED_IF_SET = ("mocks", "user")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def identities_of(checks: Iterable[tuple[Scorer, int | None]]) -> Iterator[str]:
    """Yield an id for each of a case's checks, which are given with their turns.

    The id is the kind and a checksum of the parameters and the turn. Checks that would share an id,
    such as those whose ``repr`` hides their parameters, are numbered in order.
    """
    seen: Counter[str] = Counter()
    for scorer, turn in checks:
        name = f"{scorer.kind}:{_checksum((scorer, turn))}"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"


def input_hash(case: TestCase) -> str:
    """Return a checksum of all that an agent is given: messages, keywords, mocks and a user."""
    turns: list[object] = []
    for given in messages_of(case):
        comparable = {**given, "user_message": comparable_message(given["user_message"])}
        turns.append(sorted(map(repr, comparable.items())))
    return _checksum([*turns, *filter(None, (case.mocks, case.user))])


def suite_hash(cases: Iterable[TestCase]) -> str:
    """Return a hash of a suite. Paths are left out, since they depend on where it was run from."""
    import hashlib

    fields = [
        {
            name: value
            for name, value in vars(case).items()
            if name not in _PATH_FIELDS and (value or name not in _FIELDS_HASHED_IF_SET)
        }
        for case in cases
    ]
    return hashlib.sha256(_stable_repr(fields)).hexdigest()[:12]


def _checksum(value: object) -> str:
    return f"{zlib.crc32(_stable_repr(value)):08x}"


def _stable_repr(value: object) -> bytes:
    """Return a repr without what changes with the process: addresses, and the order of sets."""
    text = repr(value)
    for members in _sets_in(value, depth=8):
        printed = [repr(member) for member in members]
        text = text.replace(f"{{{', '.join(printed)}}}", f"{{{', '.join(sorted(printed))}}}")
    return _ADDRESS.sub("", text).encode(errors="replace")


def _sets_in(value: object, depth: int) -> Iterator[set[object] | frozenset[object]]:
    if isinstance(value, Scorer):
        value = vars(value)
    if isinstance(value, set | frozenset):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sets_in(item, depth - 1)
