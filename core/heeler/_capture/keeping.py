"""How much of a run's text is written to a store or a file.

"redacted" masks secrets, "hashes" leaves only hashes and sizes, and "all" changes nothing. Text
that is left out becomes a gap, so that no check passes for want of it.
"""

import re
from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Literal, get_args

from msgspec.structs import replace

from heeler._errors import BadArgumentError, unknown
from heeler._reading import limits
from heeler._registry import warn
from heeler._schema import digests
from heeler._schema.digests import TOO_LARGE
from heeler._schema.spans import Gap, Span
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._stores import ACTION_KEY

if TYPE_CHECKING:
    from heeler._scorers.base import Scorer
    from heeler._secrets.formats import Patterns

Keep = Literal["all", "redacted", "hashes"]
KEEP_KEY = "heeler.keep"
"""In a live run's metadata, "hashes" here says that it, or a run inside it, keeps only those."""
RECORDING_KEY = "heeler.recording"
"""In a replayed run's metadata, the id of the recording. Runs that share one are a single run."""

_TEXT_GAPS: tuple[Gap, ...] = ("input", "output", "arguments", "results", "steps")
_EXCEPTION_NAME = re.compile(r"[A-Z]\w{0,60}(?:Error|Exception|Interrupt|Exit)\b")
# Only these kinds of span keep their names. Any other may be named for a URL or a query.
_NAMED_IN_CODE = ("agent", "llm", "tool", "mcp")


def check_keep(keep: object) -> None:
    if keep not in get_args(Keep):
        raise BadArgumentError(unknown("value of keep", keep, get_args(Keep)), "keep")


def keeper(keep: Keep) -> Callable[[AgentTrace], AgentTrace]:
    return lambda trace: kept([trace], keep)[0]


def kept(
    turns: Sequence[AgentTrace], keep: Keep, secret: "Sequence[Patterns]" = ()
) -> list[AgentTrace]:
    """Return what may be written of a conversation's runs. ``secret`` has more patterns to mask.

    Later turns repeat earlier ones, so one turn's secrets, or its ``keep``, apply to them all.
    """
    if keep == "hashes" or any(turn.metadata.get(KEEP_KEY) == "hashes" for turn in turns):
        return list(map(without_text, turns))
    if keep == "all":
        return list(turns)
    from heeler._secrets.redaction import redacted

    return list(map(_with_input_rehashed, redacted(turns, secret)))


def masked_trace(
    trace: AgentTrace, *, keep: Keep = "redacted", masked_by: "Sequence[Scorer]" = ()
) -> AgentTrace:
    """Return a trace as Heeler would save it. What ``masked_by`` holds secret is masked too."""
    from heeler._secrets.masking import secret_patterns_of

    check_keep(keep)
    return kept([trace], keep, secret_patterns_of(masked_by))[0]


def without_text(trace: AgentTrace, why: str = digests.WITHHELD) -> AgentTrace:
    """Return a trace with no text. Fields are copied by name, so a new field cannot leak."""
    input_hash, output_length = digests.run_digest(trace)
    metadata = {
        ACTION_KEY: trace.metadata.get(ACTION_KEY),
        RECORDING_KEY: trace.metadata.get(RECORDING_KEY),
        digests.INPUT_HASH_KEY: input_hash,
        digests.OUTPUT_LENGTH_KEY: output_length,
        digests.CALLS_KEY: list(map(list, digests.call_digests(trace))) or None,
    }
    names = {s.name for s in trace.spans if s.kind in _NAMED_IN_CODE or s.id == trace.id}
    return AgentTrace(
        None,
        None,
        list(map(_call_without_text, trace.tool_calls)),
        total_tokens=trace.total_tokens,
        total_cost_usd=trace.total_cost_usd,
        total_latency_ms=trace.total_latency_ms,
        num_retries=trace.num_retries,
        metadata={key: value for key, value in metadata.items() if value is not None},
        id=trace.id,
        name=trace.name if trace.name in names else None,
        session_id=digests.hash_of(trace.session_id),
        status=trace.status,
        error=_error_type(trace.error),
        started_at=trace.started_at,
        input_tokens=trace.input_tokens,
        output_tokens=trace.output_tokens,
        history=list(map(_call_without_text, trace.history)),
        spans=list(map(_span_without_text, trace.spans)),
        tools_offered=trace.tools_offered,
        gaps=dict.fromkeys(trace.gaps, "it was not recorded") | _text_gaps(trace, why),
    )


def readable_line(trace: AgentTrace) -> bytes:
    """Return the stored form, without its text if Heeler could not read so large a record back."""
    if len(line := to_line(trace)) <= limits.RECORD_BYTES:
        return line
    most = limits.RECORD_BYTES // limits.MIB
    warn(f"the run {trace.id} is larger than {most} MiB, so it is saved without its text")
    return to_line(without_text(trace, TOO_LARGE))


def _with_input_rehashed(masked: AgentTrace) -> AgentTrace:
    """Hash the masked input, since a short password could be guessed from the original hash."""
    root = next((span for span in masked.spans if span.id == masked.id), None)
    if root is None or digests.INPUT_HASH_KEY not in masked.metadata:
        return masked
    input_hash = digests.hash_of(root.attributes.get(digests.ARGUMENTS_KEY, root.input))
    rehashed = copy(masked)
    rehashed.metadata = {**masked.metadata, digests.INPUT_HASH_KEY: input_hash}
    return rehashed


def _text_gaps(trace: AgentTrace, why: str) -> dict[Gap, str]:
    """Return the gaps that losing the text makes. Retrieved documents count as lost steps."""
    lost_steps = trace.documents or "steps" in trace.gaps
    return {gap: why for gap in _TEXT_GAPS if gap != "steps" or lost_steps}


def _call_without_text(call: ToolCall) -> ToolCall:
    return ToolCall(
        call.name,
        None,
        error=_error_type(call.error),
        id=call.id,
        status=call.status,
        iteration=call.iteration,
        started_at=call.started_at,
        ended_at=call.ended_at,
        approved=call.approved,
        span_id=call.span_id,
        namespace=call.namespace,
    )


def _span_without_text(span: Span) -> Span:
    return Span(
        id=span.id,
        kind=span.kind,
        name=span.name if span.kind in _NAMED_IN_CODE else span.kind,
        parent_id=span.parent_id,
        started_at=span.started_at,
        ended_at=span.ended_at,
        status=span.status,
        error=_error_type(span.error),
        model=span.model,
        provider=span.provider,
        usage=span.usage and replace(span.usage),
        usage_is_total=span.usage_is_total,
        finish_reason=span.finish_reason,
        call_id=span.call_id,
        approved=span.approved,
    )


def _error_type(error: str | None) -> str | None:
    """Keep only an exception's name, since its message often quotes the input."""
    if error is None:
        return None
    found = _EXCEPTION_NAME.match(error)
    return found[0] if found else "error"
