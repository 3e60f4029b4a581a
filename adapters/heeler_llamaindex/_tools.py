"""Filling in the spans of tool calls: an agent's, and those that other code makes on a tool object.

One call passes through several instrumented methods. Only the outermost is a tool span, so that the
call is counted once.
"""

from collections.abc import Sequence
from typing import Any

from llama_index.core.agent.workflow import ToolCall
from llama_index.core.tools import BaseTool, ToolOutput
from workflows import Context

from heeler.plugin import Recorder, Span
from heeler_llamaindex._dispatcher import Entered
from heeler_llamaindex._message_parts import is_mcp_error
from heeler_llamaindex._models import is_output_tool
from heeler_llamaindex._span_data import CODE_TOOLS, ROLE, ancestors, nearest, plain

_TOOL_NAME = "llamaindex.tool"
"""On the span of each method that a tool call passes through: the name of that tool."""


def begin_agent_call(span: Span, event: ToolCall) -> None:
    span.kind = "tool"
    span.name = plain(event.tool_name)
    span.call_id = plain(event.tool_id)
    span.input = plain(event.tool_kwargs)


def is_call(call: Entered) -> bool:
    return isinstance(call.instance, BaseTool) and call.method in ("__call__", "call", "acall")


def begin(recorder: Recorder, span: Span, call: Entered) -> None:
    if is_output_tool(call.instance):
        return
    name = span.attributes[_TOOL_NAME] = plain(call.instance.metadata.name or span.name)
    span.input = _arguments(call)
    if not _is_inner_layer(recorder, span, name):
        span.kind = "tool"
        span.name = name
        step = nearest(recorder, span, "step")
        if step and name in step.attributes.get(CODE_TOOLS, ()):
            step.attributes[CODE_TOOLS].remove(name)


def finish(recorder: Recorder, span: Span, result: Any) -> None:
    if span.kind == "tool":
        read_output(span, result)
    recorder.end(span)


def read_output(span: Span, output: Any) -> None:
    if not isinstance(output, ToolOutput):
        span.output = plain(output)
        return
    span.output = plain(output.content)
    if output.is_error or is_mcp_error(span.output, output.raw_output):
        span.status = "error"
        span.error = span.output or "the tool reported an error"


def _is_inner_layer(recorder: Recorder, span: Span, name: str) -> bool:
    """Say whether the enclosing span is the same call. A recursive call has other arguments."""
    outer = next((s for s in ancestors(recorder, span) if ROLE in s.attributes), None)
    if outer is None:
        return False
    if outer.attributes[ROLE] == "step":
        return outer.kind == "tool" and outer.name == name
    return outer.attributes.get(_TOOL_NAME) == name and outer.input.items() <= span.input.items()


def _arguments(call: Entered) -> Any:
    named = dict(call.arguments)
    positional = named.pop("args", ())
    keywords = named.pop("kwargs", {})
    return plain(arguments_by_name(call.instance, positional, named | keywords))


def arguments_by_name(
    tool: BaseTool, positional: Sequence[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Return a call's arguments as the model names them, without the workflow's context."""
    named = {}
    if given := [value for value in positional if not isinstance(value, Context)]:
        names = list(tool.metadata.get_parameters_dict().get("properties", ()))
        names += [f"arg{index}" for index in range(len(names), len(given))]
        named = dict(zip(names, given, strict=False))
    return named | {k: v for k, v in keywords.items() if not isinstance(v, Context)}
