"""The Agents SDK's live spans as Heeler's.

Each public function is a listener that ``_patches`` attaches to a method of the SDK, and ``source``
is the SDK's span. A function span lacks the call's id, its approval and its guardrails' verdicts.
Other listeners hear of those, and add them to whichever span is current.
"""

import sys
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from agents import get_current_span

from heeler.plugin import Recorder, Span, as_text, snapshot
from heeler_openai._live_runs import current_run, innermost
from heeler_openai._span_data import (
    KINDS,
    error_text,
    mcp_output,
    read_generation,
    read_response,
    tools_of_agent,
)
from heeler_payloads import mcp_failed

_WITHHELD = (
    "the Agents SDK withheld a model's reply; enable its tracing with "
    "trace_include_sensitive_data=True, or capture with all adapters and a model over HTTP"
)

_MCP_FAILED = "mcp.is_error"
"""The attribute that says whether the last MCP result inside a function span was an error."""

# With tracing disabled the SDK's spans have no ids, so each is known by its data.
_ids: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def start(recorder: Recorder, source: Any, *_: Any, **__: Any) -> None:
    data = source.span_data
    if data in _ids:
        return
    parent = innermost(recorder)
    name = snapshot(getattr(data, "name", None) or data.type)
    span = Span(id=uuid4().hex, kind=KINDS.get(data.type, "custom"), name=name)
    span.parent_id = parent.id if parent else None
    _ids[data] = recorder.start(span).id
    if run := current_run.get():
        if span.kind == "llm":
            run.model_calls += 1
        elif span.kind == "tool":
            run.tools.append(span)


def note_error(recorder: Recorder, source: Any, error: dict[str, Any]) -> None:
    span = _find(recorder, source)
    # A handoff that has its target went ahead. Its error is about others, which were ignored.
    if span is None or span.status == "denied" or getattr(source.span_data, "to_agent", None):
        return
    cause = sys.exception()
    if cause and error["message"].startswith("Error running tool"):
        text = f"{type(cause).__name__}: {cause}"  # the SDK's own text is redacted by default
    else:
        text = error_text(error)
    span.status = "error"
    span.error = snapshot(text)


def note_exception(
    recorder: Recorder, source: Any, _kind: Any, error: BaseException | None, _traceback: Any
) -> None:
    span = _find(recorder, source)
    if span and span.status == "ok" and error and not isinstance(error, GeneratorExit):
        recorder.end(span, error)


def finish(recorder: Recorder, source: Any, *_: Any, **__: Any) -> None:
    if (span := _find(recorder, source)) is None:
        return
    data = source.span_data
    del _ids[data]
    recorder.end(span)
    if read := _READERS.get(data.type):
        for step in read(span, data) or ():
            recorder.end(recorder.start(step, enter=False))


def identify_tool_call(recorder: Recorder, context: Any, *_: Any, **__: Any) -> None:
    """Take the call's id, its arguments, and its name as the model gave it."""
    if (span := _current(recorder, "function")) and span.call_id is None:
        span.call_id = snapshot(context.tool_call_id)
        span.name = snapshot(context.tool_name)
        span.input = snapshot(context.tool_arguments)
        span.namespace = snapshot(getattr(context, "tool_namespace", None))


def name_handoff(recorder: Recorder, message: str, handoff: Any, *_: Any, **__: Any) -> None:
    """Make a handoff's span a tool span, since the model hands off by calling a tool."""
    if span := _current(recorder, "handoff"):
        span.kind = "tool"
        span.name = snapshot(handoff.tool_name)
        span.output = snapshot(message)


def note_guardrail_verdict(recorder: Recorder, verdict: Any) -> None:
    if verdict.behavior["type"] != "allow" and (span := _current(recorder, "function")):
        span.status = "denied"


def note_mcp_result(recorder: Recorder, result: Any) -> None:
    if span := _current(recorder, "function"):
        flags = {key: getattr(result, key, None) for key in ("isError", "is_error")}
        span.attributes[_MCP_FAILED] = mcp_failed(flags)


def note_decision(
    recorder: Recorder,
    approved: bool | None,
    _context: Any,
    tool_name: str,
    call_id: str,
    **_: Any,
) -> None:
    """Note whether a person approved a call. None means that nobody has decided yet."""
    if (run := current_run.get()) is None:
        return
    if span := _current(recorder, "function"):  # built-in tools have no ToolContext
        span.call_id = span.call_id or call_id
    if approved is None:
        run.decisions.pop(call_id, None)
    else:
        run.decisions[call_id] = tool_name, approved


def _find(recorder: Recorder, source: Any) -> Span | None:
    return recorder.find(_ids.get(source.span_data)) if source is not None else None


def _current(recorder: Recorder, kind: str) -> Span | None:
    source = get_current_span()
    return _find(recorder, source) if source and source.span_data.type == kind else None


def _read_generation(call: Span, data: Any) -> list[Span]:
    fields = {
        key: getattr(data, key, None) for key in ("input", "output", "model", "usage", "tools")
    }
    steps = read_generation(call, snapshot(fields))
    _note_withheld(call)
    return steps


def _read_response(call: Span, data: Any) -> list[Span]:
    fields = {"input": data.input, "usage": getattr(data, "usage", None)}
    if data.response is not None:
        fields["response"] = data.response.model_dump(mode="json", warnings=False)
    steps = read_response(call, snapshot(fields))
    _note_withheld(call)
    return steps


def _note_withheld(call: Span) -> None:
    if call.output_messages is None and call.status != "error":
        call.gaps["steps"] = _WITHHELD


def _read_function(span: Span, data: Any) -> None:
    if span.input is None:
        span.input = snapshot(data.input)
    span.output = snapshot(data.output)
    if data.mcp_data:
        span.kind = "mcp"
        span.output = mcp_output(span.output)
        span.attributes |= snapshot(data.mcp_data)
    # A function of the user's own may have called a server, and dealt with its error.
    if span.attributes.pop(_MCP_FAILED, False) and data.mcp_data and span.status == "ok":
        span.status = "error"
        span.error = as_text(span.output) if span.output else span.output
    if span.status == "ok" and data.output is None:
        # A call that waits for approval looks the same. The run's result tells them apart.
        span.status = "incomplete"


def _read_agent(span: Span, data: Any) -> None:
    span.tools_offered = tools_of_agent(snapshot(data.tools))


def _read_guardrail(span: Span, data: Any) -> None:
    span.attributes["triggered"] = bool(data.triggered)


def _read_handoff(span: Span, data: Any) -> None:
    span.attributes |= snapshot({"from_agent": data.from_agent, "to_agent": data.to_agent})


def _read_custom(span: Span, data: Any) -> None:
    if isinstance(values := snapshot(data.data), dict):
        span.attributes |= values


_READERS: dict[str, Any] = {
    "agent": _read_agent,
    "custom": _read_custom,
    "function": _read_function,
    "generation": _read_generation,
    "guardrail": _read_guardrail,
    "handoff": _read_handoff,
    "response": _read_response,
}
