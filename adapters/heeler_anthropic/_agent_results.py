"""What the result line of Claude Code or the Claude Agent SDK says about its run."""

from typing import Any

from heeler.plugin import Message, Run, Usage, as_text
from heeler_anthropic._blocks import Json, blocks_of, text_at
from heeler_anthropic._lines import Line
from heeler_anthropic._messages import read_usage

_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def denied_calls(lines: list[Line]) -> set[str | None]:
    """Return the ids of the calls that were refused permission."""
    denials: list[Any] = []
    for line in lines:
        fields = line.fields
        denials += fields.get("permission_denials") or ()
        if fields.get("subtype") == "permission_denied":
            denials.append(fields)
        if line.message and text_at(fields.get("permissionDecision"), "decision") == "reject":
            denials += blocks_of(line.message.get("content"))
    return {text_at(denial, "tool_use_id") for denial in denials}


def apply_result(run: Run, result: Json, previous: Json) -> None:
    """``previous`` is the result of the session's run before this one, or is empty."""
    root, subtype = run.spans[0], text_at(result, "subtype") or ""
    if result.get("is_error") or subtype.startswith("error"):
        errors = "; ".join(map(as_text, result.get("errors") or ()))
        root.status, root.error = "error", errors or text_at(result, "result") or subtype
    elif str(result.get("terminal_reason")).startswith("aborted"):
        root.status = "incomplete"
    elif (answer := result.get("structured_output")) is not None or (
        answer := result.get("result")
    ):
        root.output = answer
        if root.output_messages:
            root.output_messages.append(Message("assistant", as_text(answer)))
    if isinstance(deferred := result.get("deferred_tool_use"), dict):
        for tool in (span for span in run.spans[1:] if span.call_id == deferred.get("id")):
            tool.status = "paused"
    if isinstance(duration := result.get("duration_ms"), int | float):
        run.latency_ms = duration
    delegated = any(span.kind == "agent" for span in run.spans[1:])
    root.usage = _usage(result, previous, delegated=delegated)
    root.usage_is_total = root.usage is not None


def _usage(result: Json, previous: Json, *, delegated: bool) -> Usage | None:
    """``usage`` is this run's, without sub-agents. The cost and the counts by model have those,
    but in newer releases go on from the session's earlier runs.
    """
    own = read_usage(result.get("usage"))
    spent, before = _spent(result), _spent(previous)
    if spent["output_tokens"] >= before["output_tokens"] + ((own and own.output_tokens) or 1):
        spent = {key: spent[key] - before[key] for key in spent}
    if since := result.get("model_usage_since_last_result"):
        spent = _sums(since) | {"cost": _sum(since, "costUSD")}
    usage = read_usage(spent) if delegated else own
    if usage:
        usage.cost_usd = round(spent["cost"], 12) or None
    return usage


def _spent(result: Json) -> dict[str, float]:
    by_model = result.get("modelUsage") or result.get("model_usage")
    return _sums(by_model) | {"cost": _sum({"": result}, "total_cost_usd")}


def _sums(by_model: Any) -> dict[str, float]:
    return {ours: _sum(by_model, theirs) for ours, theirs in _COUNTS.items()}


def _sum(by_model: Any, key: str) -> float:
    entries = by_model.values() if isinstance(by_model, dict) else ()
    values = (entry.get(key) for entry in entries if isinstance(entry, dict))
    return sum(value for value in values if isinstance(value, int | float))
