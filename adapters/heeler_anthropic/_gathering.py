"""Bringing together the parts of each run, from all the files."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from heeler.plugin import Run, Source
from heeler_anthropic._blocks import text_at
from heeler_anthropic._exchanges import chained_runs, opening, thread_parent
from heeler_anthropic._lines import Line
from heeler_anthropic._parts import BATCH, EXCHANGE, Part, paired, parts_of
from heeler_anthropic._records import Logged
from heeler_anthropic._transcripts import line_runs, transcript_runs


def split(source: Source) -> Iterator[Part]:
    threads = _Threads()
    for file in source.files:
        for key, part in parts_of(file):
            if key == EXCHANGE and isinstance(part, Logged):
                yield from threads.place(part)
            else:
                yield key, part
    yield from threads.orphans()


def join(key: str, parts: list[Any]) -> Iterator[Run]:
    yield from (part for part in parts if isinstance(part, Run))
    if lines := [part for part in parts if isinstance(part, Line)]:
        yield from line_runs(lines)
    exchanges = [part for part in parts if isinstance(part, Logged)]
    if key.startswith(BATCH):
        requests = [logged for logged in exchanges if logged.messages]
        # Batches may share a custom id, and then nothing says which request a result answers.
        request = (
            requests[0]
            if all(r.messages == requests[0].messages for r in requests) and requests
            else None
        )
        exchanges = [paired(request, logged) for logged in exchanges if not logged.messages]
        for unanswered in () if exchanges else requests:
            yield from transcript_runs(unanswered)
    yield from chained_runs(exchanges)


class _Threads:
    """Gives each exchange its key. On a thread, that is the key of the reply before it."""

    def __init__(self) -> None:
        self._keys: dict[str | None, str] = {}
        self._waiting: dict[str, list[Logged]] = {}

    def place(self, logged: Logged) -> Iterator[Part]:
        if (parent := thread_parent(logged)) is None:
            yield from self._release(sha256(opening(logged).encode()).hexdigest(), [logged])
        elif parent in self._keys:
            yield from self._release(self._keys[parent], [logged])
        else:
            self._waiting.setdefault(parent, []).append(logged)

    def orphans(self) -> Iterator[Part]:
        """These go under one key, since some may follow others."""
        return (("threads", logged) for waiting in self._waiting.values() for logged in waiting)

    def _release(self, key: str, ready: list[Logged]) -> Iterator[Part]:
        while ready:
            yield key, (logged := ready.pop())
            if logged.request.get("thread") and logged.responses:
                reply_id = text_at(logged.responses[-1], "id") or ""
                self._keys[reply_id] = key
                ready += self._waiting.pop(reply_id, ())
