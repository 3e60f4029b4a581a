"""Chaining logged requests into runs, in whatever order they were logged.

A request goes on from the reply whose tool calls it answers, or which paused. Any other starts a
run, in the session of the run that it follows. Each run is given up as soon as it is whole, so a
long log needs little memory.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from heeler.plugin import File, Message, Record, Run, Span, ToolRequest, as_text, ending_of
from heeler_logs._files import Entry, entries_in
from heeler_logs._records import call_key, fingerprint
from heeler_logs._runs import RunBuilder, check, transcript_runs
from heeler_payloads import Reading, read_message, read_reply, role_of, turns_in
from heeler_payloads.values import label

# Some servers draw a response's id from a thousand numbers, so a short one cannot name a run.
_UNIQUE_ID_LENGTH = 20
_NO_START = "the log starts in the middle of a thread or a tool loop; log every request"


def read_runs(files: Sequence[File], provider: str | None = None) -> Iterator[Run]:
    """Yield the runs in some logs. ``provider`` is for the model calls that name none."""
    for run in _runs_in(files):
        for span in run.spans:
            if span.kind == "llm":
                span.provider = span.provider or provider
        yield run


def _runs_in(files: Sequence[File]) -> Iterator[Run]:
    chains = _Chains()
    for entry in entries_in(files):
        yield from _guarded(chains, entry)
    for chain in chains.unfinished():
        with chain.last.entry.record.guard():  # so that it is this file whose damage counts
            yield chains.run_of(chain)


def _guarded(chains: "_Chains", entry: Entry) -> list[Run]:
    """Add an entry, so that a fault costs only its record."""
    if entry.is_whole:
        return entry.record.runs(lambda _: chains.add(entry))
    with entry.record.guard():
        return chains.add(entry)
    return []


class _Exchange:
    """One request with its replies, and the keys by which it meets those before and after it."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.next: _Exchange | None = None
        logged, parameters = entry.logged, entry.logged.parameters
        self.turns = list(turns_in(logged.messages))
        self._scope = logged.session_id
        self._reading = Reading()
        self._read_prompt()
        prompt_end = len(self._reading.messages)
        self.call = Span(id="", kind="llm", name="")
        for reply in logged.replies:
            read_reply(self.call, reply, self._reading)
        check(self._reading)
        self.has_failed = self.call.status == "error" or bool(logged.error and not logged.replies)

        previous = label(parameters, "previous_response_id")
        previous = previous or label(parameters.get("thread"), "previous_message_id")
        self.points_back = bool(previous or parameters.get("conversation"))
        """The provider keeps the history, so the request holds only what is new."""
        self.follows: Hashable = previous or self._digest(self._history_end)
        """What the request goes on from, even if it opens a new turn."""
        self.names: list[Hashable] = [self.call.response_id, self._digest()]
        """What a later request may call this one's reply."""
        self.needs = self._needs(previous, prompt_end)
        """The keys of the reply whose run this request is part of, the best first."""
        self.offers = self.needs if self.has_failed else self._offers(prompt_end)
        """The keys of this one's reply, if its run is not over. A failed request may be retried."""
        del self._reading

    def forget_history(self) -> None:
        """Keep only what is new in the prompt, so that a chain's size is linear in its length."""
        opening = [] if not self.turns or self.turns[0].by_model else self.turns[0].entries
        self.entry.logged.messages = [e for e in opening if role_of(e) == "system"]
        self.turns = [turn for turn in self.turns[-1:] if not turn.by_model]

    def forget_record(self) -> None:
        """The record has the whole prompt too. Only a chain's last is needed, to report a fault."""
        record = self.entry.record
        self.entry = self.entry._replace(record=Record(None, record.file, record.place))

    def _read_prompt(self) -> None:
        """Note where the history ends, and the turn in which the user last spoke and no tool."""
        messages = self._reading.messages
        self._history_end = self._last_reply_start = self.opening = self._asked_at = 0
        self.opens_turn = self.has_results = False
        for number, turn in enumerate(self.turns):
            start = len(messages)
            for entry in turn.entries:
                read_message(entry, self._reading)
            roles = {message.role for message in messages[start:]}
            self.has_results = not turn.by_model and "tool" in roles
            self.opens_turn = "user" in roles and not self.has_results
            if turn.by_model:
                self._last_reply_start, self._history_end = start, len(messages)
            elif self.opens_turn:
                self.opening = number
                places = range(start, len(messages))
                self._asked_at = max(at for at in places if messages[at].role == "user")

    def _needs(self, previous: str | None, prompt_end: int) -> list[Hashable]:
        messages = self._reading.messages
        if self.points_back and not self.opens_turn:
            results = [m.tool_call_id for m in messages[:prompt_end] if m.role == "tool"]
            return [previous or (self._scope, "result", next(iter(results), None))]
        last_reply = messages[self._last_reply_start : self._history_end]
        if self.points_back or not last_reply or (self.opens_turn and not _unanswered(last_reply)):
            return []
        return self._history_keys(self._last_reply_start, self._history_end)

    def _offers(self, prompt_end: int) -> list[Hashable]:
        waiting = _unanswered(self._reading.messages[prompt_end:])
        if not waiting and ending_of(self.call) != "paused":
            return []
        keys: list[Hashable] = [self.call.response_id] if self.call.response_id else []
        if self.turns:
            keys += self._history_keys(prompt_end, len(self._reading.messages))
        if self._scope:
            keys += [(self._scope, "result", id_) for id_ in {None, *(c.id for c in waiting)}]
        return keys

    def _history_keys(self, reply_start: int, end: int) -> list[Hashable]:
        """The second key survives a history that was trimmed, or whose old results were cleared.

        It is made of the question and the last call. Calls may have no ids, so repeats are counted.
        """
        messages = self._reading.messages[:end]
        keys: list[Hashable] = [(self._scope, self._digest(end))]
        if any(message.tool_calls for message in messages[reply_start:]):
            turn = messages[self._asked_at :]
            calls = [call_key(call) for message in turn for call in message.tool_calls]
            asked = [message.content for message in turn[:1] if message.role == "user"]
            keys.append((self._scope, _hash([asked, calls[-1], calls.count(calls[-1])])))
        return keys

    def _digest(self, end: int | None = None) -> str:
        return _hash(fingerprint(self._reading.messages[:end]))


@dataclass(eq=False)
class _Chain:
    first: _Exchange
    last: _Exchange

    def __iter__(self) -> Iterator[_Exchange]:
        exchange: _Exchange | None = self.first
        while exchange:
            yield exchange
            exchange = exchange.next

    def extend(self, more: "_Chain") -> None:
        more.first.forget_history()
        self.last.forget_record()
        if self.last.has_failed:  # a retry sends the same messages again
            more.first.turns = []
        self.last.next, self.last = more.first, more.last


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

    def find(self, keys: list[Hashable], besides: _Chain | None = None) -> _Chain | None:
        filed = (chain for key in keys for chain in self._chains.get(key, ()))
        return next((chain for chain in filed if chain is not besides), None)

    def remove(self, chain: _Chain) -> None:
        for key in self.keys.pop(chain, ()):
            del self._chains[key][chain]
            if not self._chains[key]:
                del self._chains[key]


class _Chains:
    """The chains that wait for another request, and those whose start has not been seen."""

    def __init__(self) -> None:
        self._waiting = _Index()
        self._headless = _Index()
        self._sessions: dict[Hashable, list[str]] = {}
        """The sessions of the runs that have ended, by the names of their last replies."""
        self._seen: set[str] = set()

    def add(self, entry: Entry) -> list[Run]:
        """Take an entry, and return the runs that are now whole."""
        logged = entry.logged
        if not (logged.replies or logged.error):
            return list(transcript_runs(logged, entry.id))
        exchange = _Exchange(entry)
        if self._is_repeat(exchange):
            return []
        chain = _Chain(exchange, exchange)
        if earlier := self._waiting.find(exchange.needs):
            self._waiting.remove(earlier)
            earlier.extend(chain)
            chain = earlier
        elif not logged.is_request and (exchange.has_failed or not exchange.offers):
            if any(turn.by_model for turn in exchange.turns) or logged.replies:
                return list(transcript_runs(logged, entry.id))
        elif logged.is_request and not self._follows_ended_run(exchange):
            self._headless.add(chain, exchange.needs)
        if later := self._headless.find(exchange.offers, besides=chain):
            self._headless.remove(later)
            self._waiting.remove(later)
            chain.extend(later)
        self._waiting.add(chain, chain.last.offers)
        is_open = chain in self._waiting.keys or chain in self._headless.keys
        return [] if is_open else [self.run_of(chain)]

    def unfinished(self) -> list[_Chain]:
        """Return the chains that lack their start or their end."""
        return list(self._waiting.keys | self._headless.keys)

    def run_of(self, chain: _Chain) -> Run:
        first, logged = chain.first, chain.first.entry.logged
        builder = RunBuilder(logged, first.entry.id)
        # A request repeats its run so far, so steps whose own requests are missing still show.
        start = first.opening if logged.is_request else 0
        history = [entry for turn in first.turns[:start] for entry in turn.entries]
        builder.follow(history, first.turns[start:])
        for exchange in chain:
            if exchange is not first:
                builder.instruct(exchange.entry.logged, exchange.entry.logged.messages)
                builder.follow([], exchange.turns)
            builder.add_replies(exchange.entry.logged, is_one_call=True)
        ending = chain.last
        run = builder.close(None if ending.has_failed else ending.entry.logged.error)
        if first.points_back and first.needs and not self._follows_ended_run(first):
            run.gaps["steps"] = _NO_START
        may_be_followed = first.turns or str(first.call.response_id).startswith("resp_")
        if (
            run.session_id is None
            and may_be_followed
            and logged.is_request
            and not logged.is_batched
        ):
            run.session_id = self._session_after(first.follows) or first.entry.id
        for name in filter(None, ending.names) if run.session_id else ():
            self._sessions.setdefault(name, []).append(run.session_id or "")
        return run

    def _is_repeat(self, exchange: _Exchange) -> bool:
        """A record is a repeat only if its response has an id, and everything else agrees too.

        Such a record also gives its run an id that does not depend on its place in a file.
        """
        entry, reply_id = exchange.entry, exchange.call.response_id
        if not (reply_id and entry.is_whole):
            return False
        identity = _hash([entry.logged.fields, entry.logged.messages, entry.logged.replies])
        exchange.entry = entry._replace(
            id=reply_id if len(reply_id) >= _UNIQUE_ID_LENGTH else identity[:16]
        )
        is_repeat = identity in self._seen
        self._seen.add(identity)
        return is_repeat

    def _follows_ended_run(self, exchange: _Exchange) -> bool:
        """A response logged without its request opens a turn if the one before it ended a run."""
        return not exchange.has_results and exchange.follows in self._sessions

    def _session_after(self, name: Hashable) -> str | None:
        """Conversations that have been alike so far are told apart by their order."""
        sessions = self._sessions.get(name)
        if not sessions:
            return None
        return sessions.pop(0) if len(sessions) > 1 else sessions[0]


def _unanswered(reply: list[Message]) -> list[ToolRequest]:
    """A hosted tool's result is in the reply itself, and goes by name if the call has no id."""
    answered = {m.tool_call_id or m.name for m in reply if m.role == "tool"}
    calls = (call for message in reply for call in message.tool_calls)
    return [call for call in calls if (call.id or call.name) not in answered]


def _hash(value: Any) -> str:
    return blake2b(as_text(value).encode(), digest_size=16).hexdigest()
