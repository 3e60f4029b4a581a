"""Finding secrets again where they recur, in any case, with nothing to label them."""

import re
from collections.abc import Iterable, Iterator

from heeler._language.text import lowered

SHORTEST_ECHO = 6
_SHORTEST_ANYWHERE = 12
_FEW = 30
_RUN = re.compile(r"[^\W_]+")
# The end of an escape would seem to be part of the word that follows it.
_ESCAPE = re.compile(r"\\[nrt]|%[\dA-Fa-f]{2}")


class Echoes:
    """A short secret recurs only as a whole word, or the password 123456 would be in many an id.

    A long run may have thousands of secrets. Each is filed under its longest run of letters and
    digits, so that a text is searched only for those whose run it has.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        distinct = dict.fromkeys(map(lowered, secrets))
        self._secrets = [secret for secret in distinct if len(secret) >= SHORTEST_ECHO]
        self._by_run: dict[str, list[str]] = {}
        for secret in self._secrets:
            run = max(_RUN.findall(secret), key=len, default="")
            self._by_run.setdefault(run, []).append(secret)

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def places(self, text: str) -> Iterator[tuple[int, int]]:
        text = lowered(text)
        for secret in self._candidates(text):
            start = text.find(secret)
            while start >= 0:
                end = start + len(secret)
                if len(secret) >= _SHORTEST_ANYWHERE or _stands_alone(text, start, end):
                    yield start, end
                start = text.find(secret, start + 1)

    def _candidates(self, text: str) -> list[str]:
        if len(self._secrets) <= _FEW:
            return self._secrets
        runs = {"", *_RUN.findall(text)}
        if _ESCAPE.search(text):
            runs.update(_RUN.findall(_ESCAPE.sub(" ", text)))
        return [secret for run in runs & self._by_run.keys() for secret in self._by_run[run]]


def _stands_alone(text: str, start: int, end: int) -> bool:
    before = _ESCAPE.sub(" ", text[max(start - 3, 0) : start])[-1:]
    return not any(c.isascii() and c.isalnum() for c in before + text[end : end + 1])
