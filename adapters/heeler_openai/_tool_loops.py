"""Logged exchanges, in any order, chained into runs.

A request goes on from the reply whose tool calls it answers. Any other starts a run, which is in
the session of the run that it follows.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from heeler.plugin import Record, Run
from heeler_openai._exchanges import Exchange
from heeler_openai._spans import MID_LOOP, add_calls


@dataclass(eq=False)
class _Chain:
    first: Exchange
    last: Exchange

    def __iter__(self) -> Iterator[Exchange]:
        exchange: Exchange | None = self.first
        while exchange:
            yield exchange
            exchange = exchange.next


class _Index:
    """Chains that are each filed under several keys. Of equals, the oldest is found."""

    def __init__(self) -> None:
        self.keys: dict[_Chain, list[Hashable]] = {}
        self._chains: dict[Hashable, OrderedDict[_Chain, None]] = {}

    def add(self, chain: _Chain, keys: list[Hashable]) -> None:
        if keys:
            self.keys[chain] = keys
        for key in keys:
            self._chains.setdefault(key, OrderedDict())[chain] = None

    def find(self, keys: list[Hashable], besides: _Chain | None) -> tuple[_Chain, Hashable] | None:
        filed = ((chain, key) for key in keys for chain in self._chains.get(key, ()))
        return next((found for found in filed if found[0] is not besides), None)

    def remove(self, chain: _Chain) -> None:
        for key in self.keys.pop(chain, ()):
            del self._chains[key][chain]
            if not self._chains[key]:
                del self._chains[key]


class ToolLoops:
    """The chains that wait for tool results, and those whose start has not been seen."""

    def __init__(self) -> None:
        self._waiting, self._headless = _Index(), _Index()
        self._sessions: dict[Hashable, list[str]] = {}

    def awaits(self, exchange: Exchange) -> bool:
        return self._waiting.find(exchange.needs, None) is not None

    def add(self, exchange: Exchange) -> list[Run]:
        """Take an exchange, and return its run if that is now whole."""
        if found := self._waiting.find(exchange.needs, None):
            chain, key = found
            self._waiting.remove(chain)
            exchange.go_on_from(chain.last, key)
            chain.last = exchange
        else:
            chain = _Chain(exchange, exchange)
            if exchange.answers_calls or exchange.follows in exchange.needs:
                self._headless.add(chain, [] if self._opens_turn(exchange) else exchange.needs)
        if found := self._headless.find(exchange.offers, chain):
            rest, key = found
            self._headless.remove(rest)
            self._waiting.remove(rest)
            rest.first.go_on_from(exchange, key)
            chain.last = rest.last
        self._waiting.add(chain, chain.last.offers)
        is_open = chain in self._waiting.keys or chain in self._headless.keys
        return [] if is_open else [self._run(chain)]

    def unfinished(self) -> Iterator[tuple[Record, Run]]:
        """Yield the runs that lack their start or their end, each after its last record."""
        for chain in self._waiting.keys | self._headless.keys:
            yield chain.last.record, self._run(chain)

    def _opens_turn(self, exchange: Exchange) -> bool:
        return not exchange.answers_calls and exchange.follows in self._sessions

    def _run(self, chain: _Chain) -> Run:
        first, run = chain.first, chain.first.run
        add_calls(run, [call for exchange in chain for call in exchange.calls])
        if first.answers_calls or (chain in self._headless.keys and not self._opens_turn(first)):
            run.gaps["steps"] = MID_LOOP
        for exchange in chain:
            if exchange.unread:
                run.gaps["steps"] = exchange.unread
        root, ending = run.spans[0], chain.last.run.spans[0]
        if ending.status == "error":
            root.status, root.error = ending.status, ending.error
        if run.session_id is None and first.may_be_followed and "custom_id" not in run.metadata:
            run.session_id = self._session_after(first.follows) or first.fallback_id
        for name in chain.last.names if run.session_id else ():
            self._sessions.setdefault(name, []).append(run.session_id or "")
        return run

    def _session_after(self, name: Hashable) -> str | None:
        """Conversations that have been alike so far are told apart by their order."""
        sessions = self._sessions.get(name)
        if not sessions:
            return None
        return sessions.pop(0) if len(sessions) > 1 else sessions[0]
