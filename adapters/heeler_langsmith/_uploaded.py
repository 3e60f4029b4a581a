"""The span of one run that has been uploaded.

Unlike a live run, an uploaded one may come from LangChain or LangGraph, which wrap a tool's
arguments and result, and pass a whole state through each chain. And its error is only text, which
may be that of an exception that paused the run and was no failure.
"""

import re
from typing import Any

from heeler.plugin import ANSWER_KEYS, OUTPUT_TOOL, PENDING, Message, Span, ToolRequest, as_text
from heeler_langsmith import _runs
from heeler_langsmith._rows import RUN_TYPES, decoded
from heeler_payloads import (
    QUESTION_KEYS,
    control_flow_status,
    describe_request,
    is_reply,
    langgraph,
    read_messages,
    read_tool_result,
    read_usage,
)
from heeler_payloads.langchain import NO_USAGE, arguments_of, fields_of
from heeler_payloads.langgraph import retrieval_of, tool_message_in
from heeler_payloads.values import Json, in_snake_case, listed, mapping, objects

_NO_OUTCOME = (
    "a tool run has no outputs, which is where LangChain shows a handled error; export them, and "
    "do not hide them"
)

# Python begins an error with the exception's name. JavaScript has it after the message.
_EXCEPTION_NAME = r"(?:\A|\n\n)(?:[\w.]{1,80}\.)?(\w{1,40})(?=[(:]|\Z)"
_ANTHROPIC_HOSTED_TOOLS = ("web_", "code_execution", "tool_search", "advisor")
_HOSTED_CALLS_DROPPED = (
    "a model was offered tools that its provider runs, whose calls LangSmith's wrapper leaves out "
    "of its upload; check the run with heeler.capture()"
)


def read_run(span: Span, run: Json) -> list[Span]:
    """Fill in a span that has its ids, kind and times. Return the steps found inside it."""
    run_type = run.get("run_type")
    outputs = run.get("outputs") or None
    _read_status(span, run)
    if run_type not in RUN_TYPES:
        what = f"the unknown type {run_type!r}" if run_type else "no type, so its post may be lost"
        span.gaps["steps"] = f"the run {span.name!r} has {what}"
    # What chains and prompts pass around is large, and repeats what the steps themselves record.
    has_own_content = span.kind in ("llm", "tool", "retrieval")
    run = run | {"outputs": outputs, "error": None}
    steps = _runs.read_inputs(span, run if has_own_content else run | {"inputs": None})
    if span.kind == "tool":
        return _read_tool_call(span, run)
    if span.kind in ("agent", "custom"):
        _read_chain(span, run)
    if has_own_content and outputs:
        steps += _runs.read_outputs(span, run)
    elif span.kind == "llm":
        stated = run["extra"]["metadata"].get("usage_metadata")
        span.usage = read_usage(stated, _runs.service_usage(run))
    if span.kind == "llm":
        _complete_model_call(span, run)
    elif span.kind == "agent":
        span.usage = read_usage(_runs.service_usage(run))
    return steps


def _read_status(span: Span, run: Json) -> None:
    error = None
    if run.get("error"):
        error = as_text(run["error"]).partition("Traceback (most recent")[0].strip()
    exceptions = re.findall(_EXCEPTION_NAME, error or "")
    status = run.get("status")
    if control_status := next(filter(None, map(control_flow_status, exceptions)), None):
        span.status = control_status
        span.error = None
    elif error is not None or status == "error":
        span.status = "error"
        span.error = error or None
    elif status == "interrupted":
        span.status = "paused"
    elif status == "cancelled" or is_unfinished(run):
        span.status = "incomplete"


def is_unfinished(run: Json) -> bool:
    if any(run.get(key) for key in ("end_time", "outputs", "error")):
        return False
    return bool(run["status"] == "pending") if "status" in run else "start_time" in run


def _complete_model_call(call: Span, run: Json) -> None:
    describe_request(call, mapping(run["extra"].get("invocation_params")))
    requests = [request for reply in call.output_messages or () for request in reply.tool_calls]
    if call.status == "error":
        if not requests:  # LangChain records an empty reply for a failed call
            call.output_messages = None
    elif call.usage is None and "generations" in (run["outputs"] or ()):
        call.gaps.setdefault("usage", NO_USAGE)
    if _drops_hosted_calls(run):
        call.gaps.setdefault("steps", _HOSTED_CALLS_DROPPED)
    if name := _output_schema_name(run["extra"]):
        langgraph.note_calls(call, OUTPUT_TOOL, [r for r in requests if r.name == name])


def _drops_hosted_calls(run: Json) -> bool:
    """Say whether the upload may lack calls to tools that the provider ran.

    ``wrap_gemini`` uploads only the text and the function calls of a reply. ``wrap_anthropic`` does
    the same if the reply has a function call.
    """
    request = mapping(run.get("inputs"))
    reply = mapping(run["outputs"])
    provider = run["extra"]["metadata"].get("ls_provider")
    if provider == "google" and "role" in reply:
        tools = objects(mapping(request.get("config")).get("tools"))
        return any(in_snake_case(tool).keys() - {"function_declarations"} for tool in tools)
    if provider == "anthropic" and reply.get("tool_calls"):
        kinds = (str(tool.get("type")) for tool in objects(request.get("tools")))
        has_hosted = any(kind.startswith(_ANTHROPIC_HOSTED_TOOLS) for kind in kinds)
        return has_hosted or bool(request.get("mcp_servers"))
    return False


def _output_schema_name(extra: Json) -> Any:
    """Return the name of the schema for structured output, which the model calls as a tool."""
    key = "ls_structured_output_format"
    output_format = mapping(extra.get("options")).get(key) or extra["metadata"].get(key)
    schema = mapping(mapping(output_format).get("schema"))
    return schema.get("title") or (mapping(schema.get("function")) or schema).get("name")


def _read_tool_call(span: Span, run: Json) -> list[Span]:
    """Fill in a tool call, and return a span for the documents that it handed back."""
    extra = run["extra"]
    outputs = run["outputs"]
    call_id = extra.get("tool_call_id") or extra["metadata"].get("tool_call_id")
    span.call_id = call_id if isinstance(call_id, str) else None
    message = tool_message_in(mapping(outputs).get("output", outputs), span.call_id)
    is_langchain = bool(call_id or message or "color" in extra)
    _read_arguments(span, run, is_langchain=is_langchain)
    if message is None:
        _runs.read_outputs(span, run)
        if not outputs and span.status == "ok" and (is_langchain or "status" not in run):
            span.gaps["tool_errors"] = _NO_OUTCOME
        return []
    result = read_tool_result(message)
    span.output = result.content
    span.call_id = span.call_id or result.tool_call_id
    if result.status == "error" and span.status == "ok":
        span.status = "error"
        span.error = result.content
    return retrieval_of(message.get("artifact"), f"{span.id}:documents", span.name, span)


def _read_arguments(span: Span, run: Json, *, is_langchain: bool) -> None:
    """Unwrap arguments under "input": a repr in older releases, and JSON from JavaScript."""
    is_function = run["extra"]["metadata"].get("ls_method") == "traceable" and not is_langchain
    if list(mapping(span.input)) == ["input"] and not is_function:
        given = decoded(span.input["input"])
        if is_langchain or isinstance(given, dict):
            span.input = given
    match span.input:
        case {"type": "tool_call", "args": arguments, "id": str(call_id)}:
            span.input = arguments
            span.call_id = span.call_id or call_id


def _read_chain(span: Span, run: Json) -> None:
    """Read what an agent was asked and what it answered, and which calls wait at a pause."""
    inputs = run.get("inputs") or {}
    outputs = run["outputs"] or {}
    if span.kind == "agent":
        _read_question(span, run, inputs)
        if mapping(unwrapped(outputs)).get("__interrupt__") and span.status == "ok":
            span.status = "paused"
        if span.status == "ok" and outputs:
            _read_answer(span, run, outputs)
    if span.status == "paused":
        langgraph.note_calls(span, PENDING, waiting_calls(inputs) or waiting_calls(outputs))


def _read_question(span: Span, run: Json, inputs: Json) -> None:
    messages = messages_in(inputs)
    if any(message.role == "user" for message in messages):
        span.input_messages = messages
        return
    _runs.read_inputs(span, run)
    if span.input is None and not _is_traceable(run):
        keys = inputs if len(inputs) == 1 else QUESTION_KEYS
        span.input = next((inputs[key] for key in keys if isinstance(inputs.get(key), str)), None)
    span.input = span.input or None  # a chain that streams starts with an empty placeholder


def _read_answer(span: Span, run: Json, outputs: Json) -> None:
    result = unwrapped(outputs)
    messages = messages_in(outputs)
    langgraph.read_structured_response(span, mapping(result), messages)
    if span.output is not None:
        return
    if failure := langgraph.failure_in(messages):
        span.status = "error"
        span.error = failure
    elif isinstance(outputs.get("output"), str) and outputs["output"].startswith(langgraph.STOPPED):
        span.status = "incomplete"
    elif _is_traceable(run) and isinstance(outputs.get("answer", outputs.get("output")), str):
        _runs.read_outputs(span, run)
    elif exchange := _last_exchange(messages):
        span.output_messages = exchange
    elif _is_traceable(run) or is_reply(result):
        _runs.read_outputs(span, run)
    elif not messages:
        span.output = _result_of(result, run.get("inputs") or {})


def _last_exchange(messages: list[Message]) -> list[Message]:
    """Return the last reply and the results after it. Earlier ones may be from earlier runs."""
    turn = messages[langgraph.turn_start(messages) :]
    replies = [index for index, message in enumerate(turn) if message.role == "assistant"]
    return turn[max(replies, default=0) :]


def _result_of(result: Any, inputs: Json) -> Any:
    """Return the answer in a chain's result, which may be a state that holds the question too."""
    result = arguments_of(result)
    if not isinstance(result, dict):
        return result
    echoes_input = bool(inputs) and inputs.keys() <= result.keys()
    key = next((key for key in (*ANSWER_KEYS, "text") if result.get(key) is not None), None)
    if key and (echoes_input or key in ("output", "parsed") or len(result) == 1):
        answer = result[key]
        return read_messages([answer]).messages[-1].content if fields_of(answer) else answer
    return None if echoes_input else result


def _is_traceable(run: Json) -> bool:
    """Say whether a run is of the user's own marked code, and not of a LangChain chain."""
    return bool(run["extra"]["metadata"].get("ls_method"))


def unwrapped(payload: Any) -> Any:
    """Undo LangSmith's wrapping: it puts anything but a mapping under "input" or "output"."""
    if list(mapping(payload)) in (["input"], ["output"]):
        return next(iter(payload.values()))
    return payload


def messages_in(payload: Any) -> list[Message]:
    return langgraph.messages_in(unwrapped(payload))


def waiting_calls(payload: Any) -> list[ToolRequest]:
    """Return the calls that a node was sent, or that end a state with no result."""
    value = unwrapped(payload)
    sent = listed(value) or [mapping(value).get("tool_call", value)]
    if calls := [call for call in map(mapping, sent) if call.get("type") == "tool_call"]:
        return [ToolRequest(str(c.get("name")), c.get("args"), c.get("id")) for c in calls]
    return langgraph.unanswered(messages_in(payload))
