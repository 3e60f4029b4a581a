"""What each provider's word for the end of a reply means.

Spans keep the word as it was recorded. It is looked up here, whichever road it came by, so a
failure that one reader knows of is known to all.
"""

import re
from functools import lru_cache
from typing import Literal

from heeler._language.words import name_words
from heeler._schema.spans import Span

Ending = Literal["done", "tools", "limit", "filter", "paused", "failed"]

_WORDS: dict[Ending, tuple[str, ...]] = {
    "done": (
        "stop", "end_turn", "stop_sequence", "complete", "completed", "other",
        "finish_reason_unspecified",
    ),
    "tools": ("tool_call", "tool_calls", "toolcalls", "tool_use", "function_call"),
    "limit": (
        "length", "max_tokens", "max_output_tokens", "max_messages", "model_length",
        "model_context_window_exceeded", "reasoning_deadline_exceeded", "token_limit", "time_limit",
        "timeout", "limit_turns", "limit_output_tokens", "limit_total_tokens", "incomplete",
    ),
    "filter": (
        "content_filter", "content_filtered", "guardrail_intervened", "refusal", "safety",
        "recitation", "language", "blocklist", "prohibited_content", "spii", "image_safety",
        "image_prohibited_content", "image_recitation", "model_armor", "escalation",
        "pup_limited_disabled", "sensitive",
    ),
    # The reply is not over, and another request would go on with it.
    "paused": ("pause_turn", "server_timeout", "compaction", "continuation", "steered"),
    "failed": (
        "error", "failed", "cancelled", "schema_enforcement_failed", "malformed_function_call",
        "malformed_response", "malformed_model_output", "malformed_tool_use",
        "unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature", "no_image",
        "image_other", "abort", "aborted", "insufficient_system_resource",
    ),
}  # fmt: skip
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words}


def ending_of(call: Span) -> Ending | None:
    """Say how a model call's reply ended, or None if its finish reason is absent or unknown."""
    return _look_up(call.finish_reason) if call.finish_reason else None


def fail_by_finish_reason(span: Span) -> None:
    """Mark a model call as failed if its finish reason says so, which may be the only sign."""
    if span.kind == "llm" and span.status != "error" and ending_of(span) == "failed":
        span.status = "error"
        span.error = f"the model's reply ended with the finish reason {span.finish_reason!r}"


@lru_cache(maxsize=256)
def _look_up(reason: str) -> Ending | None:
    """Accept any case and separator, and reprs such as ``Reason.STOP`` or ``('stop',)``."""
    first = re.split(r"[,:]", reason)[0].strip("<([])'\" ")
    word = first.rpartition(".")[2].lower().replace("-", "_")
    return _ENDINGS.get(word, "failed" if "error" in name_words(reason) else None)
