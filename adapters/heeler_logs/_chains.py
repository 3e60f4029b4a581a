"""Chaining logged requests into runs, in whatever order they were logged.

A request continues the run of the reply whose tool calls it answers, or which paused. Any other
request starts a run, in the session of the run that it follows. Requests and replies are matched by
keys, such as a response's id or a hash of the conversation so far. Each run is yielded as soon as
it is whole, so a long log needs little memory.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from heeler.plugin import File, Message, Record, Run, Span, ToolRequest, as_text, ending_of
from heeler_logs._files import Entry, entries_in
from heeler_logs._records import call_key, fingerprint
from heeler_logs._runs import RunBuilder, raise_if_malformed, transcript_runs
from heeler_payloads import Reading, read_message, read_reply, role_of, segments_in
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
    chains = _ChainBuilder()
    for entry in entries_in(files):
        yield from _add_guarded(chains, entry)
    for chain in chains.unfinished():
        with chain.last.entry.record.guard():  # so that damage to this file gives the run a gap
            yield chains.run_of(chain)


def _add_guarded(chains: "_ChainBuilder", entry: Entry) -> list[Run]:
    """Add an entry and return the runs that it completes. An error loses only its record."""
    if entry.is_whole:
        return entry.record.runs(lambda _: chains.add(entry))
    with entry.record.guard():
        return chains.add(entry)
    return []


class _Exchange:
    """One request with its replies, and the keys that link it to the exchanges around it."""

    def __init__(self, entry: Entry) -> None:
        logged = entry.logged
        parameters = logged.parameters
        self.entry = entry
        self.next: _Exchange | None = None
        self.segments = list(segments_in(logged.messages))
        """The prompt, cut into the model's replies and what the client sent between them."""
        self.turn_start = 0
        """The index of the last segment that has the user's words and no tool result."""
        self.opens_turn = False
        self.has_results = False
        self._session_id = logged.session_id
        self._reading = Reading()
        # These three are indexes into the messages of the reading.
        self._question_index = 0
        self._last_reply_start = 0
        self._history_end = 0
        self._read_prompt()
        prompt_end = len(self._reading.messages)

        self.call = Span(id="", kind="llm", name="")
        for reply in logged.replies:
            read_reply(self.call, reply, self._reading)
        raise_if_malformed(self._reading)
        self.has_failed = self.call.status == "error" or bool(logged.error and not logged.replies)

        previous_id = label(parameters, "previous_response_id")
        previous_id = previous_id or label(parameters.get("thread"), "previous_message_id")
        self.has_stored_history = bool(previous_id or parameters.get("conversation"))
        """The provider keeps the history, so the request holds only what is new."""
        self.previous_reply_id: Hashable = previous_id or self._digest(self._history_end)
        """One of the ``reply_ids`` of the exchange before, which may be in an earlier turn."""
        self.reply_ids: list[Hashable] = [self.call.response_id, self._digest()]
        """How a later request may refer to this reply: by its id, or by the history's hash."""
        self.continues_keys = self._continues_keys(previous_id, prompt_end)
        """The ``reply_keys`` of the exchange whose run this one continues, the best first."""
        self.reply_keys = self.continues_keys if self.has_failed else self._reply_keys(prompt_end)
        """The keys by which a later request continues this run. Empty if the run is over.

        A failed request keeps its own ``continues_keys``, so that its retry joins the run.
        """
        del self._reading

    def identify(self) -> str | None:
        """Return a hash that a second copy of the record would share, if its response has an id.

        Such a record's entry is also given an id that does not depend on its place in a file.
        """
        reply_id = self.call.response_id
        if not (reply_id and self.entry.is_whole):
            return None
        logged = self.entry.logged
        identity = _hash([logged.fields, logged.messages, logged.replies])
        run_id = reply_id if len(reply_id) >= _UNIQUE_ID_LENGTH else identity[:16]
        self.entry = self.entry._replace(id=run_id)
        return identity

    def forget_history(self) -> None:
        """Keep only what is new in the prompt, so that a chain's size is linear in its length."""
        opening = [entry for s in self.segments[:1] if not s.by_model for entry in s.entries]
        self.entry.logged.messages = [entry for entry in opening if role_of(entry) == "system"]
        self.segments = [segment for segment in self.segments[-1:] if not segment.by_model]

    def forget_record(self) -> None:
        """Drop the record's copy of the prompt. Errors are reported on a chain's last record."""
        record = self.entry.record
        self.entry = self.entry._replace(record=Record(None, record.file, record.place))

    def _read_prompt(self) -> None:
        """Read the prompt, and note where its last reply and the user's last words are."""
        messages = self._reading.messages
        for number, segment in enumerate(self.segments):
            start = len(messages)
            for entry in segment.entries:
                read_message(entry, self._reading)
            roles = {message.role for message in messages[start:]}
            self.has_results = not segment.by_model and "tool" in roles
            self.opens_turn = "user" in roles and not self.has_results
            if segment.by_model:
                self._last_reply_start = start
                self._history_end = len(messages)
            elif self.opens_turn:
                self.turn_start = number
                indexes = range(start, len(messages))
                self._question_index = max(i for i in indexes if messages[i].role == "user")

    def _continues_keys(self, previous_id: str | None, prompt_end: int) -> list[Hashable]:
        messages = self._reading.messages
        if self.has_stored_history:
            if self.opens_turn:
                return []
            call_ids = (m.tool_call_id for m in messages[:prompt_end] if m.role == "tool")
            return [previous_id or (self._session_id, "result", next(call_ids, None))]
        last_reply = messages[self._last_reply_start : self._history_end]
        if not last_reply or (self.opens_turn and not _unanswered_calls(last_reply)):
            return []
        return self._history_keys(self._last_reply_start, self._history_end)

    def _reply_keys(self, prompt_end: int) -> list[Hashable]:
        waiting = _unanswered_calls(self._reading.messages[prompt_end:])
        if not waiting and ending_of(self.call) != "paused":
            return []
        keys: list[Hashable] = [self.call.response_id] if self.call.response_id else []
        if self.segments:
            keys += self._history_keys(prompt_end, len(self._reading.messages))
        if self._session_id:
            keys += [(self._session_id, "result", id_) for id_ in {None, *(c.id for c in waiting)}]
        return keys

    def _history_keys(self, reply_start: int, end: int) -> list[Hashable]:
        """Return the keys of the conversation up to the end of a reply.

        The first is a hash of all of it. The second still matches if the history was trimmed, or
        its old results were cleared: it is made of the question and the last tool call. Calls may
        have no ids, so it also counts how often that call was made.
        """
        messages = self._reading.messages[:end]
        keys: list[Hashable] = [(self._session_id, self._digest(end))]
        if any(message.tool_calls for message in messages[reply_start:]):
            turn = messages[self._question_index :]
            calls = [call_key(call) for message in turn for call in message.tool_calls]
            question = [message.content for message in turn[:1] if message.role == "user"]
            keys.append((self._session_id, _hash([question, calls[-1], calls.count(calls[-1])])))
        return keys

    def _digest(self, end: int | None = None) -> str:
        return _hash(fingerprint(self._reading.messages[:end]))


@dataclass(eq=False)
class _Chain:
    """The exchanges of one run, as a linked list."""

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
            more.first.segments = []
        self.last.next = more.first
        self.last = more.last


class _ChainIndex:
    """Finds a chain by any of its keys. Of several chains with one key, the oldest is found."""

    def __init__(self) -> None:
        self.keys: dict[_Chain, list[Hashable]] = {}
        self._chains: dict[Hashable, OrderedDict[_Chain, None]] = {}

    def add(self, chain: _Chain, keys: list[Hashable]) -> None:
        if keys:
            self.keys[chain] = keys
        for key in keys:
            self._chains.setdefault(key, OrderedDict())[chain] = None

    def find(self, keys: list[Hashable], besides: _Chain | None = None) -> _Chain | None:
        found = (chain for key in keys for chain in self._chains.get(key, ()))
        return next((chain for chain in found if chain is not besides), None)

    def remove(self, chain: _Chain) -> None:
        for key in self.keys.pop(chain, ()):
            del self._chains[key][chain]
            if not self._chains[key]:
                del self._chains[key]


class _ChainBuilder:
    """Holds the chains that wait for another request, or whose start has not been seen."""

    def __init__(self) -> None:
        self._waiting = _ChainIndex()
        self._without_start = _ChainIndex()
        self._sessions: dict[Hashable, list[str]] = {}
        """The sessions of the ended runs, by the ``reply_ids`` of their last exchanges."""
        self._seen: set[str] = set()  # the identities of the exchanges so far

    def add(self, entry: Entry) -> list[Run]:
        """Take an entry, and return the runs that are now whole."""
        logged = entry.logged
        if not (logged.replies or logged.error):
            return list(transcript_runs(logged, entry.id))
        exchange = _Exchange(entry)
        if identity := exchange.identify():
            if identity in self._seen:
                return []
            self._seen.add(identity)
        chain = _Chain(exchange, exchange)
        if earlier := self._waiting.find(exchange.continues_keys):
            self._waiting.remove(earlier)
            earlier.extend(chain)
            chain = earlier
        elif not logged.is_request and (exchange.has_failed or not exchange.reply_keys):
            # It was not marked as a request, and nothing links it to another record.
            if any(segment.by_model for segment in exchange.segments) or logged.replies:
                return list(transcript_runs(logged, entry.id))
        elif logged.is_request and not self._follows_ended_run(exchange):
            self._without_start.add(chain, exchange.continues_keys)
        if later := self._without_start.find(exchange.reply_keys, besides=chain):
            self._without_start.remove(later)
            self._waiting.remove(later)
            chain.extend(later)
        self._waiting.add(chain, chain.last.reply_keys)
        is_open = chain in self._waiting.keys or chain in self._without_start.keys
        return [] if is_open else [self.run_of(chain)]

    def unfinished(self) -> list[_Chain]:
        """Return the chains that lack their start or their end."""
        return list(self._waiting.keys | self._without_start.keys)

    def run_of(self, chain: _Chain) -> Run:
        first = chain.first
        builder = RunBuilder(first.entry.logged, first.entry.id)
        # A request repeats its run so far, so steps whose own requests are missing still show.
        start = first.turn_start if first.entry.logged.is_request else 0
        history = [entry for segment in first.segments[:start] for entry in segment.entries]
        builder.add_messages(history, first.segments[start:])
        for exchange in chain:
            logged = exchange.entry.logged
            if exchange is not first:
                builder.add_instructions(logged, logged.messages)
                builder.add_messages([], exchange.segments)
            builder.add_replies(logged, is_one_call=True)
        run = builder.close(None if chain.last.has_failed else chain.last.entry.logged.error)
        if first.has_stored_history and first.continues_keys and not self._follows_ended_run(first):
            run.gaps["steps"] = _NO_START
        self._set_session(run, chain)
        return run

    def _set_session(self, run: Run, chain: _Chain) -> None:
        """Put a run in the session of the run before it, and note that session for the next."""
        first = chain.first
        logged = first.entry.logged
        may_be_followed = first.segments or str(first.call.response_id).startswith("resp_")
        is_live_request = logged.is_request and not logged.is_batched
        if run.session_id is None and may_be_followed and is_live_request:
            run.session_id = self._session_after(first.previous_reply_id) or first.entry.id
        if run.session_id:
            for reply_id in filter(None, chain.last.reply_ids):
                self._sessions.setdefault(reply_id, []).append(run.session_id)

    def _follows_ended_run(self, exchange: _Exchange) -> bool:
        """Say whether an exchange follows a run that ended, and so opens a new turn.

        For a response that was logged without its request, this is the only sign of a new turn.
        """
        return not exchange.has_results and exchange.previous_reply_id in self._sessions

    def _session_after(self, reply_id: Hashable) -> str | None:
        """Return the session of the run whose last reply has this id.

        Conversations that have been identical so far have the same id, and are taken in order.
        """
        sessions = self._sessions.get(reply_id)
        if not sessions:
            return None
        return sessions.pop(0) if len(sessions) > 1 else sessions[0]


def _unanswered_calls(reply: list[Message]) -> list[ToolRequest]:
    """Return the calls in a reply that the client has yet to run.

    A hosted tool's result is in the reply itself, and is matched by name if the call has no id.
    """
    answered = {m.tool_call_id or m.name for m in reply if m.role == "tool"}
    calls = (call for message in reply for call in message.tool_calls)
    return [call for call in calls if (call.id or call.name) not in answered]


def _hash(value: Any) -> str:
    return blake2b(as_text(value).encode(), digest_size=16).hexdigest()
