"""One run as text: its trace as ``heeler inspect`` shows it, or its verdict.

A trace is its totals, its input and answer, its steps as a tree, and what was not recorded. A
tool call that has no span of its own is drawn under the span whose messages show it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._json import as_text
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker
from heeler._text import counted, quote, shorten
from heeler_toolkit._reports.report_lines import run_lines
from heeler_toolkit._reports.results import RunResult
from heeler_toolkit._reports.stand_ins import mark_of, notes_on_trace
from heeler_toolkit._reports.terminal import Line, plain

_FIRST_LINES = 80
_LAST_LINES = 40
_LONGEST_TEXT = 100
_NO_LIMIT = 10**9
_WIDEST_INDENT = 90  # characters, at three for each level
_STATUS_STYLES = {"ok": "green", "error": "red"}
_KIND_STYLES = {"llm": "blue", "tool": "cyan", "mcp": "cyan", "agent": "magenta"}


def format_run(run: RunResult) -> str:
    """Return each check that did not pass, with its evidence; of a run that passed, every check."""
    return plain(run_lines(run, verbose=run.passed))


def format_trace(trace: AgentTrace, *, masked_by: Sequence[Scorer] = ()) -> str:
    """Return what ``heeler inspect`` shows. What ``masked_by`` holds secret is masked too."""
    lines = list(trace_lines(Masker(masked_by, trace).data(trace), verbose=False))
    hidden = len(lines) - _FIRST_LINES - _LAST_LINES
    if hidden > 1:
        lines[_FIRST_LINES:-_LAST_LINES] = [[(f"… {hidden:,} more steps", "")]]
    return plain(lines)


def trace_lines(trace: AgentTrace, *, verbose: bool) -> Iterator[Line]:
    """With ``verbose``, show text whole, and also the spans that only connect others."""
    limit = _NO_LIMIT if verbose else _LONGEST_TEXT
    yield [(f"Trace {trace.id}", "bold"), (f"  {trace.name}" if trace.name else "", "")]
    totals = "".join(f", {total}" for total in _totals(trace))
    yield [(trace.status, _STATUS_STYLES.get(trace.status, "yellow")), (totals, "")]
    for label, text in (("Input", trace.input), ("Answer", trace.output), ("Error", trace.error)):
        if text is not None:
            yield [(f"{label:8}", "bold"), (quote(text, limit * 3), "")]
    for note in notes_on_trace(trace):
        yield [("Note    ", "bold yellow"), (note, "")]
    yield []
    yield from _StepTree(trace, limit, verbose=verbose).lines()
    if trace.gaps:
        yield []
        yield [("Not recorded", "bold")]
        for gap, why in trace.gaps.items():
            yield [(f"  {gap}: ", "yellow"), (why, "dim")]


def _totals(trace: AgentTrace) -> Iterator[str]:
    if trace.total_latency_ms is not None:
        yield _duration(trace.total_latency_ms)
    if model_calls := sum(span.kind == "llm" for span in trace.spans):
        yield counted(model_calls, "model call")
    yield counted(len(trace.tool_calls), "tool call")
    if tokens := _tokens_in_and_out(trace.input_tokens, trace.output_tokens):
        yield tokens
    elif trace.total_tokens is not None:
        yield counted(trace.total_tokens, "token")
    if trace.total_cost_usd is not None:
        yield f"${trace.total_cost_usd:.6f}"


class _Branch(NamedTuple):
    """A step that is still to be drawn, with what stands before it and before its children."""

    step: Span | ToolCall
    prefix: str = ""
    indent: str = ""


class _StepTree:
    def __init__(self, trace: AgentTrace, limit: int, *, verbose: bool) -> None:
        self._limit = limit
        self._verbose = verbose
        self._tree = SpanTree(trace.spans)
        self._calls: dict[str | None, list[ToolCall]] = {}
        """By their span's id, or under None if the trace has no such span."""
        span_ids = {span.id for span in trace.spans}
        for call in trace.tool_calls:
            span_id = call.span_id if call.span_id in span_ids else None
            self._calls.setdefault(span_id, []).append(call)

    def lines(self) -> Iterator[Line]:
        """Draw the tree from a stack, since a trace may be too deep for recursion."""
        children = self._children()
        stack = [_Branch(step) for step in reversed(children[None])]
        while stack:
            step, prefix, indent = stack.pop()
            if isinstance(step, ToolCall):
                yield [(prefix, "dim"), ("tool ", _KIND_STYLES["tool"]), *self._call(step)]
                continue
            yield [(prefix, "dim"), *self._span(step)]
            if below := children.get(step.id):
                indent = indent[-_WIDEST_INDENT:]
                stack.append(_Branch(below[-1], f"{indent}└─ ", f"{indent}   "))
                for child in reversed(below[:-1]):
                    stack.append(_Branch(child, f"{indent}├─ ", f"{indent}│  "))

    def _children(self) -> dict[str | None, list[Span | ToolCall]]:
        """Return what is drawn under each span, by its id. The top level is under None."""
        shown_parents = self._tree.nearest(self._is_shown)
        children: dict[str | None, list[Span | ToolCall]] = {None: []}
        for span in filter(self._is_shown, self._tree.spans):
            parent = shown_parents.get(span.id)
            children.setdefault(parent.id if parent else None, []).append(span)
            if span.kind not in TOOL_KINDS:  # its calls are those that only its messages show
                children[span.id] = [*self._calls.get(span.id, ()), *children.get(span.id, ())]
        children[None] += self._calls.get(None, ())
        return children

    def _is_shown(self, span: Span) -> bool:
        only_connects = span.kind == "custom" and span.status == "ok" and span.id not in self._calls
        return self._verbose or not only_connects or self._tree.parent(span) is None

    def _span(self, span: Span) -> Line:
        line = [(f"{span.kind} ", _KIND_STYLES.get(span.kind, "dim"))]
        if span.kind in TOOL_KINDS and span.id in self._calls:
            line += self._call(self._calls[span.id][0])
        else:
            line.append((span.model if span.kind == "llm" and span.model else span.name, "bold"))
            if span.status != "ok":
                line += self._outcome(span.status, span.error)
        if mark := mark_of(span):
            line.append((f"  {mark}", "yellow"))
        return [*line, ("".join(f"  {fact}" for fact in _span_facts(span)), "dim")]

    def _call(self, call: ToolCall) -> Line:
        arguments = call.raw_arguments or "?"
        if call.arguments is not None:
            arguments = as_text(call.arguments)
        line = [(call.name, "bold"), (f"({shorten(arguments, self._limit)})", "")]
        if call.status != "ok":
            line += self._outcome(call.status, call.error)
        elif call.output is not None:
            line.append((f" → {quote(call.output, self._limit)}", ""))
        return line

    def _outcome(self, status: str, error: str | None) -> Line:
        detail = f": {shorten(error, self._limit)}" if error else ""
        return [(f"  {status}{detail}", _STATUS_STYLES.get(status, "yellow"))]


def _span_facts(span: Span) -> Iterator[str]:
    if span.started_at and span.ended_at:
        yield _duration((span.ended_at - span.started_at).total_seconds() * 1000)
    usage = span.usage if span.kind == "llm" else None
    if usage and (tokens := _tokens_in_and_out(usage.input_tokens, usage.output_tokens)):
        yield tokens
    if isinstance(documents := span.attributes.get("documents"), list):
        yield counted(len(documents), "document")
    yield f"[{span.id}]"


def _tokens_in_and_out(read: int | None, written: int | None) -> str | None:
    if read is None or written is None:
        return None
    return f"{read:,} in + {written:,} out tokens"


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:.1f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.2f} s"
