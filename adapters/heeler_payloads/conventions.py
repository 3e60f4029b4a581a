"""WRITE THIS DOCSTRING."""

import re
from typing import Any, Literal

from heeler.plugin import parse_json, parse_literal
from heeler_payloads.values import first

# FORMER MODULE conventions: Names that frameworks and their users keep to, in a live run and in an export alike.

QUESTION_KEYS = (
    "question", "query", "user_input", "user_message", "user_msg", "new_message", "message",
    "input", "prompt", "task", "query_str",
)  # fmt: skip
"""The keys under which an agent is given the user's words. Any other may as well be an id."""

Steering = Literal["ok", "paused", "incomplete"]

# They go by name, since the framework need not be installed.
_STEERING: dict[str, Steering] = {
    "GraphInterrupt": "paused",  # LangGraph
    "NodeInterrupt": "paused",
    "ParentCommand": "ok",
    "GraphBubbleUp": "incomplete",
    "WaitingForEvent": "paused",  # LlamaIndex
    "WorkflowDone": "ok",
    "ApprovalRequired": "paused",  # Pydantic AI
    "CallDeferred": "paused",
    "GeneratorExit": "incomplete",
}


def steering_of(exception: BaseException | str) -> Steering | None:
    """Return a span's status if an exception only pauses or hands over, and None for a failure.

    Text is the name of the exception's class, with or without its module.
    """
    if isinstance(exception, str):
        return _STEERING.get(exception.rpartition(".")[2])
    names = (kind.__name__ for kind in type(exception).__mro__)
    return next((_STEERING[name] for name in names if name in _STEERING), None)


# FORMER MODULE mcp: The result of an MCP tool, which clients pass on whole, inside any provider's own result.

_PRINTED_MCP_FAILURE = re.compile(
    r"(?s)(?:CallToolResult\()?(?:_?meta=(?:None|\{.*?\}),? )?content=\[.*\sis_?[eE]rror=True\b"
)


def mcp_failed(result: Any) -> bool:
    """Say whether a tool's result is MCP's own, with its error flag set."""
    value = parse_json(result)
    if isinstance(value, str) and "rror" in value:  # some writers print what is not JSON
        if _PRINTED_MCP_FAILURE.match(value):
            return True
        value = parse_literal(value)
    return first(value, "isError", "is_error") is True
