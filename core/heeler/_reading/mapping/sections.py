"""The sections that a mapping may have, and the fields of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._reading.mapping import values
from heeler._schema.spans import Gap


class Field(NamedTuple):
    read: Callable[[Any], Any]
    gap: Gap | None = None
    """What is unknown if its expression names something that is not there."""
    required: bool = False


FLAGS = ("error", "ok", "status", "approved")
OUTCOME = ("error", "ok", "status")
TOKENS = (
    "input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens",
    "reasoning_tokens",
)  # fmt: skip

_LABEL = Field(values.label)
_TIMES = {
    "started_at": Field(values.moment, "timing"),
    "ended_at": Field(values.moment, "timing"),
    "duration_ms": Field(values.amount, "timing"),
    "duration_s": Field(values.amount, "timing"),
}
_USAGE = dict.fromkeys(TOKENS, Field(values.count, "usage")) | {
    "model": _LABEL,
    "cost_usd": Field(values.amount, "cost"),
}


def _outcome(gap: Gap) -> dict[str, Field]:
    return {
        "error": Field(values.failure, gap),
        "ok": Field(values.flag, gap),
        "status": Field(values.status, gap),
    }


_RESULT = {
    "id": Field(values.label, "results"),
    "result": Field(values.anything, "results"),
    **_outcome("tool_errors"),
    **_TIMES,
}

SECTIONS: dict[str, dict[str, Field]] = {
    "run": {
        "id": _LABEL,
        "name": _LABEL,
        "session_id": _LABEL,
        "input": Field(as_text, "input"),
        "output": Field(as_text, "output"),
        "metadata": Field(values.fields),
        **_outcome("steps"),  # no other gap keeps a run's status from passing
        **_USAGE,
        **_TIMES,
    },
    "message": {
        "role": Field(values.role, required=True),
        "content": Field(as_text, "steps"),
    },
    "model_call": {
        "output": Field(as_text, "output"),
        **_outcome("steps"),
        **_USAGE,
        **_TIMES,
    },
    "tool_call": {
        "name": Field(values.label, required=True),
        "arguments": Field(values.anything, "arguments"),
        "approved": Field(values.flag, "steps"),
        **_RESULT,
    },
    "tool_result": {"name": Field(values.label, "results"), **_RESULT},
    "retrieval": {
        "query": Field(as_text),
        "documents": Field(values.listed, "results"),
        **_outcome("results"),
        **_TIMES,
    },
    "approval": {
        "id": Field(values.label, "steps"),
        "name": Field(values.label, "steps"),
        "approved": Field(values.flag, required=True),
    },
}
