"""The spans that dumps become: a root, and model calls, tool calls and retrievals under it.

In a chat history, each assistant message is one model call. An engine's response has no model
calls, only its answer and its sources.
"""

from typing import Any

from heeler.plugin import Run, Span, SpanKind, Unwrapped, as_text
from heeler_llamaindex._dumps.messages import read_messages, text_of
from heeler_llamaindex._dumps.shapes import kind_of
from heeler_llamaindex._message_parts import get, is_mcp_error, text_at
from heeler_llamaindex._replies import read_raw
from heeler_payloads import QUESTION_KEYS, Transcript
from heeler_payloads.values import objects

_NO_FLAG = "this dump does not say which tools failed; log the agent's ToolCallResult events"
_SUB_AGENT = (
    "a tool returned the output of a sub-agent, whose steps a dump leaves out; record the run with "
    "heeler.capture()"
)


def new_run(metadata: dict[str, Any], fallback_id: str) -> Run:
    """Return a run with only a root. ``metadata`` is the log's fields, which may have the input."""
    ids = Unwrapped({}, metadata)
    root = Span(id="run", kind="agent", name="conversation")
    root.input = next(filter(None, (text_at(metadata, key) for key in QUESTION_KEYS)), None)
    if error := metadata.get("error"):
        root.status = "error"
        root.error = as_text(error)
    return Run(
        id=ids.run_id or fallback_id, spans=[root], session_id=ids.session_id, metadata=metadata
    )


def add_history(run: Run, raw: list[Any]) -> None:
    transcript = Transcript(run)
    # A tool that returns directly has its result repeated, as if the model had said it.
    direct = raw[-1] if get(raw[-1], "additional_kwargs", "tool_call_id") else None
    messages = read_messages(raw, run)
    for message in messages:
        if message.role != "assistant" or (direct and message is messages[-1]):
            transcript.add_to_prompt([message])
        else:
            transcript.add_call([message])
    transcript.close()
    if any(message.role == "user" for message in messages):
        run.spans[0].input = None  # the user's own message outranks a field of the log
    # Usage is in the raw replies, which can be matched up only if none was split into steps.
    replies = [item for item in raw if get(item, "role") == "assistant"]
    if len(replies) == len(transcript.calls):
        for call, reply in zip(transcript.calls, replies, strict=True):
            run.spans += read_raw(call, objects([reply.get("raw")]), reply.get("additional_kwargs"))


def add_engine_response(run: Run, response: dict[str, Any]) -> None:
    """Read what a query engine, a chat engine or an agent from before workflows returned."""
    run.spans[0].output = response["response"]
    sources = response.get("sources")
    # A chat engine with context lists its retrieval among its tools.
    calls = [source for source in sources or () if get(source, "tool_name") != "retriever"]
    for call in calls:
        span = add_span(run, "tool", text_at(call, "tool_name") or "unknown")
        span.input = _arguments(get(call, "raw_input"))
        finish_tool(span, call)
        if span.name == "unknown":
            run.gaps["steps"] = "the response has a source that is not a ToolOutput's fields"
    if response["source_nodes"] or sources is None or len(calls) < len(sources):
        _add_documents(run, response["source_nodes"] or ())
    if response.get("tool_calls") and not calls:
        run.gaps["steps"] = "the record has tool calls beside its response, which were not read"
    run.lists_all_calls = sources is not None


def add_span(run: Run, kind: SpanKind, name: str) -> Span:
    run.spans.append(Span(id=f"{kind}-{len(run.spans)}", parent_id="run", kind=kind, name=name))
    return run.spans[-1]


def finish_tool(span: Span, output: Any) -> None:
    """Read a ToolOutput into a tool's span.

    Older versions, which have no ``blocks``, leave ``is_error`` false when a tool raises. So those
    give the gap ``tool_errors``.
    """
    span.status = "ok"
    span.output = text_of(output) if isinstance(output, dict) else output
    returned = get(output, "raw_output")
    if kind_of(returned) == "output":
        span.gaps["steps"] = _SUB_AGENT
    if get(output, "is_error") or is_mcp_error(text_of(output), returned):
        span.status = "error"
        span.error = span.output or "the tool reported an error"
    elif get(output, "is_error") is None or get(output, "blocks") is None:
        span.gaps["tool_errors"] = _NO_FLAG


def _add_documents(run: Run, nodes: Any) -> None:
    add_span(run, "retrieval", "source nodes").attributes["documents"] = list(map(_document, nodes))


def _arguments(raw_input: Any) -> Any:
    """Take keyword arguments out of the ``{"args": [], "kwargs": {...}}`` that a ToolOutput has."""
    if not isinstance(get(raw_input, "kwargs"), dict) or raw_input.keys() - {"args", "kwargs"}:
        return raw_input
    return raw_input if raw_input.get("args") else raw_input["kwargs"]


def _document(found: Any) -> dict[str, Any]:
    """Return a source node as a document, without its embedding."""
    if not isinstance(found, dict):
        return {"content": as_text(found)}
    node = found["node"] if isinstance(found.get("node"), dict) else found
    metadata = node.get("metadata") or node.get("extra_info")
    if not isinstance(metadata, dict):
        metadata = {}
    if source := text_at(node, "relationships", "1", "node_id"):  # "1" is NodeRelationship.SOURCE
        metadata = {"ref_doc_id": source} | metadata
    text = text_at(node, "text") or text_at(node, "text_resource", "text")
    return {
        "id": text_at(node, "id_") or text_at(node, "node_id") or text_at(node, "id"),
        "content": text or node.get("content"),
        "metadata": dict(metadata),
        "score": found.get("score"),
    }
