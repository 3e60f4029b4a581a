"""Codex's rollout files, each of which is one thread. Each turn of a thread is a run.

A rollout has the Responses API's items, between events that say what became of them. A sub-agent is
a thread with a file of its own, whose turns go inside the call that set it to work. ``Thread`` cuts
a file into turns and model calls, and ``runs_of`` makes their spans.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from heeler.plugin import Message, ResultStatus, Run, Span, Usage, parse_json
from heeler_codex._steps import (
    ABSENT_AGENT,
    DELEGATING_TOOLS,
    NO_START,
    status_of,
    step_in,
    to_span,
)
from heeler_payloads import Reply, Transcript, error_text, is_by_model, read_messages, read_usage
from heeler_payloads.values import Json, first, label, listed, mapping, objects, time_of

_STARTS = ("task_started", "turn_started")
_ENDS = ("task_complete", "turn_complete", "turn_aborted")
_IGNORED_ITEMS = ("compaction_summary", "context_compaction", "ghost_snapshot")
_THREAD_KEYS = ("agent_thread_id", "new_thread_id", "receiver_thread_id")
# Codex sends AGENTS.md, and tags such as <environment_context>, in the user's role.
_CONTEXT = re.compile(r"\s*(?:# AGENTS\.md instructions.*|<([\w ]+)[^>]*>.*</\1>\s*)", re.DOTALL)
_RUNNING_PROCESS = re.compile(r"running with (?:session|cell) ID (\w+)")
# A call such as tools.search(...), or tools[...], whose name cannot be read.
_TOOL_IN_PROGRAM = re.compile(r"\btools(?:\.(\w+)\s*\(|\[)")
_RESULT_STATUSES: dict[str, ResultStatus] = {"ok": "ok", "error": "error", "denied": "denied"}


@dataclass
class _ModelCall:
    """One request to the model: what was new in it, the reply, and what Codex then ran."""

    prompt: list[Json] = field(default_factory=list)
    reply: list[Json] = field(default_factory=list)
    step_ids: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class _Turn:
    """One turn of a thread: from the user's message to the end of Codex's work on it."""

    id: str
    started_at: datetime | None
    is_inherited: bool
    """The turn is a copy of one in the thread that this was forked from."""
    has_start_event: bool = False
    ended_at: datetime | None = None
    ending: Json = field(default_factory=dict)
    model: str | None = None
    model_calls: list[_ModelCall] = field(default_factory=lambda: [_ModelCall()])
    results: list[Json] = field(default_factory=list)
    """What has come since the latest reply began, and so belongs to the next request."""
    usage_records: list[Any] = field(default_factory=list)
    token_counts: list[Any] = field(default_factory=list)
    delegations: dict[str, str] = field(default_factory=dict)
    """The first call of this turn that concerns each sub-agent, by the id of its thread."""
    summary: str | None = None
    """What replaced the conversation so far, if Codex compacted it."""

    @property
    def client_items(self) -> list[Json]:
        """Every item that is not the model's own."""
        return [item for call in self.model_calls for item in call.prompt] + self.results

    @property
    def was_asked(self) -> bool:
        return any(item.get("role") == "user" for item in self.client_items)

    @property
    def is_run(self) -> bool:
        """A turn in which the user only ran a command, or asked for compaction, is not a run."""
        opening = self.model_calls[0]
        only_compacts = self.summary is not None and len(self.model_calls) == 1
        return self.was_asked or (bool(opening.reply or opening.step_ids) and not only_compacts)

    def began_before(self, limit: datetime | None) -> bool:
        return limit is None or (self.started_at is not None and self.started_at < limit)


class Thread:
    """A rollout, cut into turns."""

    def __init__(self, lines: list[Json], fallback_id: str) -> None:
        entries = [(line, *_kind_and_payload(line)) for line in lines]
        self.meta = next((payload for _, kind, payload in entries if kind == "session_meta"), {})
        self.id = label(self.meta, "id") or fallback_id
        self.turns: list[_Turn] = []
        self.steps: dict[Any, Json] = {}  # what events say of each step, by its id
        self.calls: dict[Any, Json] = {}  # the model's items, by their call ids
        self._user_texts = {
            text for _, kind, event in entries for text in _user_texts_in(kind, event)
        }
        self._has_usage = any(event.get("info") or event.get("usage") for _, _, event in entries)
        self._total_usage: Any = None
        self._reply_is_over = False
        for line, kind, payload in entries:
            self._add(line, kind, payload)

    def _add(self, line: Json, kind: str, payload: Json) -> None:
        turn = self._turn_for(line, kind, payload)
        if kind == "response_item":
            self._add_item(payload, turn)
        elif kind == "token_usage_record":
            turn.usage_records.append(payload.get("usage"))
            self._reply_is_over = True
        elif kind == "token_count":
            info = mapping(payload.get("info"))
            # The event is repeated, with the same running total, whenever a rate limit changes.
            if info and info.get("total_token_usage") != self._total_usage:
                self._total_usage = info.get("total_token_usage")
                turn.token_counts.append(info.get("last_token_usage"))
                self._reply_is_over = True
        elif kind == "turn_context":
            turn.model = label(payload, "model")
        elif kind == "compacted":
            turn.summary = label(payload, "message") or ""
            for item in turn.model_calls[-1].reply:
                text = _text_of(item)
                if text and turn.summary.endswith(text):
                    item["phase"] = "commentary"  # the model wrote the summary, which is no answer
        elif kind in (*_ENDS, "error"):
            turn.ending = {"error": payload} if kind == "error" else turn.ending | payload
        else:
            self._add_event(payload, turn)
        if kind in _ENDS or (kind == "response_item" and not turn.ending):
            turn.ended_at = time_of(line.get("timestamp"))

    def _turn_for(self, line: Json, kind: str, payload: Json) -> _Turn:
        """Return the turn that a line belongs to, which may be a new one.

        Earlier releases do not mark the start of a turn, so there each user's message starts one.
        """
        latest = self.turns[-1] if self.turns else None
        if latest and kind not in _STARTS:
            is_open = latest.has_start_event and not latest.ending
            is_asked = kind == "response_item" and self._is_typed_by_user(payload)
            if is_open or not is_asked:
                return latest
        turn_id = label(payload, "turn_id") if kind in _STARTS else None
        turn = _Turn(
            # Early turn ids are small numbers, which every thread has.
            id=turn_id if turn_id and len(turn_id) > 8 else f"{self.id}-{len(self.turns)}",
            started_at=time_of(line.get("timestamp")),
            is_inherited=self._is_inherited(line, turn_id),
            has_start_event=kind in _STARTS,
            model=latest.model if latest else None,
        )
        self.turns.append(turn)
        return turn

    def _is_inherited(self, line: Json, turn_id: str | None) -> bool:
        """Say whether a turn was copied from the thread that this one was forked from."""
        if (own_from := self.meta.get("subagent_history_start_ordinal")) and "ordinal" in line:
            return bool(line["ordinal"] < own_from)
        # Both ids are UUIDs that begin with their time.
        is_older = turn_id is not None and len(turn_id) == len(self.id) and turn_id < self.id
        return is_older and bool(self.meta.get("forked_from_id"))

    def _is_typed_by_user(self, item: Json) -> bool:
        if item.get("role") != "user":
            return False
        texts = _texts_of(item)
        if self._user_texts:
            return not self._user_texts.isdisjoint((*texts, "".join(texts)))
        return not all(map(_CONTEXT.fullmatch, texts))

    def _add_item(self, item: Json, turn: _Turn) -> None:
        if item.get("type") in _IGNORED_ITEMS:
            return
        if item.get("type") == "agent_message":  # it is from another agent, and not the user
            item = {"role": "system", "content": _text_of(item)}
        elif item.get("role") == "user" and not self._is_typed_by_user(item):
            is_context = all(map(_CONTEXT.fullmatch, _texts_of(item) or [""]))
            item = item | {"role": "system" if is_context else "user"}
        if not is_by_model(item):
            turn.results.append(item)
            # Usage marks the end of a reply. In a rollout that has none, any other item does.
            if not self._has_usage or item.get("role") == "user":
                self._reply_is_over = True
            spawned = label(parse_json(item.get("output")), "agent_id")
            if spawned and label(self.calls.get(item.get("call_id")), "name") == "spawn_agent":
                turn.delegations.setdefault(spawned, item["call_id"])
            return
        if self._reply_is_over and turn.model_calls[-1].reply:
            turn.model_calls.append(_ModelCall())
        model_call = turn.model_calls[-1]
        if not model_call.reply:
            model_call.prompt = turn.results
            turn.results = []
        model_call.reply.append(item)
        self.calls[first(item, "call_id", "id")] = item
        self._reply_is_over = False

    def _add_event(self, event: Json, turn: _Turn) -> None:
        """Note the step, and any sub-agent, that an event tells of."""
        about = mapping(event.get("item")) or event
        call_id = label(about, "call_id", "event_id", "id")
        for thread_id in (label(about, *_THREAD_KEYS), *listed(about.get("receiver_thread_ids"))):
            if thread_id and call_id and call_id in self.calls:
                turn.delegations.setdefault(thread_id, call_id)
        if event.get("type") == "entered_review_mode":
            event = event | {"call_id": "review"}
        if step := step_in(event):
            if step.get("id") not in self.steps:
                turn.model_calls[-1].step_ids.append(step.get("id"))
            self.steps[step.get("id")] = self.steps.get(step.get("id"), {}) | step


def _kind_and_payload(line: Json) -> tuple[str, Json]:
    """Return a line's type and its content, in the form of today's rollouts."""
    payload = line.get("payload")
    if isinstance(payload, dict):
        kind = payload.get("type") if line.get("type") == "event_msg" else line.get("type")
        return str(kind), payload
    # The first rollouts have bare items, after a line that describes the session.
    if "type" in line:
        return "response_item", line
    return ("session_meta" if "id" in line else "state"), line


def _user_texts_in(kind: str, event: Json) -> list[str]:
    """Return what an event says that the user typed."""
    item = mapping(event.get("item"))
    if item.get("type") == "UserMessage":
        return _texts_of(item)
    return [str(event.get("message"))] if kind == "user_message" else []


def _texts_of(message: Json) -> list[str]:
    return [str(part["text"]) for part in objects(message.get("content")) if "text" in part]


def _text_of(message: Json) -> str:
    return "".join(_texts_of(message))


def runs_of(threads: list[Thread]) -> Iterator[Run]:
    """Yield the runs of a session. A sub-agent's turn is a run only if its caller's is absent."""
    unplaced = {thread.id: [t for t in thread.turns if not t.is_inherited] for thread in threads}
    by_id = {thread.id: thread for thread in threads}
    for thread in sorted(threads, key=lambda thread: str(thread.meta.get("timestamp"))):
        history: list[Message] = []
        for turn in thread.turns:
            root = Span(id="turn", kind="agent", name="codex")
            run = Run(id=turn.id, spans=[root], session_id=thread.id, lists_all_calls=True)
            run.metadata = {k: v for k in ("cwd", "cli_version") if (v := thread.meta.get(k))}
            is_unplaced = turn in unplaced[thread.id]
            builder = _RunBuilder(run, by_id, unplaced if is_unplaced else {})
            history = builder.add_turn(thread, turn, root, history)
            if is_unplaced and turn.is_run:
                yield run
            if turn.summary is not None:
                history = [message for message in history if message.role == "user"]
                history.append(Message("system", turn.summary))


@dataclass
class _RunBuilder:
    run: Run
    threads: dict[str, Thread]
    unplaced: dict[str, list[_Turn]]
    """The turns of each thread that are not yet inside another's run."""

    def add_turn(
        self, thread: Thread, turn: _Turn, agent: Span, history: list[Message]
    ) -> list[Message]:
        """Add a turn's spans under its agent's, and return the conversation up to its end."""
        agent.model = turn.model
        transcript = Transcript(self.run, agent)
        transcript.add_to_prompt(history)
        outcomes = _outcomes(thread, turn.client_items, agent)
        for model_call in turn.model_calls:
            _add_to_prompt(model_call.prompt, transcript, outcomes)
            if model_call.reply:
                transcript.reply(Reply(model_call.reply))
            inner = (thread.steps[key] for key in model_call.step_ids if key not in thread.calls)
            self.run.spans += (to_span(step, agent) for step in inner)
            for item in model_call.reply:
                if outcomes.get(item.get("call_id")) not in ("error", "denied"):
                    self._add_sub_agents(thread, turn, item, agent)
        _add_to_prompt(turn.results, transcript, outcomes)
        _assign_usage(transcript.calls, turn.usage_records or turn.token_counts)
        self._report_hidden_calls(turn, agent)
        if not (turn.has_start_event or turn.was_asked):
            self.run.gaps["steps"] = NO_START
        _read_ending(turn, agent)
        transcript.close()
        return transcript.reading.messages

    def _add_sub_agents(self, thread: Thread, turn: _Turn, call: Json, agent: Span) -> None:
        """Add the turns of the sub-agents that a call set to work.

        A sub-agent's turn belongs to the turn of its caller during which it began.
        """
        call_id = call.get("call_id")
        following = thread.turns[thread.turns.index(turn) + 1 :]
        limit = following[0].started_at if following else None
        tool = Span(id=f"{agent.id}-{call_id}", kind="tool", name=str(call.get("name")))
        tool.parent_id = agent.id
        tool.call_id = call_id
        tool.status = "incomplete"
        for child_id in (key for key, caller in turn.delegations.items() if caller == call_id):
            waiting = self.unplaced.get(child_id, [])
            while waiting and waiting[0].began_before(limit):
                child_turn = waiting.pop(0)
                if not child_turn.is_run:
                    continue
                child = Span(id=child_turn.id, kind="agent", name="codex", parent_id=tool.id)
                if tool not in self.run.spans:
                    self.run.spans.append(tool)
                self.run.spans.append(child)
                self.add_turn(self.threads[child_id], child_turn, child, [])
        if call.get("name") in DELEGATING_TOOLS and tool not in self.run.spans:
            # A message to an agent that exists may start no turn. That agent's file must be here.
            is_known = call.get("name") != "spawn_agent" and turn.delegations
            if not (is_known and turn.delegations.keys() <= self.threads.keys()):
                self.run.gaps["steps"] = ABSENT_AGENT

    def _report_hidden_calls(self, turn: _Turn, agent: Span) -> None:
        """Report calls that a program in code mode names, and that left no events."""
        items = (item for model_call in turn.model_calls for item in model_call.reply)
        programs = (str(item.get("input")) for item in items if item.get("name") == "exec")
        named = (name for program in programs for name in _TOOL_IN_PROGRAM.findall(program))
        ran = Counter(span.name for span in self.run.spans if span.parent_id == agent.id)
        for name in Counter(name.rpartition("__")[2] for name in named) - ran:
            self.run.gaps["steps"] = (
                f"a program that Codex ran calls {name or 'a tool'}, and the rollout does not "
                "show that call; to see every call, use a model that does not run in code mode"
            )


def _outcomes(thread: Thread, items: list[Json], agent: Span) -> dict[Any, ResultStatus | None]:
    """Say how each call ended. A command that outlasts its call ends in a later one's result."""
    outcomes: dict[Any, ResultStatus | None] = {}
    started_by: dict[Any, Any] = {}
    for result in read_messages(item for item in items if "output" in item).messages:
        call = thread.calls.get(result.tool_call_id, {})
        status = status_of(label(call, "name") or "shell", result.content)
        process = label(parse_json(call.get("arguments")), "session_id", "cell_id")
        if process is not None:
            if status != "running" and process in started_by:
                outcomes[started_by.pop(process)] = status
            if status == "running":  # this call only polled the process, and the poll succeeded
                status = "ok"
        elif status == "running" and (found := _RUNNING_PROCESS.search(result.content or "")):
            started_by[found[1]] = result.tool_call_id
        outcomes[result.tool_call_id] = status
    for call_id in outcomes.keys() & thread.steps.keys():
        if (span := to_span(thread.steps[call_id], agent)).kind == "tool":
            outcomes[call_id] = _RESULT_STATUSES.get(span.status, outcomes[call_id])
    return outcomes


def _add_to_prompt(
    items: list[Json], transcript: Transcript, outcomes: dict[Any, ResultStatus | None]
) -> None:
    for message in transcript.read_into_prompt(*items):
        if message.role == "tool":
            message.status = outcomes.get(message.tool_call_id) or message.status


def _assign_usage(calls: list[Span], counts: list[Any]) -> None:
    """Give the counts to the calls in order. Releases differ in where they write them.

    A count with no reply is that of compaction on the server, and is added to the last call's.
    """
    usages = [read_usage(count, includes_cache=True) or Usage() for count in counts]
    for call, usage in zip(calls, usages, strict=False):
        call.usage = usage
    if calls and (extra := usages[len(calls) :]):
        usages[len(calls) - 1].additional = extra


def _read_ending(turn: _Turn, agent: Span) -> None:
    agent.started_at = turn.started_at
    agent.ended_at = turn.ended_at
    has_ended = turn.ending or (turn.model_calls[0].reply and not turn.has_start_event)
    if error := turn.ending.get("error"):
        agent.status = "error"
        agent.error = error_text(error)
    elif not has_ended or turn.ending.get("type") == "turn_aborted":
        agent.status = "incomplete"
    if not has_ended:
        agent.ended_at = None
