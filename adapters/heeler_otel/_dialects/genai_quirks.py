"""What particular instrumentations leave out of GenAI spans, or write in their own way.

The module has three parts: the tool calls and ids that several instrumentations lose, the spans of
Anthropic's SDK, and the spans of Strands Agents. A test's recording shows each of these quirks.
"""

import re
from copy import copy

from heeler.plugin import Message, Span, parse_json
from heeler_otel._attributes import Table, rename_prefix, take, take_text, text_or_none
from heeler_otel._messages import unwrap_blocks
from heeler_otel._offered_tools import HostedTool, report_hosted
from heeler_otel._step_values import read_mcp_flag
from heeler_payloads import CUT_OFF_GAP, result_text
from heeler_payloads.values import objects

STRANDS = "strands-agents"

# The provider's tools whose calls OpenTelemetry's own instrumentations write, by how their types
# begin. They leave out shells, patches and computer use, and Gemini's searches.
_WRITTEN_TOOLS = (
    "advisor", "code_execution", "code_interpreter", "file_search", "image_generation", "mcp",
    "tool_search", "web_fetch", "web_search",
)  # fmt: skip
_GEMINI = ("gemini", "vertex_ai", "gcp.gemini", "gcp.vertex_ai", "gcp.gen_ai")
_OPENLLMETRY_RESPONSES = "openai.response"
_USE_ANOTHER_RECORDER = "record the run with heeler.capture(), or with OpenInference"
# Gemini's calls have no ids, so one is made of the tool's name and the part's place in its message.
_MADE_UP_ID = re.compile(r"(.+)_\d+")

_ANTHROPIC_TOOL_SPANS = (
    "anthropic.tool_use",
    "anthropic.custom_tool_use",
    "anthropic.mcp_tool_use",
)
# With these requests, a model works on Anthropic's servers, and no span shows what it does.
_ANTHROPIC_REMOTE_WORK = (
    "anthropic.deployments.run",
    "anthropic.messages.batches.results",
    "anthropic.sessions.events.send",
    "anthropic.sessions.events.stream",
    "anthropic.sessions.threads.events.stream",
)
_ANTHROPIC_RENAMED = Table({"gen_ai.response.finish_reasons": ("anthropic.message.stop_reason",)})


def report_unwritten_calls(span: Span, hosted: tuple[HostedTool, ...], *, writes_all: bool) -> None:
    """Give the gap ``steps`` if the model may have called a tool that the span would not show."""
    if hosted and span.output_messages is None:
        report_hosted(span, [tool.kind for tool in hosted], "switch content capture on")
    elif hosted and not writes_all:
        report_hosted(
            span, [t.kind for t in hosted if not _is_written(t, span)], _USE_ANOTHER_RECORDER
        )
    elif span.name == _OPENLLMETRY_RESPONSES and span.status != "error":
        span.gaps["steps"] = (
            "OpenLLMetry records neither the offer of OpenAI's own tools, such as MCP servers, nor "
            f"calls to them; {_USE_ANOTHER_RECORDER}"
        )
    elif span.attributes.get("openai.api.type") == "responses" and _has_unlisted_hosted_call(span):
        span.gaps["steps"] = (
            f"span {span.id} used OpenAI's own tools without listing them, and would not show a "
            f"call to a shell; {_USE_ANOTHER_RECORDER}"
        )


def _has_unlisted_hosted_call(span: Span) -> bool:
    """Say whether a hosted tool ran, though the span lists no tools.

    A result inside the reply shows this, since only a tool that the provider runs has it there.
    """
    has_result = any(message.role == "tool" for message in span.output_messages or ())
    return has_result and span.tools_offered is None


def _is_written(tool: HostedTool, span: Span) -> bool:
    """Say whether the span's instrumentation is known to record calls to a hosted tool."""
    written = "code_execution" if span.provider in _GEMINI else _WRITTEN_TOOLS
    return tool.is_bare and tool.kind.startswith(written)


def forget_unmatched_call_ids(span: Span) -> None:
    """Drop the ids that differ between a call and its result, so the two are paired by name."""
    if span.provider not in _GEMINI and span.name != _OPENLLMETRY_RESPONSES:
        return
    if span.input_messages:  # other spans share these messages, so change copies
        span.input_messages = list(map(_copy_of, span.input_messages))
    messages = [*(span.input_messages or ()), *(span.output_messages or ())]
    tools_without_ids = set()
    for message in messages:
        for call in message.tool_calls:
            # OpenLLMetry gives a call the id of its item, which its result does not name.
            if str(call.id).startswith("fc_") or _tool_named_in(call.id) == call.name:
                call.id = None
                tools_without_ids.add(call.name)
    for message in messages:
        name = _tool_named_in(message.tool_call_id)
        if name in tools_without_ids:
            message.name = name
            message.tool_call_id = None


def _copy_of(message: Message) -> Message:
    own = copy(message)
    own.tool_calls = list(map(copy, message.tool_calls))
    return own


def _tool_named_in(call_id: str | None) -> str | None:
    """Return the tool's name in an id that was made up for Gemini: "pay" for "pay_0"."""
    match = _MADE_UP_ID.fullmatch(call_id or "")
    return match[1] if match else None


def is_anthropic_sdk_span(span: Span) -> bool:
    """Recognise the SDK's span for a request, for its tool runner or for a tool that it runs.

    OpenLLMetry's spans for the same client have the same prefix, but are no HTTP requests.
    """
    return span.name.startswith("anthropic.") and (
        "http.request.method" in span.attributes or span.name.startswith(_ANTHROPIC_TOOL_SPANS)
    )


def prepare_anthropic_sdk_span(span: Span) -> None:
    """Put the SDK's own attributes where the conventions have them."""
    attributes = span.attributes
    if "gen_ai.operation.name" not in attributes:
        span.kind = "api"  # such as counting tokens, which names a model too
    _ANTHROPIC_RENAMED.rename(attributes)
    rename_prefix(attributes, "anthropic.usage.", "gen_ai.usage.")
    if (blocks := take(attributes, "anthropic.tool_result.content")) is not None:
        attributes["gen_ai.tool.call.result"] = result_text(parse_json(blocks) or "")
    if span.kind == "llm" and _is_truncated(span):
        # The SDK keeps each message, and takes their parts away, the oldest first.
        prompt = objects(parse_json(attributes.get("gen_ai.input.messages")))
        attributes["gen_ai.input.messages"] = [m for m in prompt if m.get("parts")] or None


def correct_anthropic_sdk_span(span: Span) -> None:
    """Add the gaps and the status that only the SDK's own attributes show, after translation."""
    if span.name in _ANTHROPIC_REMOTE_WORK and span.status == "ok":
        span.gaps["steps"] = (
            f"the model's work for {span.name} is done on Anthropic's servers, and has no spans"
        )
    if span.kind == "tool":
        span.namespace = take_text(span.attributes, "anthropic.toolset.name")
    elif span.response_id and span.finish_reason is None and span.status == "ok":
        span.status = "incomplete"  # its stream was closed early
        span.gaps["steps"] = CUT_OFF_GAP
    if _is_truncated(span):
        _report_truncation(span)


def _is_truncated(span: Span) -> bool:
    return str(span.attributes.get("anthropic.content.truncated")).lower() == "true"


def _report_truncation(span: Span) -> None:
    why = (
        f"Anthropic's SDK left content out of span {span.id}; raise "
        "ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
    )
    if span.kind == "tool":
        span.output = None
        span.gaps["results"] = why
        if span.input is None:
            span.gaps["arguments"] = why
        return
    span.gaps["input"] = why
    if span.input_messages is None:  # the reply loses parts only once the prompt has none
        span.gaps |= {"output": why, "steps": why}
        for message in span.output_messages or ():
            if message.role == "assistant":
                message.content = None


def correct_strands_span(span: Span) -> None:
    """Correct the provider, status and content of a Strands span, after translation."""
    span.provider = None  # Strands gives its own name
    if span.kind == "tool":
        _correct_strands_tool(span)
    elif span.kind == "agent" and span.finish_reason == "interrupt":
        span.status = "paused"
        span.output_messages = None  # its text only lists the interrupts
    elif span.kind == "agent":
        for message in span.output_messages or ():
            if message.content:
                message.content = message.content.removesuffix("\n")
    if span.status == "ok" and "strands.cancellation.type" in span.attributes:
        span.status = "incomplete"


def _correct_strands_tool(span: Span) -> None:
    attributes = span.attributes
    take(attributes, "gen_ai.input.messages")
    match parse_json(take(attributes, "gen_ai.output.messages")):
        case [{"parts": [{"response": response}]}] if span.output is None:
            span.output = response
    span.output = text_or_none(unwrap_blocks(span.output))
    read_mcp_flag(span, span.output)
    outcome = attributes.get("gen_ai.tool.status", attributes.get("tool.status"))
    if span.status == "ok" and outcome == "error":
        span.status = "error"
        span.error = span.output
    elif span.status == "ok" and outcome is None and span.output is None:
        span.status = "paused"  # only an interrupt ends a tool's span without an outcome
