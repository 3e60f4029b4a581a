"""Conventions of frameworks that several adapters must know, whatever the provider.

These are the keys under which an agent is given its question, the exceptions by which a framework
pauses a run, and the error flag of an MCP tool's result.
"""

import re
from typing import Any, Literal

from heeler.plugin import parse_json, parse_literal
from heeler_payloads.values import first

QUESTION_KEYS = (
    "question", "query", "user_input", "user_message", "user_msg", "new_message", "message",
    "input", "prompt", "task", "query_str",
)  # fmt: skip
"""The keys under which an agent is given the user's words. Another key may hold only an id."""

_Status = Literal["ok", "paused", "incomplete"]

# The exceptions that are control flow, and not failures. They go by name, since the framework need
# not be installed.
_CONTROL_FLOW: dict[str, _Status] = {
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
# MCP's result as Python prints it, with its flag set: "meta=None content=[...] isError=True".
_PRINTED_MCP_FAILURE = re.compile(
    r"(?s)(?:CallToolResult\()?(?:_?meta=(?:None|\{.*?\}),? )?content=\[.*\sis_?[eE]rror=True\b"
)


def control_flow_status(exception: BaseException | str) -> _Status | None:
    """Return a span's status if an exception only pauses or hands over, and None for a failure.

    Text is the name of the exception's class, with or without its module.
    """
    if isinstance(exception, str):
        return _CONTROL_FLOW.get(exception.rpartition(".")[2])
    names = (kind.__name__ for kind in type(exception).__mro__)
    return next((_CONTROL_FLOW[name] for name in names if name in _CONTROL_FLOW), None)


def mcp_failed(result: Any) -> bool:
    """Say whether a tool's result is MCP's own, with its error flag set.

    Clients pass such a result on whole, so it may be inside any provider's own result.
    """
    if not may_have_mcp_flag(result):
        return False
    value = parse_json(result)
    if isinstance(value, str):  # some writers print what is not JSON
        if _PRINTED_MCP_FAILURE.match(value):
            return True
        value = parse_literal(value)
    return first(value, "isError", "is_error") is True


def may_have_mcp_flag(result: Any) -> bool:
    """Rule out text that has neither ``isError`` nor ``is_error``, to save decoding it."""
    return not isinstance(result, str) or "rror" in result
