"""What the findings and checks would be, had a step given something else.

Nothing is run. The value is changed in a copy of the spans, and in every later prompt that repeats
it, and the copy is assembled and analysed again. A step that may have changed the world is refused
unless the user insists, since a replay cannot undo that.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast, get_args

from heeler._assembly.assemble import assemble
from heeler._errors import HeelerError, unknown
from heeler._json import as_text, loads, parse_json
from heeler._results.result import ScoreResult
from heeler._schema.spans import Message, Run, Span, SpanStatus
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer, score_safely
from heeler._secrets.masking import Masker
from heeler._secrets.redaction import Redactor
from heeler._text import listing
from heeler_toolkit._diagnosis.analysis import apply_rules, valid_checks
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node

Safety = Literal["READ_ONLY", "WRITE", "DESTRUCTIVE", "UNKNOWN"]
_READ_ONLY_KINDS = ("retrieval", "embedding", "reranking", "llm", "prompt")
_TEXT_FIELDS = ("error", "model", "finish_reason")
_SPAN_FIELDS = ("input", "output", "status", *_TEXT_FIELDS)


class CheckChange(NamedTuple):
    """A check's result on the recorded trace, and on the changed copy."""

    kind: str
    before: ScoreResult
    after: ScoreResult


@dataclass(eq=False)
class Replay:
    """The changed copy, the findings that ``cleared`` or ``appeared``, and every check."""

    trace: AgentTrace
    cleared: list[Finding]
    appeared: list[Finding]
    checks: list[CheckChange]
    errors: dict[str, str]
    _original: AgentTrace | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON data, with secrets masked."""
        changes = {
            "cleared": list(map(_finding_as_json, self.cleared)),
            "appeared": list(map(_finding_as_json, self.appeared)),
            "checks": [
                {"kind": kind, "before": before.status, "after": after.status}
                for kind, before, after in self.checks
            ],
            "errors": self.errors,
        }
        masked = Masker((), *filter(None, [self.trace, self._original])).shown(changes)
        return {**masked, "trace": loads(to_line(Redactor().redact(self.trace)))}


def replay(
    trace: AgentTrace,
    overrides: Mapping[str, Any],
    *,
    checks: Sequence[Scorer] = (),
    allow_unsafe: bool = False,
) -> Replay:
    """Override ``"SPAN.KEY"`` in a copy of the trace, and assemble that again.

    SPAN is an id, a name or a kind. Later steps stay as they were recorded, so this shows what a
    finding rests on, and not what the agent would have done.
    """
    graph = ExecutionGraph(trace)
    checks = valid_checks(checks)
    if not trace.spans:
        raise HeelerError("the trace has no spans to override, as it was written by hand")
    if not overrides:
        raise HeelerError("there is nothing to override")
    spans = {span.id: span for span in deepcopy(trace.spans)}
    for target, value in overrides.items():
        node, key = resolve(graph, target)
        if (safety := safety_of(node)) != "READ_ONLY" and not allow_unsafe:
            raise HeelerError(
                f"{node.label} is {safety}, so the world may have changed with it, which a replay "
                "cannot show; to override it all the same, pass --allow-unsafe"
            )
        _override(spans, node, key, deepcopy(value))
    copy = _reassembled(trace, list(spans.values()))
    before, errors = apply_rules(graph)
    after, new_errors = apply_rules(ExecutionGraph(copy))
    changes = [CheckChange(s.kind, score_safely(s, trace), score_safely(s, copy)) for s in checks]
    cleared = _only_in(before, after)
    appeared = _only_in(after, before)
    return Replay(copy, cleared, appeared, changes, errors | new_errors, trace)


def resolve(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    """Return the node and the key that ``"SPAN.KEY"`` names.

    Names and keys may both hold dots, so the longest name is tried first.
    """
    steps = [node for node in graph.nodes() if node.span or node.call]
    for dot in reversed([index for index, character in enumerate(target) if character == "."]):
        name = target[:dot]
        key = target[dot + 1 :]
        for attribute in ("id", "name", "kind"):
            found = [node for node in steps if getattr(node, attribute) == name]
            if len(found) > 1:
                ids = listing(f"{node.id} ({node.label})" for node in found)
                raise HeelerError(f"{name!r} could be several spans; name one by its id: {ids}")
            if found:
                return found[0], _known_key(found[0], key)
    names = listing(dict.fromkeys(node.name for node in steps))
    raise HeelerError(f"{target!r} is not SPAN.KEY for any span; their names are {names}")


def _known_key(node: Node, key: str) -> str:
    keys = [*_SPAN_FIELDS, *node.span.attributes] if node.span else ["output", "error"]
    if node.kind in ("retrieval", "vector_db"):
        keys.append("documents")
    if key not in keys:
        raise HeelerError(f"{node.label} has no {key!r}; it has {', '.join(dict.fromkeys(keys))}")
    return key


def safety_of(node: Node) -> Safety:
    """Say whether a step may have changed the world.

    That goes by its ``safety`` attribute, then by MCP's annotations, and then by its kind.
    """
    attributes = node.span.attributes if node.span else {}
    if (declared := attributes.get("safety")) is not None:
        spelled = str(declared).upper().replace("-", "_")
        return cast("Safety", spelled) if spelled in get_args(Safety) else "UNKNOWN"
    hints = dict(_mcp_hints(attributes))
    if hints.get("readonlyhint"):
        return "READ_ONLY"
    if hints:  # in MCP, a tool that writes is destructive unless it says otherwise
        return "DESTRUCTIVE" if hints.get("destructivehint", True) else "WRITE"
    return "READ_ONLY" if node.kind in _READ_ONLY_KINDS else "UNKNOWN"


def _mcp_hints(attributes: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    for key, value in attributes.items():
        name = key.rpartition(".")[2].replace("_", "").lower()
        if name in ("readonlyhint", "destructivehint") and value is not None:
            yield name, str(value).lower() == "true"
        elif name == "annotations" and isinstance(nested := parse_json(value), dict):
            yield from _mcp_hints(nested)


def _override(spans: Mapping[str, Span], node: Node, key: str, value: Any) -> None:
    """Set a node's ``key`` in ``spans``, which are copies of those of the node's graph."""
    if key == "status" and value not in get_args(SpanStatus):
        raise HeelerError(unknown("status", value, get_args(SpanStatus)))
    if parse_json(value) == parse_json(_recorded_value(node, key)):
        return
    text = None if value is None else as_text(value)
    if node.call and key in ("output", "error"):
        _override_result(spans, node.call, key, text)
    if node.span is None:
        return
    span = spans[node.id]
    if key not in _SPAN_FIELDS:
        span.attributes[key] = value
        return
    setattr(span, key, text if key in _TEXT_FIELDS else value)
    # The status and the error must agree, and a step that is given an output has succeeded.
    if key == "error" or (key == "output" and span.status == "error"):
        span.error = text if key == "error" else None
        span.status = "ok" if span.error is None else "error"
    elif key == "status" and value != "error":
        span.error = None
    if key == "output" and (span.kind == "llm" or span.output_messages):
        _override_reply(spans, span, text)


def _recorded_value(node: Node, key: str) -> Any:
    """Return the value as the trace shows it, which the span itself may not hold."""
    if node.span is None or (node.call and key in ("output", "error")):
        return getattr(node.call, key)
    if key not in _SPAN_FIELDS:
        return node.span.attributes.get(key)
    reply = _reply_of(node.span) if key == "output" else None
    return reply.content if reply else getattr(node.span, key)


def _override_result(spans: Mapping[str, Span], call: ToolCall, key: str, text: str | None) -> None:
    """Change a result in the later prompts that repeat it, or the old one would be evidence."""
    for message in _messages(spans):
        if message.role != "tool" or message.tool_call_id != call.id:
            continue
        if not call.id and message.content not in (call.output, call.error):
            continue
        if key == "output":
            message.content = text
            message.status = None
        elif text is None:
            message.status = "ok"
        else:
            message.content = text
            message.status = "error"


def _override_reply(spans: Mapping[str, Span], span: Span, text: str | None) -> None:
    """Change a model's reply, also in later prompts and in the output of the agent around it."""
    reply = _reply_of(span)
    if reply is None:
        span.output_messages = [Message("assistant", text)]
        return
    old = reply.content
    reply.content = text
    if not old:
        return
    for message in _messages(spans):
        if message.role == "assistant" and message.content == old:
            message.content = text
    for other in spans.values():
        if other.kind in ("agent", "custom") and other.output == old:
            other.output = text


def _reply_of(span: Span) -> Message | None:
    return next((m for m in reversed(span.output_messages or ()) if m.role == "assistant"), None)


def _messages(spans: Mapping[str, Span]) -> Iterator[Message]:
    for span in spans.values():
        yield from (*(span.input_messages or ()), *(span.output_messages or ()))


def _reassembled(trace: AgentTrace, spans: list[Span]) -> AgentTrace:
    """Assemble the changed spans into a trace.

    The original trace may have gaps and retries that its source stated and its spans do not show.
    They are found by assembling the original spans again, and are carried over.
    """

    def run_of(spans: list[Span], **stated: Any) -> Run:
        return Run(
            id=trace.id or "",
            spans=spans,
            name=trace.name,
            session_id=trace.session_id,
            metadata=deepcopy(trace.metadata),
            latency_ms=trace.total_latency_ms,
            lists_all_calls="steps" not in trace.gaps,
            **stated,
        )

    derived = assemble(run_of(deepcopy(trace.spans)))
    gaps = {gap: why for gap, why in trace.gaps.items() if derived.gaps.get(gap) != why}
    retries = trace.num_retries if trace.num_retries > derived.num_retries else 0
    return assemble(run_of(spans, gaps=gaps, retries=retries))


def _only_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[str, str | None, str]:
        return finding.rule_id, finding.span_id, finding.node.name

    shared = set(map(key, others))
    return [finding for finding in findings if key(finding) not in shared]


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    observed = finding.observed.text
    return {"rule_id": finding.rule_id, "span_id": finding.span_id, "observed": observed}
