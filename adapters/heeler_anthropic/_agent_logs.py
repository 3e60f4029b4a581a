"""The runs in a log of Claude Code or the Claude Agent SDK.

A result line ends a run. A session file has none, so like any transcript it is one run.
"""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import OUTPUT_TOOL, Event, Message, Run, Span, ToolRequest
from heeler_anthropic._agent_results import apply_result, denied_calls
from heeler_anthropic._blocks import Json, blocks_of, text_at
from heeler_anthropic._chat import Chat, new_run
from heeler_anthropic._lines import Line, in_order, whole_messages
from heeler_anthropic._sub_agents import SubAgents

_REFUSAL = "The user doesn't want to proceed with this tool use"
_LOST = "the log refers to lines that it does not have; pass all of it"


def agent_runs(lines: list[Line], metadata: Json) -> Iterator[Run]:
    lines = in_order(lines)
    session = next(filter(None, (line.session for line in lines)), None)
    is_stream = any(line.fields.get("subtype") == "init" for line in lines)
    previous: Json = {}
    for turn in _turns(lines):
        result = turn[-1].fields if turn[-1].is_result else {}
        if not result and not any(line.message for line in turn):
            continue
        run = new_run(dict(metadata), text_at(result, "uuid") or session or lines[0].id)
        run.session_id = session or run.session_id
        _Reader(run, turn).read(result, previous)
        if is_stream and not result:
            run.spans[0].status = "incomplete"
            run.gaps["steps"] = "the stream has no result line, so it is cut off; log all of it"
        previous = result
        yield run


def _turns(lines: list[Line]) -> Iterator[list[Line]]:
    start = 0
    for end, line in enumerate(lines, 1):
        if line.is_result or end == len(lines):
            yield lines[start:end]
            start = end


class _Reader:
    def __init__(self, run: Run, lines: list[Line]) -> None:
        self._run, self._lines = run, lines
        self._threads = SubAgents(lines)
        self._denied = denied_calls(lines)
        self._tools: dict[str | None, Span] = {}

    def read(self, result: Json, previous: Json) -> None:
        run, root = self._run, self._run.spans[0]
        self._follow(root, self._threads.take_main())
        if self._threads.left_over():
            run.gaps["steps"] = "the log has a sub-agent's steps, but not the call that started it"
        opening = next((span.input_messages for span in run.spans if span.kind == "llm"), True)
        if opening is None:
            run.gaps["input"] = "the stream leaves out the prompt; pass the session's file with it"
        if self._lacks_lines():
            run.gaps["steps"] = _LOST
        times = [line.time for line in self._lines if line.message and line.time]
        if result:
            apply_result(run, result, previous)
        elif len(times) > 1:
            root.started_at, root.ended_at = min(times), max(times)

    def _lacks_lines(self) -> bool:
        started = {text_at(line.fields, "toolUseId") for line in self._lines} - {None}
        return not started <= self._tools.keys() or self._lacks_opening()

    def _lacks_opening(self) -> bool:
        """Each line of a session file names the one before it, and the user speaks first."""
        first = next((line for line in self._lines if line.message), None)
        if first is None or text_at(first.message, "role") != "assistant":
            return False
        present = {text_at(line.fields, "uuid") for line in self._lines}
        return text_at(first.fields, "parentUuid") not in {None, *present}

    def _follow(self, parent: Span, lines: list[Line]) -> None:
        chat = Chat(self._run, parent)
        for line in whole_messages(lines):
            message = line.message or {}
            if message.get("role") != "assistant":
                self._finish_tools(chat.hear(message))
            elif line.fields.get("error") or line.fields.get("isApiErrorMessage"):
                call = chat.reply(None)
                words = (text_at(block, "text") for block in blocks_of(message.get("content")))
                call.status, call.error = "error", next(words, None) or "the request failed"
            elif message.get("model") != "<synthetic>":  # Claude Code's own words are no reply
                self._start_tools(chat.reply(_with_known_usage(message)))
        chat.close()

    def _start_tools(self, call: Span) -> None:
        for message in call.output_messages or ():
            for request in message.tool_calls:
                self._start_tool(call, request)
            self._finish_tools([message])

    def _start_tool(self, call: Span, request: ToolRequest) -> None:
        spans = self._run.spans
        tool = Span(id=f"tool-{len(spans)}", kind="tool", name=request.name, status="incomplete")
        tool.parent_id, tool.call_id, tool.input = call.parent_id, request.id, request.arguments
        spans.append(tool)
        self._tools[request.id] = tool
        if request.name == "StructuredOutput":
            tool.kind = "custom"
            tool.events.append(Event(OUTPUT_TOOL, {"name": request.name, "id": request.id}))
        if (lines := self._threads.take(request)) is None:
            return
        agent = Span(id=f"agent-{len(spans)}", kind="agent", name="sub-agent", parent_id=tool.id)
        agent.name = text_at(request.arguments, "subagent_type") or agent.name
        spans.append(agent)
        self._follow(agent, lines)
        if not lines or text_at(lines[-1].message, "role") != "assistant":
            # Its last model call is not in the log, and neither is that call's usage.
            spans.append(
                Span(id=f"call-{len(spans)}", kind="llm", name="messages", parent_id=agent.id)
            )
        if self._threads.lacks_calls(request, lines):
            agent.gaps["steps"] = "a sub-agent's steps are in a file of their own; pass the folder"

    def _finish_tools(self, messages: list[Message]) -> None:
        for result in (message for message in messages if message.role == "tool"):
            failed = result.status == "error"
            refused = failed and (result.content or "").startswith(_REFUSAL)
            # Claude Code flags every failure, so a result with no flag is a success.
            result.status = "error" if failed else "ok"
            if refused or (failed and result.tool_call_id in self._denied):
                result.status = "denied"
            if tool := self._tools.get(result.tool_call_id):
                tool.status, tool.output = result.status, result.content
                tool.error = result.content if tool.status == "error" else None
            else:
                self._run.gaps["steps"] = _LOST


def _with_known_usage(reply: Json) -> Json:
    """A line that was written before its reply ended has a placeholder for the output count."""
    usage: Any = reply.get("usage")
    if reply.get("stop_reason") or not isinstance(usage, dict):
        return reply
    return reply | {"usage": usage | {"output_tokens": None}}
