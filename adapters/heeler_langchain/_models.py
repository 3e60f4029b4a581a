"""Model calls."""

from typing import Any

from heeler.plugin import OUTPUT_TOOL, PENDING, Message, Span, Usage, snapshot
from heeler_langchain._messages import read_messages
from heeler_langchain._provider_tools import awaiting_approval
from heeler_langchain._steps import Step, note

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "reason")
_NO_USAGE = (
    "a model reported no token usage; if it streams, build it with stream_usage=True (LangGraph's "
    'stream_mode="messages" makes it stream)'
)
_CACHED = (
    "a reply came from LangChain's cache, with the token counts of an earlier call; build the "
    "model with cache=False to measure usage"
)


def start(step: Step, prompts: list[Any]) -> None:
    span, metadata = step.span, step.details.get("metadata") or {}
    span.kind = "llm"
    span.model = snapshot(metadata.get("ls_model_name"))
    span.provider = snapshot(metadata.get("ls_provider"))
    [prompt] = prompts  # LangChain starts a run for each prompt of a batch
    span.input_messages = (
        [Message("user", snapshot(prompt))] if isinstance(prompt, str) else read_messages(prompt)
    )
    if structured := (step.details.get("options") or {}).get("ls_structured_output_format"):
        span.attributes["output_schema"] = snapshot((structured.get("schema") or {}).get("title"))


def end(step: Step, result: Any) -> None:
    span = step.span
    if not result.generations or not result.generations[0]:
        return
    generation = result.generations[0][0]
    message = getattr(generation, "message", None)
    facts = {**(result.llm_output or {}), **(generation.generation_info or {})}
    if message is None:
        span.output_messages = [Message("assistant", snapshot(generation.text))]
    else:
        facts.update(message.response_metadata)
        span.output_messages = read_messages([message])
        _note_special_calls(span, message)
    span.model = _first_text(facts, "model_name", "model") or span.model
    span.finish_reason = _first_text(facts.get("incomplete_details") or facts, *_FINISH_KEYS)
    counts = getattr(message, "usage_metadata", None)
    if counts and counts.get("total_cost") == 0:  # the only mark that a cache hit bears
        span.attributes["cache_hit"], span.gaps["usage"] = True, _CACHED
        return
    span.response_id = _first_text(facts, "id")
    span.usage = _usage(counts) if counts else _older_usage(facts.get("token_usage"))
    if span.usage is None:
        span.gaps["usage"] = _NO_USAGE


def _note_special_calls(span: Span, message: Any) -> None:
    if schema := span.attributes.get("output_schema"):
        for call in (call for reply in span.output_messages or () for call in reply.tool_calls):
            if call.name == schema:
                note(span, OUTPUT_TOOL, call.name, call.id)
    if not isinstance(message.content, str):
        for request in awaiting_approval(message.content_blocks):
            note(span, PENDING, request.get("name"), request.get("id"))


def _first_text(facts: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if isinstance(value := facts.get(key), str) and value:
            return str(snapshot(value))
    return None


def _usage(counts: dict[str, Any]) -> Usage:
    given = counts.get("input_token_details") or {}
    return Usage(
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        total_tokens=counts.get("total_tokens"),
        cache_read_tokens=_detail(given, "cache_read"),
        cache_write_tokens=_detail(given, "cache_creation"),
        reasoning_tokens=_detail(counts.get("output_token_details") or {}, "reasoning"),
    )


def _detail(details: dict[str, int], name: str) -> int | None:
    """A service tier goes in front of the name, as in ``priority_cache_read``."""
    for key, count in details.items():
        if key.endswith(name):
            return count
    return None


def _older_usage(counts: Any) -> Usage | None:
    """Text-completion models have no message to carry their usage."""
    if not isinstance(counts, dict) or not counts:
        return None
    return Usage(
        input_tokens=counts.get("prompt_tokens"),
        output_tokens=counts.get("completion_tokens"),
        total_tokens=counts.get("total_tokens"),
    )
