"""Telling Langfuse's objects apart, and from everyone else's."""

from typing import Any, Literal

from heeler.plugin import SpanKind
from heeler_langfuse._fields import names_of, word

Shape = Literal["observation", "trace", "download", "event", "score", "list"]

KINDS: dict[str, SpanKind] = {
    "GENERATION": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retrieval",
    "EMBEDDING": "embedding",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluation",
    "CHAIN": "custom",
    "SPAN": "custom",
    "EVENT": "custom",
}
_OBSERVATION_MARKS = {"parent_observation_id", "usage_details", "completion_start_time"}
_TRACE_MARKS = {"html_path", "bookmarked"}
_TRACE_FIELDS = {"project_id", "environment", "public", "tags", "release", "scores", "observations"}
_FIELDS_OF_A_TRACE = 3


def shape_of(value: Any) -> Shape | None:
    if isinstance(value, list):
        return "list" if any(map(shape_of, value[:2])) else None
    if not isinstance(value, dict):
        return None
    names = names_of(value)
    if "body" in names and str(value.get("type")).endswith(("-create", "-update", "sdk-log")):
        return "event"
    if _is_observation(value, names):
        return "observation"
    if {"id", "data_type", "source"} <= names and names & {"trace_id", "session_id"}:
        return "score"
    if isinstance(value.get("trace"), dict) and _holds_observations(value):
        return "download"
    return "trace" if _is_trace(value, names) else None


def _is_observation(value: dict[str, Any], names: set[str]) -> bool:
    if not {"id", "type"} <= names:
        return False
    if names & _OBSERVATION_MARKS:
        return True
    typed = isinstance(value["type"], str) and value["type"] in KINDS
    return typed and "start_time" in names and bool(names & {"trace_id", "level"})


def _is_trace(value: dict[str, Any], names: set[str]) -> bool:
    if "id" not in names or names & {"traces", "trace_id", "trace_ids"}:
        return False
    if _holds_observations(value):
        return True
    marked = bool(names & _TRACE_MARKS) or len(names & _TRACE_FIELDS) >= _FIELDS_OF_A_TRACE
    return "timestamp" in names and marked


def _holds_observations(value: dict[str, Any]) -> bool:
    listed = value.get("observations")
    return isinstance(listed, list) and any(
        isinstance(item, dict) and "id" in item and word(item.get("type")) in KINDS
        for item in listed[:2]
    )
