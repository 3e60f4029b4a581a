"""Turning the events of one invocation into a run.

An event is a Gemini response with an author. Not every event of an agent is a model call: the
framework also writes tools' results, its own requests to the client, and what callbacks return.
An event records only when it began, so a run's duration is not known.
"""

from typing import Any, NamedTuple

from heeler.plugin import (
    APPROVAL,
    OUTPUT_TOOL,
    PENDING,
    Event,
    Message,
    Run,
    Span,
    as_text,
    parse_json,
)
from heeler_payloads import CUT_OFF_GAP, Reading, Transcript, read_messages
from heeler_payloads.values import Json, first, in_snake_case, label, listed, mapping, time_of

# The framework's own requests to the client, which it writes as if the model had made them.
_CONFIRMATION = "adk_request_confirmation"
_REQUESTS = (_CONFIRMATION, "adk_request_credential", "adk_request_input")
_RESULT_KEYS = ("function_response", "code_execution_result")
_MODEL_CALL_KEYS = ("usage_metadata", "finish_reason", "model_version")
_EMPTY_RESULTS = (None, "", "null", "{}")
_AGENT_TOOL = (
    "the tool {!r} looks like an AgentTool, whose steps a session leaves out; export the run's "
    'spans, or attach the agent under sub_agents with mode="single_turn"'
)
_REMOTE_AGENT = "the agent {!r} ran on another server, which has its steps; export spans there too"


class Invocation(NamedTuple):
    """What ADK did in answer to one message of the user's."""

    session_id: str | None
    labels: Json
    earlier: list[Json]
    """The session's events before this invocation, which are its history."""
    events: list[Json]
    lacks_start: bool
    """The session was fetched with only its latest events, and they begin inside this one."""


def to_run(key: str, invocation: Invocation) -> Run | None:
    """Return an invocation's run, or None if nothing was said in it, as in a change of state."""
    events = invocation.events
    if not any(map(_has_content, events)):
        return None
    authors = (label(event, "author") for event in events)
    name = next((author for author in authors if author not in (None, "user")), "agent")
    root = Span(id="invocation", kind="agent", name=name)
    root.started_at = time_of(events[0].get("timestamp"))
    run = Run(id=key, spans=[root], session_id=invocation.session_id, lists_all_calls=True)
    run.metadata = dict(invocation.labels)
    _RunBuilder(run, invocation).build()
    if invocation.lacks_start:
        run.gaps["steps"] = "the session begins inside this invocation; fetch all of its events"
    return run


class _RunBuilder:
    """Adds the spans of an invocation's events to a run that has its root."""

    def __init__(self, run: Run, invocation: Invocation) -> None:
        self.run = run
        self.root = run.spans[0]
        self.main = Transcript(run)
        self.earlier = _whole_events(invocation.earlier)
        self.events = _whole_events(invocation.events)
        self.session = [*self.earlier, *self.events]
        self.calls = {call.get("id"): call for call in _calls(*self.session)}
        # These three are sets of the ids of calls.
        self.asked = {call.get("id") for call in _calls(*self.events)}
        self.answered = {result.get("id") for result in _results(*self.events)}
        self.long_running = {
            call_id for e in self.session for call_id in listed(e.get("long_running_tool_ids"))
        }
        self.agents_with_usage = {e.get("author") for e in self.session if "usage_metadata" in e}
        self.inline_agents: dict[str, Transcript] = {}
        """The sub-agents that ran as tools inside this session, by the id of the call."""
        self.has_output_tool = False

    def build(self) -> None:
        for event in self.earlier:
            self.main.add_to_prompt(self._read(event).messages)
        for event in self.events:
            self._note_requests(event)
            transcript = self._transcript_of(event)
            if self._is_model_call(event):
                self._add_model_call(event, transcript)
            else:
                self._add_message(event, transcript)
            if any(str(key).startswith("a2a:") for key in mapping(event.get("custom_metadata"))):
                self.run.gaps["steps"] = _REMOTE_AGENT.format(event.get("author"))
        self._read_ending()
        for transcript in (*self.inline_agents.values(), self.main):
            transcript.close()
        self._report_agent_tools()

    def _transcript_of(self, event: Json) -> Transcript:
        """Return the transcript of the agent that wrote an event.

        A sub-agent that runs as a tool has a branch that ends in the id of the call. One that does
        not return in this invocation is speaking with the user, and so shares the main transcript.
        """
        call_id = str(event.get("branch")).rpartition("@")[2]
        returns_here = call_id in self.calls and call_id in self.answered
        if returns_here and call_id not in self.inline_agents:
            self.inline_agents[call_id] = Transcript(self.run, self._add_tool(call_id))
        return self.inline_agents.get(call_id, self.main)

    def _add_tool(self, call_id: str) -> Span:
        """Add a span that shows only that a tool ran. Its result is among the messages."""
        call = self.calls[call_id]
        span = Span(id=f"tool-{call_id}", kind="tool", name=call["name"], status="incomplete")
        span.parent_id = self.root.id
        span.call_id = call_id
        span.input = call.get("args", {})
        self.run.spans.append(span)
        return span

    def _is_model_call(self, event: Json) -> bool:
        if event.get("author") == "user" or _results(event):
            return False
        if event.get("partial") or any(key in event for key in _MODEL_CALL_KEYS):
            return True
        parts = _conversation_parts(event)
        if any("function_call" in part or "executable_code" in part for part in parts):
            return True
        # Words without usage, from an agent that otherwise reports it, are a callback's.
        is_from_callback = event.get("author") in self.agents_with_usage or self.has_output_tool
        return not is_from_callback and any(part.keys().isdisjoint(_RESULT_KEYS) for part in parts)

    def _add_model_call(self, event: Json, transcript: Transcript) -> None:
        candidate = event | {"content": {"parts": _conversation_parts(event)}}
        call = transcript.reply(candidate | {"candidates": [candidate]})
        if call.usage and (written := event.get("cache_creation_token_count")):
            call.usage.cache_write_tokens = written
        if error := _error(event):
            call.status = "error"
            call.error = error
        elif event.get("partial"):
            call.status = "incomplete"
            call.gaps["steps"] = CUT_OFF_GAP
        for message in call.output_messages or ():
            if message.role == "assistant":
                message.name = label(event, "author")
            for request in message.tool_calls:
                ends_task = request.name == "finish_task" and "isolation_scope" in event
                if request.name == "set_model_response" or ends_task:
                    self._add_event(OUTPUT_TOOL, request.id)
                    self.has_output_tool = True

    def _add_message(self, event: Json, transcript: Transcript) -> None:
        reading = self._read(event)
        for result in reading.messages:
            has_run = event.get("author") != "user" and result.status not in ("denied", "running")
            if has_run and result.tool_call_id in self.calls.keys() - self.asked - {None}:
                self._add_tool(str(result.tool_call_id))  # an earlier invocation asked for it
        transcript.add_to_prompt(reading.messages)
        self.run.gaps.update(reading.gaps)

    def _read(self, event: Json) -> Reading:
        is_user = event.get("author") == "user"
        content = {"role": "user" if is_user else "model", "parts": _conversation_parts(event)}
        reading = read_messages([content] if content["parts"] else [])
        waiting = mapping(_actions(event).get("requested_tool_confirmations"))
        for message in reading.messages:
            # A long-running tool only starts its work, and the client sends the outcome.
            only_started = message.tool_call_id in self.long_running and message.status is None
            if message.tool_call_id in waiting or (only_started and not is_user):
                message.status = "running"
        return reading

    def _note_requests(self, event: Json) -> None:
        """Record the framework's requests to the client, and a person's answers to them."""
        for request in _calls(event):
            if request.get("name") in _REQUESTS:
                self._add_event(PENDING, _requested_call_id(request))
        for answer in _results(event):
            if answer.get("name") == _CONFIRMATION:
                decision = mapping(answer.get("response"))
                # The web page sends the decision as a string of JSON.
                decision = mapping(parse_json(decision.get("response"))) or decision
                subject = _requested_call_id(self.calls.get(answer.get("id"), {}))
                self._add_event(APPROVAL, subject, approved=decision.get("confirmed") is True)

    def _add_event(self, event: str, call_id: str | None, **more: Any) -> None:
        if call_id is not None and call_id in self.calls:
            about = {"name": self.calls[call_id].get("name"), "id": call_id}
            self.root.events.append(Event(event, about | more))

    def _read_ending(self) -> None:
        """Set the root's status, and its output if no model call gave the answer."""
        last = next(filter(_has_content, reversed(self.events)))
        unanswered = (self.asked & self.long_running) - self.answered
        for call_id in unanswered:
            self._add_event(PENDING, call_id)
        if error := _error(last):
            self.root.status = "error"
            self.root.error = error
        elif unanswered:
            self.root.status = "paused"
        elif (answer := self._answer_without_model(last)) is not None:
            self.root.output = answer
            self.main.add_to_prompt([Message("assistant", answer)])
        elif last.get("author") == "user":
            self.root.status = "incomplete"
        elif not self.main.calls:
            self.root.output = "".join(str(part.get("text", "")) for part in _parts(last))

    def _answer_without_model(self, last: Json) -> str | None:
        """Return the answer if a workflow's last node gave it, or a tool that ends the turn."""
        if "output" in last:
            return None if self._is_model_call(last) else as_text(last["output"])
        if not (_actions(last).get("skip_summarization") and _results(last)):
            return None
        # A tool such as exit_loop returns nothing, which leaves the answer as it was last said.
        messages = self.main.reading.messages
        if messages[-1].content not in _EMPTY_RESULTS:
            return messages[-1].content
        replies = (m for m in reversed(messages) if m.role == "assistant" and not m.tool_calls)
        return next((reply.content for reply in replies), None)

    def _report_agent_tools(self) -> None:
        """Report each call that looks like an AgentTool's.

        An AgentTool is named after its agent, and takes ``request`` unless it has a schema.
        """
        authors_here = {event.get("author") for event in self.events}
        agents = {event.get("author") for event in self.session}
        for call in _calls(*self.events):
            arguments = mapping(call.get("args"))
            takes_request = len(arguments) == 1 and isinstance(arguments.get("request"), str)
            is_agent = call.get("name") in agents or takes_request
            if is_agent and call.get("name") not in authors_here:
                self.run.gaps["steps"] = _AGENT_TOOL.format(call.get("name"))


def _whole_events(events: list[Json]) -> list[Json]:
    """Leave out the pieces of a streamed reply, but for the last of one that never ended.

    Earlier releases write a streamed reply's words apart from its calls, with its usage on both.
    """
    whole: list[Json] = []
    pieces: dict[Any, Json] = {}
    for event in events:
        if event.get("partial"):
            pieces[event.get("author")] = event
            continue
        if _parts(event):
            pieces.pop(event.get("author"), None)
        if whole and _is_same_reply(whole[-1], event):
            event = event | {"content": {"parts": _parts(whole.pop()) + _parts(event)}}
        whole.append(event)
    return [*whole, *pieces.values()]


def _is_same_reply(event: Json, following: Json) -> bool:
    """Say whether two events are of one model call. A later call would have a longer prompt."""
    prompt = in_snake_case(event.get("usage_metadata")).get("prompt_token_count")
    return (
        bool(prompt)
        and prompt == in_snake_case(following.get("usage_metadata")).get("prompt_token_count")
        and all(event.get(key) == following.get(key) for key in ("author", "invocation_id"))
    )


def _has_content(event: Json) -> bool:
    return bool(_parts(event) or _error(event)) or "output" in event or "finish_reason" in event


def _parts(event: Json) -> list[Json]:
    """Return an event's parts. A live session has a transcription in place of content."""
    parts = listed(mapping(parse_json(event.get("content"))).get("parts"))
    spoken = label(first(event, "input_transcription", "output_transcription"), "text")
    return [in_snake_case(part) for part in parts] or ([{"text": spoken}] if spoken else [])


def _conversation_parts(event: Json) -> list[Json]:
    """Return the parts of the conversation itself, without the framework's requests."""
    return [
        part
        for part in _parts(event)
        if label(first(part, "function_call", "function_response"), "name") not in _REQUESTS
    ]


def _calls(*events: Json) -> list[Json]:
    parts = (part for event in events for part in _parts(event))
    return [in_snake_case(part["function_call"]) for part in parts if "function_call" in part]


def _results(*events: Json) -> list[Json]:
    parts = (part for event in events for part in _parts(event))
    return [in_snake_case(p["function_response"]) for p in parts if "function_response" in p]


def _actions(event: Json) -> Json:
    return in_snake_case(event.get("actions"))


def _error(event: Json) -> str | None:
    """Return an event's error, unless its code only repeats the finish reason of a reply."""
    code = label(event, "error_code")
    if code and code == label(event, "finish_reason") and _parts(event):
        return None
    return ": ".join(filter(None, (code, label(event, "error_message")))) or None


def _requested_call_id(request: Json) -> str | None:
    """Return the id of the call that one of the framework's requests is about."""
    about = in_snake_case(request.get("args"))
    return label(about.get("original_function_call"), "id") or label(about, "function_call_id")
