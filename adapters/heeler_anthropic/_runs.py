"""The runs in a log of Claude Code or the Claude Agent SDK.

A result line ends a run, and has its answer and its totals. A session file has none, so like any
transcript it is one run.
"""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import OUTPUT_TOOL, Event, Message, Run, Span, ToolRequest, Usage, as_text
from heeler_anthropic._lines import DELEGATING_TOOLS, Line, SubAgents, in_order, join_replies
from heeler_logs import new_run
from heeler_payloads import Transcript, anthropic, read_usage, tool_names
from heeler_payloads.usage import amount
from heeler_payloads.values import Json, first, label, listed, mapping, objects

_REFUSAL = "The user doesn't want to proceed with this tool use"
_LOST_LINES = "the log refers to lines that it does not have; pass all of it"
_UNKNOWN_LINE = "the log has a line that is not a message, and may be a step; upgrade Heeler"
_NO_SUB_AGENT = "a sub-agent's steps are in a file of their own; pass the folder of the session"
_TOTALS = (
    "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens",
    "webSearchRequests", "costUSD",
)  # fmt: skip


def agent_runs(lines: list[Line], metadata: Json) -> Iterator[Run]:
    """Yield the runs of one session. ``metadata`` has the fields of a user's record around them."""
    lines = in_order(lines)
    session = next(filter(None, (line.session for line in lines)), None)
    is_stream = any(line.fields.get("subtype") == "init" for line in lines)
    previous: Json = {}
    offered = None
    for turn in _turns(lines):
        result = turn[-1].fields if turn[-1].is_result else {}
        offered = _tools_offered(turn) or offered
        if not result and not any(line.message for line in turn):
            continue
        run = new_run(dict(metadata), label(result, "uuid") or session or lines[0].id)
        run.session_id = session or run.session_id
        run.spans[0].tools_offered = offered
        _RunBuilder(run, turn).build()
        times = [line.time for line in turn if line.message and line.time]
        if result:
            _apply_result(run, result, previous)
        elif len(times) > 1:
            run.spans[0].started_at = min(times)
            run.spans[0].ended_at = max(times)
        if is_stream and not result:
            run.spans[0].status = "incomplete"
            run.gaps["steps"] = "the stream has no result line, so it is cut off; log all of it"
        if any(line.is_unknown for line in lines):
            run.gaps["steps"] = _UNKNOWN_LINE
        previous = result
        yield run


def _turns(lines: list[Line]) -> Iterator[list[Line]]:
    """Cut a session's lines after each result line."""
    start = 0
    for end, line in enumerate(lines, 1):
        if line.is_result or end == len(lines):
            yield lines[start:end]
            start = end


def _tools_offered(lines: list[Line]) -> list[str]:
    """Return the tools that a stream's first line lists.

    The list may say "Task" where calls say "Agent", so both of that tool's names are returned.
    """
    openings = (line.fields for line in lines if line.fields.get("subtype") == "init")
    names = [name for opening in openings for name in tool_names(opening.get("tools"))]
    if any(name in DELEGATING_TOOLS for name in names):
        names += DELEGATING_TOOLS
    return list(dict.fromkeys(names))


class _RunBuilder:
    """Adds the spans of one run: its model calls, its tools, and the sub-agents under those."""

    def __init__(self, run: Run, lines: list[Line]) -> None:
        self._run = run
        self._lines = lines
        self._sub_agents = SubAgents(lines)
        self._denied = _denied_calls(lines)
        self._tools: dict[str | None, Span] = {}

    def build(self) -> None:
        run = self._run
        self._add_conversation(run.spans[0], self._sub_agents.take_main())
        calls = [span for span in run.spans if span.kind == "llm"]
        for call in calls:
            call.provider = "anthropic"
        if calls and calls[0].input_messages is None:
            run.gaps["input"] = "the stream leaves out the prompt; pass the session's file with it"
        if self._sub_agents.have_unclaimed_calls():
            run.gaps["steps"] = (
                "the log has a sub-agent's steps, but not the call that started it; pass all of it"
            )
        started = {label(line.fields, "toolUseId") for line in self._lines} - {None}
        if not started <= self._tools.keys() or self._lacks_opening():
            run.gaps["steps"] = _LOST_LINES

    def _lacks_opening(self) -> bool:
        """Say whether the first message is a reply that follows a line which is not here."""
        opening = next((line for line in self._lines if line.message), None)
        if opening is None or not opening.is_reply:
            return False
        present = {label(line.fields, "uuid") for line in self._lines}
        return label(opening.fields, "parentUuid") not in {None, *present}

    def _add_conversation(self, parent: Span, lines: list[Line]) -> None:
        transcript = Transcript(self._run, parent)
        for line in join_replies(lines):
            message = mapping(line.message)
            if not line.is_reply:
                self._finish_tools(transcript.read_into_prompt(message))
            elif line.fields.get("error") or line.fields.get("isApiErrorMessage"):
                call = transcript.add_call()
                call.status = "error"
                call.error = label(line.first_block, "text") or "the request failed"
            elif message.get("model") != "<synthetic>":  # that marks Claude Code's own text
                self._start_tools(transcript.reply(_with_known_usage(message)))
        if transcript.reading.fault:
            raise HeelerError(transcript.reading.fault)
        transcript.close()

    def _start_tools(self, call: Span) -> None:
        for message in call.output_messages or ():
            for request in message.tool_calls:
                self._start_tool(call, request)
            self._finish_tools([message])

    def _start_tool(self, call: Span, request: ToolRequest) -> None:
        spans = self._run.spans
        tool = Span(id=f"tool-{len(spans)}", kind="tool", name=request.name, status="incomplete")
        tool.parent_id = call.parent_id
        tool.call_id = request.id
        tool.input = request.arguments
        spans.append(tool)
        self._tools[request.id] = tool
        if request.name == "StructuredOutput":
            tool.kind = "custom"
            tool.events.append(Event(OUTPUT_TOOL, {"name": request.name, "id": request.id}))
        lines = self._sub_agents.take(request)
        if lines or (lines is not None and request.id not in self._denied):
            self._add_sub_agent(tool, request, lines)

    def _add_sub_agent(self, tool: Span, request: ToolRequest, lines: list[Line]) -> None:
        spans = self._run.spans
        name = label(request.arguments, "subagent_type") or "sub-agent"
        agent = Span(id=f"agent-{len(spans)}", kind="agent", name=name, parent_id=tool.id)
        spans.append(agent)
        self._add_conversation(agent, lines)
        if not lines or not lines[-1].is_reply:
            # Its last model call is not in the log, and neither is that call's usage.
            spans.append(Span(id=f"call-{len(spans)}", kind="llm", name="chat", parent_id=agent.id))
        if self._sub_agents.lacks_steps(request, lines):
            agent.gaps["steps"] = _NO_SUB_AGENT

    def _finish_tools(self, messages: list[Message]) -> None:
        for result in messages:
            if result.role != "tool" or result.status == "running":
                continue
            # Claude Code flags every failure, so a result with no flag is a success.
            result.status = result.status or "ok"
            is_refusal = (result.content or "").startswith(_REFUSAL)
            if result.status == "error" and (is_refusal or result.tool_call_id in self._denied):
                result.status = "denied"
            if tool := self._tools.get(result.tool_call_id):
                tool.status = result.status
                tool.output = result.content
                tool.error = result.content if tool.status == "error" else None
            else:
                self._run.gaps["steps"] = _LOST_LINES


def _with_known_usage(reply: Json) -> Json:
    """Drop the output count of a line written before its reply ended, which is a placeholder."""
    if reply.get("stop_reason") or not isinstance(reply.get("usage"), dict):
        return reply
    return reply | {"stop_reason": None, "usage": reply["usage"] | {"output_tokens": None}}


def _denied_calls(lines: list[Line]) -> set[str | None]:
    """Return the ids of the calls that were refused permission."""
    denials: list[Any] = []
    for line in lines:
        denials += listed(line.fields.get("permission_denials"))
        if line.fields.get("subtype") == "permission_denied":
            denials.append(line.fields)
        if label(line.fields.get("permissionDecision"), "decision") == "reject":
            denials += anthropic.blocks_of(line.message)
    return {label(denial, "tool_use_id") for denial in denials}


def _apply_result(run: Run, result: Json, previous: Json) -> None:
    """Set a run's answer, error and totals. ``previous`` is the result before it, or is empty."""
    root = run.spans[0]
    subtype = label(result, "subtype") or ""
    answer = first(result, "structured_output", "result")
    root.finish_reason = label(result, "stop_reason")  # a stream's replies do not have theirs
    if result.get("is_error") or subtype.startswith("error"):
        errors = "; ".join(map(as_text, listed(result.get("errors"))))
        root.status = "error"
        root.error = errors or label(result, "result") or subtype
    elif str(result.get("terminal_reason")).startswith("aborted"):
        root.status = "incomplete"
    elif answer not in (None, ""):
        root.output = answer
        if root.output_messages:
            root.output_messages.append(Message("assistant", as_text(answer)))
    if deferred := label(result.get("deferred_tool_use"), "id"):
        for tool in (span for span in run.spans if span.call_id == deferred):
            tool.status = "paused"
    if isinstance(duration := result.get("duration_ms"), int | float):
        run.latency_ms = duration
    has_delegated = any(span.kind == "agent" for span in run.spans[1:])
    root.usage = _usage(result, previous, has_delegated=has_delegated)
    root.usage_is_total = root.usage is not None


def _usage(result: Json, previous: Json, *, has_delegated: bool) -> Usage | None:
    """Return what one run used.

    A result's ``usage`` is its own run's, without sub-agents. The cost and the counts by model
    include sub-agents, but in newer releases they are running totals for the whole session.
    """
    own = read_usage(result.get("usage"))
    own_output = own.output_tokens if own and own.output_tokens else 1
    spent = _totals(result)
    before = _totals(previous)
    if since := result.get("model_usage_since_last_result"):
        spent = _sums(since)
    elif spent["outputTokens"] - before["outputTokens"] >= own_output:  # they are running totals
        spent = {key: spent[key] - before[key] for key in spent}
    usage = read_usage(spent) if has_delegated else own
    if usage:
        usage.cost_usd = round(spent["costUSD"], 12) or None
    return usage


def _totals(result: Json) -> dict[str, float]:
    by_model = result.get("modelUsage") or result.get("model_usage")
    return _sums(by_model) | {"costUSD": amount(result.get("total_cost_usd")) or 0}


def _sums(by_model: Any) -> dict[str, float]:
    entries = objects(list(mapping(by_model).values()))
    return {key: sum(amount(entry.get(key)) or 0 for entry in entries) for key in _TOTALS}
