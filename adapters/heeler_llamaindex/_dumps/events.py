"""The events that an agent streams, and the AgentOutput that it returns, cut into runs.

A log may have only some kinds of event, and nothing in it marks where a run starts. So a run ends
at an output that asks for no tool, or just before a prompt that ends with a user's message.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler.plugin import Message, Run, Span, ToolRequest, as_text
from heeler_llamaindex import _text_agents
from heeler_llamaindex._dumps.messages import read_messages, text_of
from heeler_llamaindex._dumps.shapes import kind_of
from heeler_llamaindex._dumps.spans import add_span, finish_tool, new_run
from heeler_llamaindex._message_parts import get, read_request, text_at
from heeler_llamaindex._replies import read_raw
from heeler_payloads.values import objects


class Logged(NamedTuple):
    """An object's dump, with the fields of the record that holds it."""

    value: Any
    metadata: dict[str, Any]
    id: str


def event_runs(events: list[Logged]) -> Iterator[Run]:
    """Yield the runs in a list of events."""
    events = [event for event in events if kind_of(event.value) != "stream"]
    reader: _RunReader | None = None
    for index, event in enumerate(events):
        if reader and reader.ends_before(event.value):
            yield reader.finish()
            reader = None
        if reader is None:
            reader = _RunReader(new_run(dict(event.metadata), event.id))
        reader.keep_shared_metadata(event.metadata)
        reader.read(event.value, events[index + 1].value if index + 1 < len(events) else None)
    if reader:
        yield reader.finish()


class _RunReader:
    """Builds one run from its events."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._root = run.spans[0]
        self._model_call: Span | None = None
        self._tools: dict[str | None, Span] = {}
        self._known_ids: set[str | None] = set()
        self._ended = self._retrying = False

    def ends_before(self, event: Any) -> bool:
        """Say whether an event belongs to the next run."""
        kind = kind_of(event)
        if self._ended:
            return kind != "stop" and not (kind == "output" and self._repeats_answer(event))
        if kind != "input" or self._retrying or not event["input"]:
            return False
        # After a crash, the next run shows only by a prompt that ends with the user's words.
        messages = read_messages(event["input"][-2:], Run(id="", spans=[]))
        return bool(messages) and messages[-1].role == "user"

    def keep_shared_metadata(self, fields: dict[str, Any]) -> None:
        """Drop the metadata that changes from line to line. It describes events, not the run."""
        known = self._run.metadata.items()
        self._run.metadata = {key: value for key, value in known if fields.get(key, value) == value}

    def read(self, event: Any, following: Any) -> None:
        if self._root.status == "paused":  # any event shows that the run went on
            self._root.status = "ok"
        match kind_of(event):
            case "input":
                self._model_call = add_span(self._run, "llm", "chat")
                self._model_call.input_messages = read_messages(event["input"], self._run)
            case "output" if not self._ended:
                self._read_output(event, following)
            case "output":
                self._read_end(event)
            case "stop":
                self._read_end(event["result"])
            case "call" | "result":
                self._read_tool_event(event)
            case "pause":
                running = (tool for tool in self._tools.values() if tool.status == "incomplete")
                for span in (self._root, *running):
                    span.status = "paused"
            case _:
                self._run.gaps["steps"] = "the log has an event that Heeler does not know"

    def finish(self) -> Run:
        if self._model_call and not self._ended and self._root.status == "ok":
            self._root.status = "incomplete"
        return self._run

    def _read_output(self, output: Any, following: Any) -> None:
        """Read an AgentOutput, which is a model's reply or the run's result.

        The ``tool_calls`` of a run's last output are all the calls of the run. Those of any other
        output are the calls of that one reply.
        """
        reply = read_messages([output["response"]], self._run)
        listed = list(map(read_request, output.get("tool_calls") or ()))
        awaits_reply = self._model_call is not None and self._model_call.output_messages is None
        new_ids = {request.id for request in listed} - self._known_ids
        is_followed_by_call = kind_of(following) == "call" and get(following, "tool_id") in new_ids
        asks_for_tools = any(message.tool_calls for message in reply) or (
            is_followed_by_call and awaits_reply
        )
        self._retrying = bool(output.get("retry_messages"))
        if asks_for_tools and listed:
            reply = [Message("assistant", reply[0].content, listed, reply[0].thinking)]
        is_last = not (asks_for_tools or self._retrying)
        # If tools ran and no model call was logged, this is only the run's result.
        is_only_result = is_last and self._model_call is None and bool(listed or self._tools)
        if not is_only_result:
            self._add_reply(reply, output.get("raw"))
        if is_last:
            self._read_end(output)

    def _add_reply(self, reply: list[Message], raw: Any) -> None:
        """Add a model's reply. ``raw`` is the provider's own, if the user added it to the dump."""
        if self._model_call is None or self._model_call.output_messages is not None:
            self._model_call = add_span(self._run, "llm", "chat")
        self._model_call.output_messages = reply
        self._run.spans += read_raw(self._model_call, objects([raw]))
        self._known_ids.update(call.id for message in reply for call in message.tool_calls)

    def _read_end(self, output: Any) -> None:
        self._ended = True
        self._root.name = text_at(output, "current_agent_name") or self._root.name
        self._root.output = output.get("structured_response") or self._answer(output)
        for listed in output.get("tool_calls") or ():
            request = read_request(listed)
            if request.id not in self._known_ids:
                finish_tool(self._start_tool(request), get(listed, "tool_output"))

    def _answer(self, output: Any) -> str | None:
        messages = read_messages([output["response"]], self._run)
        return messages[-1].content if messages else as_text(output["response"])

    def _repeats_answer(self, output: Any) -> bool:
        """Say whether an output is only the run's result, logged after its streamed events."""
        streamed = self._model_call is not None and self._model_call.input_messages is not None
        return streamed and self._answer(output) == self._root.output

    def _read_tool_event(self, event: Any) -> None:
        request = read_request(event)
        if "tool_output" not in event:
            self._start_tool(request)
            return
        span = self._tools.get(request.id)
        if span is None or span.status not in ("incomplete", "paused"):
            span = self._start_tool(request)
        finish_tool(span, event["tool_output"])
        if event.get("return_direct") and span.status == "ok" and span.name != "handoff":
            self._root.output = text_of(event["tool_output"])
            self._ended = all(tool.status != "incomplete" for tool in self._tools.values())

    def _start_tool(self, request: ToolRequest) -> Span:
        span = self._tools[request.id] = add_span(self._run, "tool", request.name)
        span.call_id = request.id
        span.input = request.arguments
        span.status = "incomplete"
        self._known_ids.add(request.id)
        if request.name == _text_agents.EXECUTE and get(request.arguments, "code"):
            span.gaps["steps"] = _text_agents.UNSEEN_CALLS
        return span
