"""WRITE THIS DOCSTRING."""

import re
from typing import Any

from heeler.plugin import ANSWER_KEYS, OUTPUT_TOOL, PENDING, Message, Span, ToolRequest, as_text
from heeler_langsmith import _runs
from heeler_langsmith._records import RUN_TYPES
from heeler_langsmith._rows import decoded
from heeler_payloads import (
    QUESTION_KEYS,
    describe_request,
    is_reply,
    langgraph,
    read_messages,
    read_tool_result,
    read_usage,
    steering_of,
)
from heeler_payloads.langchain import NO_USAGE, arguments_of, fields_of
from heeler_payloads.langgraph import note_calls, retrieval_of, tool_message_in
from heeler_payloads.values import Json, in_snake_case, listed, mapping, objects

# FORMER MODULE _chains: An uploaded ``chain`` run: what an agent was asked and answered, and which calls wait.


def read_chain(span: Span, run: Json) -> None:
    inputs, outputs = run.get("inputs") or {}, run["outputs"] or {}
    if span.kind == "agent":
        _read_question(span, run, inputs)
        if mapping(unboxed(outputs)).get("__interrupt__") and span.status == "ok":
            span.status = "paused"
        if span.status == "ok" and outputs:
            _read_answer(span, run, outputs)
    if span.status == "paused":
        langgraph.note_calls(span, PENDING, waiting_in(inputs) or waiting_in(outputs))


def unboxed(payload: Any) -> Any:
    """LangSmith puts anything but a mapping under "input" or "output"."""
    return (
        next(iter(payload.values()))
        if list(mapping(payload)) in (["input"], ["output"])
        else payload
    )


def messages_in(payload: Any) -> list[Message]:
    return langgraph.messages_in(unboxed(payload))


def waiting_in(payload: Any) -> list[ToolRequest]:
    """Return the calls that a node was sent, or that end a state with no result."""
    value = unboxed(payload)
    sent = listed(value) or [mapping(value).get("tool_call", value)]
    if calls := [call for call in map(mapping, sent) if call.get("type") == "tool_call"]:
        return [ToolRequest(str(c.get("name")), c.get("args"), c.get("id")) for c in calls]
    return langgraph.unanswered(messages_in(payload))


def _read_question(span: Span, run: Json, inputs: Json) -> None:
    messages = messages_in(inputs)
    if any(message.role == "user" for message in messages):
        span.input_messages = messages
        return
    _runs.read_inputs(span, run)
    if span.input is None and not _is_function(run):
        keys = inputs if len(inputs) == 1 else QUESTION_KEYS
        span.input = next((inputs[key] for key in keys if isinstance(inputs.get(key), str)), None)
    span.input = span.input or None  # a chain that streams starts with an empty placeholder


def _read_answer(span: Span, run: Json, outputs: Json) -> None:
    result, messages = unboxed(outputs), messages_in(outputs)
    langgraph.read_structured_response(span, mapping(result), messages)
    if span.output is not None:
        return
    if failure := langgraph.failure_in(messages):
        span.status, span.error = "error", failure
    elif isinstance(outputs.get("output"), str) and outputs["output"].startswith(langgraph.STOPPED):
        span.status = "incomplete"
    elif _is_function(run) and isinstance(outputs.get("answer", outputs.get("output")), str):
        _runs.read_outputs(span, run)
    elif exchange := _last_exchange(messages):
        span.output_messages = exchange
    elif _is_function(run) or is_reply(result):
        _runs.read_outputs(span, run)
    elif not messages:
        span.output = _result_of(result, run.get("inputs") or {})


def _last_exchange(messages: list[Message]) -> list[Message]:
    """Return the last reply and the results after it. Earlier ones may be from earlier runs."""
    turn = messages[langgraph.turn_start(messages) :]
    return turn[max((i for i, m in enumerate(turn) if m.role == "assistant"), default=0) :]


def _result_of(result: Any, inputs: Json) -> Any:
    """Of a state, which holds the question too, take just the answer."""
    if not isinstance(result := arguments_of(result), dict):
        return result
    echoes_input = bool(inputs) and inputs.keys() <= result.keys()
    key = next((key for key in (*ANSWER_KEYS, "text") if result.get(key) is not None), None)
    if key and (echoes_input or key in ("output", "parsed") or len(result) == 1):
        answer = result[key]
        return read_messages([answer]).messages[-1].content if fields_of(answer) else answer
    return None if echoes_input else result


def _is_function(run: Json) -> bool:
    return bool(run["extra"]["metadata"].get("ls_method"))


# FORMER MODULE _tools: An uploaded ``tool`` run. LangChain wraps its arguments, and its result too.

_NO_OUTCOME = (
    "a tool run has no outputs, which is where LangChain shows a handled error; export them, and "
    "do not hide them"
)


def read_call(span: Span, run: Json) -> list[Span]:
    """Fill in a tool call, and return a span for the documents that it handed back."""
    extra, outputs = run["extra"], run["outputs"]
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
    span.output, span.call_id = result.content, span.call_id or result.tool_call_id
    if result.status == "error" and span.status == "ok":
        span.status, span.error = "error", result.content
    return retrieval_of(message.get("artifact"), f"{span.id}:documents", span.name, span)


def _read_arguments(span: Span, run: Json, *, is_langchain: bool) -> None:
    """Older releases have the arguments as they print, under "input", and JS has them as JSON."""
    is_function = run["extra"]["metadata"].get("ls_method") == "traceable" and not is_langchain
    if list(mapping(span.input)) == ["input"] and not is_function:
        given = decoded(span.input["input"])
        if is_langchain or isinstance(given, dict):
            span.input = given
    match span.input:
        case {"type": "tool_call", "args": arguments, "id": str(call_id)}:
            span.input, span.call_id = arguments, span.call_id or call_id


# FORMER MODULE _exported: The span of one run that has been uploaded. Unlike a live one, it may be LangChain's.

# Python begins an error with the exception's name. JS puts the message first, and then the stack.
_EXCEPTION = r"(?:\A|\n\n)(?:[\w.]{1,80}\.)?(\w{1,40})(?=[(:]|\Z)"
_ANTHROPICS_TOOLS = ("web_", "code_execution", "tool_search", "advisor")
_HOSTED_CALLS_DROPPED = (
    "a model was offered tools that its provider runs, whose calls LangSmith's wrapper leaves out "
    "of its upload; check the run with heeler.capture()"
)
_STOPPED = ("interrupted", "cancelled")


def read_run(span: Span, run: Json) -> list[Span]:
    """Fill in a span that has its ids, kind and times. Return the steps found inside it."""
    run_type, outputs = run.get("run_type"), run.get("outputs") or None
    _read_status(span, run)
    if run_type not in RUN_TYPES:
        what = f"the unknown type {run_type!r}" if run_type else "no type, so its post may be lost"
        span.gaps["steps"] = f"the run {span.name!r} has {what}"
    # What chains and prompts pass around is large, and repeats what the steps themselves record.
    is_read = span.kind in ("llm", "tool", "retrieval")
    run = run | {"outputs": outputs, "error": None}
    steps = _runs.read_inputs(span, run if is_read else run | {"inputs": None})
    if span.kind == "tool":
        return read_call(span, run)
    if span.kind in ("agent", "custom"):
        read_chain(span, run)
    if is_read and outputs:
        steps += _runs.read_outputs(span, run)
    elif span.kind == "llm":
        span.usage = read_usage(
            run["extra"]["metadata"].get("usage_metadata"), _runs.counted_usage(run)
        )
    if span.kind == "llm":
        _complete_model_call(span, run)
    elif span.kind == "agent":
        span.usage = read_usage(_runs.counted_usage(run))
    return steps


def _read_status(span: Span, run: Json) -> None:
    error = (
        as_text(run["error"]).partition("Traceback (most recent")[0].strip()
        if run.get("error")
        else None
    )
    named = map(steering_of, re.findall(_EXCEPTION, error or ""))
    status = run.get("status")
    if steered := next(filter(None, named), None):
        span.status, span.error = steered, None
    elif error is not None or status == "error":
        span.status, span.error = "error", error or None
    elif status in _STOPPED:
        span.status = "paused" if status == "interrupted" else "incomplete"
    elif is_unfinished(run):
        span.status = "incomplete"


def is_unfinished(run: Json) -> bool:
    if any(run.get(key) for key in ("end_time", "outputs", "error")):
        return False
    return bool(run.get("status", "pending" if "start_time" in run else None) == "pending")


def _complete_model_call(call: Span, run: Json) -> None:
    extra = run["extra"]
    metadata, parameters = extra["metadata"], mapping(extra.get("invocation_params"))
    describe_request(call, parameters)
    if call.status == "error":  # LangChain records an empty reply for it
        if not any(reply.tool_calls for reply in call.output_messages or ()):
            call.output_messages = None
    elif call.usage is None and "generations" in (run["outputs"] or ()):
        call.gaps.setdefault("usage", NO_USAGE)
    if _drops_hosted_calls(run):
        call.gaps.setdefault("steps", _HOSTED_CALLS_DROPPED)
    formats = (
        place.get("ls_structured_output_format")
        for place in (mapping(extra.get("options")), metadata)
    )
    if name := _schema_name(next(filter(None, formats), None)):
        asked = (request for reply in call.output_messages or () for request in reply.tool_calls)
        note_calls(call, OUTPUT_TOOL, [request for request in asked if request.name == name])


def _drops_hosted_calls(run: Json) -> bool:
    """``wrap_gemini`` and ``wrap_anthropic`` upload a reply as a chat message, in part.

    The first keeps only text and function calls. The second does so if there is a function call.
    """
    request, reply = mapping(run.get("inputs")), mapping(run["outputs"])
    provider = run["extra"]["metadata"].get("ls_provider")
    if provider == "google" and "role" in reply:
        tools = objects(mapping(request.get("config")).get("tools"))
        return any(in_snake_case(tool).keys() - {"function_declarations"} for tool in tools)
    if provider == "anthropic" and reply.get("tool_calls"):
        kinds = (str(tool.get("type")) for tool in objects(request.get("tools")))
        return bool(request.get("mcp_servers")) or any(
            k.startswith(_ANTHROPICS_TOOLS) for k in kinds
        )
    return False


def _schema_name(output_format: Any) -> Any:
    schema = mapping(mapping(output_format).get("schema"))
    return schema.get("title") or (mapping(schema.get("function")) or schema).get("name")
