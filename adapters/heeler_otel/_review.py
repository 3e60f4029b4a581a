"""What shows only once a trace's spans are seen together.

A dialect sees one span at a time. It cannot tell that a sub-agent has no steps inside it, or which
model call a fetched reply belongs to. Each review here concerns one framework or API, and looks at
the rest of the trace only if some span has that framework's marks.
"""

import re

from heeler.plugin import Span, parse_json
from heeler_otel._dialects.genai import FETCH_OPERATION, OPERATION
from heeler_payloads.openai_agents import infer_outcome
from heeler_payloads.openai_responses import is_hosted_tool

_STEP_KINDS = ("llm", "tool", "mcp")
_OPENINFERENCE = "openinference.span.kind"
_OUTPUT_FUNCTION = "heeler.output_function"  # Pydantic AI's dialect sets this
# The type of a call in an object as Python prints it, such as type='web_search_call'.
_PRINTED_TYPE = re.compile(r"\btype'?[:=] ?'(\w+_(?:call|tool_use))'")
# OpenInference names these spans of the OpenAI Agents SDK after their types.
_AGENTS_SDK_NAMES = ("response", "generation", "turn")
_EMPTY_AGENT = (
    "the agent {!r} ran, but its own steps are not in the record; instrument it, and export its "
    "spans with its caller's"
)
_UNKNOWN_TOOL = (
    "a model asked for a tool that did not run, and its name is hidden; stop hiding outputs"
)


def review(spans: list[Span], *, has_all_steps: bool = True) -> None:
    """Correct and complete a trace's translated spans.

    ``has_all_steps`` is false in a live run, where other hooks may have recorded more steps.
    """
    containers = [span for span in spans if span.kind not in _STEP_KINDS and span.status == "ok"]
    _report_missing_steps(containers, spans, has_all_steps=has_all_steps)
    for span in containers:
        if span.attributes.get(OPERATION) == FETCH_OPERATION:
            _move_fetched_reply(span, spans)
        elif span.name.endswith(".parse_agent_output"):
            _report_printed_calls(span)
    marked = [s for s in spans if s.name in _AGENTS_SDK_NAMES and _OPENINFERENCE in s.attributes]
    if marked:
        _infer_agents_sdk_outcomes(marked, spans)
    doubtful = [s for s in spans if s.status == "incomplete" and "tool_errors" in s.gaps]
    if doubtful:
        _review_possibly_blocked_calls(doubtful, spans)


def review_again(spans: list[Span]) -> None:
    """Decide anew which steps are missing, once the parts of a trace have been put together.

    The spans may be of any source, so only those that have OpenTelemetry's keys are judged.
    """
    containers = []
    for span in spans:
        had_gap = span.gaps.get("steps") in (_UNKNOWN_TOOL, _EMPTY_AGENT.format(span.name))
        if had_gap:
            del span.gaps["steps"]
        has_keys = _OPENINFERENCE in span.attributes or OPERATION in span.attributes
        if had_gap or (has_keys and span.kind not in _STEP_KINDS and span.status == "ok"):
            containers.append(span)
    _report_missing_steps(containers, spans, has_all_steps=True)


def review_output_functions(spans: list[Span]) -> None:
    """Leave one span for each call to an output function of Pydantic AI, with its arguments.

    A stream runs the function on each longer piece of one call's arguments, and only the last of
    those counts. The spans must be in start order.
    """
    model_call: Span | None = None
    latest: dict[str | None, Span] = {}
    for span in spans:
        if span.kind == "llm":
            model_call = span
            latest.clear()
        elif span.attributes.pop(_OUTPUT_FUNCTION, False):
            if earlier := latest.get(span.call_id):
                earlier.kind = "custom"
            latest[span.call_id] = span
            if model_call and model_call.output_messages:
                _name_lone_argument(span, parse_json(model_call.output_messages[-1].content))


def _name_lone_argument(span: Span, requested: object) -> None:
    """Give a lone argument its name from the model's request. The span has only its value."""
    if isinstance(requested, dict) and list(requested.values()) == [parse_json(span.input)]:
        span.input = requested


def _report_missing_steps(
    containers: list[Span], spans: list[Span], *, has_all_steps: bool
) -> None:
    if sub_agents := [span for span in containers if span.kind == "agent" and span.parent_id]:
        _report_empty_agents(sub_agents, spans, has_all_steps=has_all_steps)
    if tool_nodes := [span for span in containers if _is_tool_node(span)]:
        _report_unknown_tools(tool_nodes, spans)


def _report_empty_agents(agents: list[Span], spans: list[Span], *, has_all_steps: bool) -> None:
    """Give a gap to each sub-agent that has no steps, though it is remote or used a model."""
    with_steps = _ancestors_of(spans, _STEP_KINDS)
    model_calls = [span for span in spans if span.kind == "llm"]
    for agent in agents:
        # An agent's spans may have lost their parent, so their times count too.
        if agent.id in with_steps or any(_starts_during(call, agent) for call in model_calls):
            continue
        # Some vocabularies have no model calls at all, so an agent that only talks has no steps.
        lacks_model_calls = has_all_steps and model_calls and (agent.usage or agent.model)
        if lacks_model_calls or "server.address" in agent.attributes:
            agent.gaps["steps"] = _EMPTY_AGENT.format(agent.name)


def _is_tool_node(span: Span) -> bool:
    """Recognise OpenInference's span for the step of LangGraph or LlamaIndex that runs a call."""
    has_the_name = span.name == "tools" or span.name.endswith(".call_tool")
    return has_the_name and _OPENINFERENCE in span.attributes


def _report_unknown_tools(tool_nodes: list[Span], spans: list[Span]) -> None:
    """Give a gap to each tool node in which no tool ran, if the model's replies are hidden.

    Such a node is the only sign that the model called a tool which does not exist.
    """
    if not any(s.kind == "llm" and s.status == "ok" and s.output_messages is None for s in spans):
        return
    with_tools = _ancestors_of(spans, ("tool", "mcp"))
    for node in tool_nodes:
        if node.id not in with_tools:
            node.gaps["steps"] = _UNKNOWN_TOOL


def _report_printed_calls(step: Span) -> None:
    """Give a gap to a LlamaIndex step whose input shows a call to a hosted tool.

    Only this step's input has the provider's reply, and only as Python prints it.
    """
    for kind in _PRINTED_TYPE.findall(str(step.attributes.get("input.value"))):
        if kind.endswith("_tool_use") or is_hosted_tool(kind.removesuffix("_call")):
            step.gaps["steps"] = (
                f"the provider ran a tool ({kind}) that LlamaIndex's spans do not record; record "
                "the run with heeler.capture()"
            )
            return


def _move_fetched_reply(fetch: Span, spans: list[Span]) -> None:
    """Move a fetched reply to the model call that ran in the background, and so had none."""
    reply = fetch.output_messages
    fetch.output_messages = None
    call = next((s for s in spans if s.kind == "llm" and s.response_id == fetch.response_id), None)
    if call and fetch.response_id:
        if reply and not call.output_messages:
            call.output_messages = reply
            call.finish_reason = fetch.finish_reason
    elif any(message.tool_calls for message in reply or ()):
        fetch.gaps["steps"] = (
            f"span {fetch.id} fetched a reply with tool calls, whose model call is not in the "
            "record; put one span around the request and its fetching"
        )


def _infer_agents_sdk_outcomes(marked: list[Span], spans: list[Span]) -> None:
    """Infer how each function tool of the OpenAI Agents SDK ended.

    Such a tool's span is inside one named "turn", or in older releases, beside a model call.
    """
    parent_ids = {span.parent_id if span.kind == "llm" else span.id for span in marked}
    for span in spans:
        if (
            span.kind == "tool"
            and span.parent_id in parent_ids
            and _OPENINFERENCE in span.attributes
        ):
            infer_outcome(span)


def _review_possibly_blocked_calls(calls: list[Span], spans: list[Span]) -> None:
    """Settle the tool calls whose result may be the message of a guardrail that blocked them.

    A call that has steps inside it did run. For any other, the copies of its result in later
    prompts are marked as still running, so that they are not taken for proof of success.
    """
    with_steps = _ancestors_of(spans, _STEP_KINDS)
    for call in calls:
        if call.id in with_steps and call.ended_at and call.output is not None:
            call.status = "ok"
            del call.gaps["tool_errors"]
    outputs = [call.output for call in calls if call.status != "ok" and call.output is not None]
    for span in spans:
        for message in span.input_messages or ():
            if message.role == "tool" and message.status is None and message.content in outputs:
                message.status = "running"


def _ancestors_of(spans: list[Span], kinds: tuple[str, ...]) -> set[str]:
    """Return the ids of the spans that have a span of one of these kinds inside them."""
    parents = {span.id: span.parent_id for span in spans}
    found: set[str] = set()
    for ancestor in (span.parent_id for span in spans if span.kind in kinds):
        while ancestor is not None and ancestor not in found:
            found.add(ancestor)
            ancestor = parents.get(ancestor)
    return found


def _starts_during(span: Span, outer: Span) -> bool:
    if not (span.started_at and outer.started_at and outer.ended_at):
        return False
    return outer.started_at < span.started_at < outer.ended_at
