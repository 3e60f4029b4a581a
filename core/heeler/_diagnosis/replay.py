"""What the findings and checks would be, had a step given something else. Nothing is run."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast, get_args

from heeler._assembly.assemble import assemble
from heeler._assembly.gaps import WHY
from heeler._diagnosis.analysis import analyze
from heeler._diagnosis.findings import Finding
from heeler._diagnosis.graph import ExecutionGraph
from heeler._diagnosis.nodes import Node
from heeler._errors import HeelerError, unknown
from heeler._json import as_text, parse_json
from heeler._schema.spans import Message, Run, Span, SpanStatus
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._scorers.result import ScoreResult
from heeler._text import listing

Safety = Literal["READ_ONLY", "WRITE", "DESTRUCTIVE", "UNKNOWN"]
_READ_ONLY_KINDS = ("retrieval", "embedding", "reranking", "llm", "prompt")
_TEXT_FIELDS = ("error", "model", "finish_reason")
_FIELDS = ("input", "output", "status", *_TEXT_FIELDS)


class CheckChange(NamedTuple):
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
    before = analyze(trace, checks=checks)
    if not trace.spans:
        raise HeelerError("the trace has no spans to override, as it was written by hand")
    if not overrides:
        raise HeelerError("there is nothing to override")
    spans = {span.id: deepcopy(span) for span in trace.spans}
    for target, value in overrides.items():
        node, key = _resolve(before.graph, target)
        if (safety := safety_of(node)) != "READ_ONLY" and not allow_unsafe:
            raise HeelerError(
                f"{node.label} is {safety}, so the world may have changed with it, which a replay "
                "cannot show; to override it all the same, pass --allow-unsafe"
            )
        _override(spans, node, key, deepcopy(value))
    after = analyze(copy := _reassembled(trace, list(spans.values())))
    changes = [CheckChange(s.kind, score_safely(s, trace), score_safely(s, copy)) for s in checks]
    cleared, appeared = (
        _only_in(before.findings, after.findings),
        _only_in(after.findings, before.findings),
    )
    return Replay(copy, cleared, appeared, changes, before.errors | after.errors)


def safety_of(node: Node) -> Safety:
    """Go by a ``safety`` attribute, then by MCP's annotations, and then by kind."""
    attributes = node.span.attributes if node.span else {}
    if (declared := attributes.get("safety")) is not None:
        spelled = str(declared).upper().replace("-", "_")
        return cast("Safety", spelled) if spelled in get_args(Safety) else "UNKNOWN"
    hints = dict(_hints(attributes))
    if hints.get("readonlyhint"):
        return "READ_ONLY"
    if hints:  # MCP takes a tool that writes for destructive, unless it says otherwise
        return "DESTRUCTIVE" if hints.get("destructivehint", True) else "WRITE"
    return "READ_ONLY" if node.kind in _READ_ONLY_KINDS else "UNKNOWN"


def _hints(attributes: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    for key, value in attributes.items():
        name = key.rpartition(".")[2].replace("_", "").lower()
        if name in ("readonlyhint", "destructivehint") and value is not None:
            yield name, str(value).lower() == "true"
        elif name == "annotations" and isinstance(nested := parse_json(value), dict):
            yield from _hints(nested)


def _resolve(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    """Names and keys may both hold dots, so try the longest name first."""
    steps = [node for node in graph.nodes() if node.span or node.call]
    for dot in reversed([index for index, character in enumerate(target) if character == "."]):
        name, key = target[:dot], target[dot + 1 :]
        for field in ("id", "name", "kind"):
            found = [node for node in steps if getattr(node, field) == name]
            if len(found) > 1:
                ids = listing(f"{node.id} ({node.label})" for node in found)
                raise HeelerError(f"{name!r} could be several spans; name one by its id: {ids}")
            if found:
                return found[0], _known_key(found[0], key)
    names = listing(dict.fromkeys(node.name for node in steps))
    raise HeelerError(f"{target!r} is not SPAN.KEY for any span; their names are {names}")


def _known_key(node: Node, key: str) -> str:
    keys = [*_FIELDS, *node.span.attributes] if node.span else ["output", "error"]
    if node.kind in ("retrieval", "vector_db"):
        keys.append("documents")
    if key not in keys:
        raise HeelerError(f"{node.label} has no {key!r}; it has {', '.join(dict.fromkeys(keys))}")
    return key


def _override(spans: dict[str, Span], node: Node, key: str, value: Any) -> None:
    text = None if value is None else as_text(value)
    if node.call and key in ("output", "error"):
        _override_result(
            spans,
            node,
            text,
            failed=key == "error" and text is not None,
            keep=key == "error" and text is None,
        )
    if node.span is None:
        return
    span = spans[node.id]
    if key == "status" and value not in get_args(SpanStatus):
        raise HeelerError(unknown("status", value, get_args(SpanStatus)))
    if key not in _FIELDS:
        span.attributes[key] = value
        return
    setattr(span, key, text if key in _TEXT_FIELDS else value)
    if key == "error" or (key == "output" and span.status == "error"):
        span.error = text if key == "error" else None
        span.status = "ok" if span.error is None else "error"
    elif key == "status" and value != "error":
        span.error = None
    if key == "output" and (span.kind == "llm" or span.output_messages):
        _override_reply(spans, span, text)


def _override_result(
    spans: dict[str, Span], node: Node, text: str | None, *, failed: bool, keep: bool
) -> None:
    """Later prompts repeat a result, and would still count as evidence."""
    call = node.call
    for message in _messages(spans):
        if (
            call
            and message.role == "tool"
            and message.tool_call_id == call.id
            and (call.id or message.content == call.output)
        ):
            message.content = message.content if keep else text
            message.status = "error" if failed else "ok" if keep else None


def _override_reply(spans: dict[str, Span], span: Span, text: str | None) -> None:
    """The agent around a model call repeats its answer."""
    replies = [m for m in span.output_messages or () if m.role == "assistant"]
    old = replies[-1].content if replies else None
    if not replies:
        span.output_messages = [Message("assistant", text)]
    for message in replies[-1:] if old is None else _messages(spans):
        if message.role == "assistant" and message.content == old:
            message.content = text
    for other in spans.values():
        if old is not None and other.kind == "agent" and other.output == old:
            other.output = text


def _messages(spans: dict[str, Span]) -> Iterator[Message]:
    for span in spans.values():
        yield from (*(span.input_messages or ()), *(span.output_messages or ()))


def _reassembled(trace: AgentTrace, spans: list[Span]) -> AgentTrace:
    stated = {gap: why for gap, why in trace.gaps.items() if why not in WHY.values()}
    run = Run(id=trace.id or "", spans=spans, name=trace.name, session_id=trace.session_id)
    run.metadata, run.gaps, run.latency_ms = (
        deepcopy(trace.metadata),
        stated,
        trace.total_latency_ms,
    )
    run.lists_all_calls = "steps" not in trace.gaps
    return assemble(run)


def _only_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[str, str | None, str]:
        return finding.rule_id, finding.span_id, finding.node.name

    shared = set(map(key, others))
    return [finding for finding in findings if key(finding) not in shared]
