"""WRITE THIS DOCSTRING."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from heeler._assembly.tree import SpanTree
from heeler._json import as_text
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker
from heeler._text import counted, quote, shorten
from heeler_toolkit._reports.results import RunResult
from heeler_toolkit._reports.terminal import Line, plain, run_lines

# FORMER MODULE trace_tree: One trace as lines of styled text: its facts, its steps as a tree, and its gaps.

_STATUS_STYLES = {"ok": "green", "error": "red"}
_KIND_STYLES = {"llm": "blue", "tool": "cyan", "mcp": "cyan", "agent": "magenta"}
_DEEPEST = 30


def trace_lines(trace: AgentTrace, *, verbose: bool) -> Iterator[Line]:
    """With ``verbose``, show text whole, and the spans that only connect others."""
    limit = 10**9 if verbose else 100
    title = f"  {trace.name}" if trace.name else ""
    yield [(f"Trace {trace.id}", "bold"), (title, "")]
    yield [(trace.status, _STATUS_STYLES.get(trace.status, "yellow")), (_totals(trace), "")]
    for label, text in (("Input", trace.input), ("Answer", trace.output), ("Error", trace.error)):
        if text is not None:
            yield [(f"{label:8}", "bold"), (quote(text, limit * 3), "")]
    yield []
    yield from _Steps(trace, limit, verbose=verbose).lines()
    if trace.gaps:
        yield []
        yield [("Not recorded", "bold")]
        yield from ([(f"  {gap}: ", "yellow"), (why, "dim")] for gap, why in trace.gaps.items())


class _Steps:
    def __init__(self, trace: AgentTrace, limit: int, *, verbose: bool) -> None:
        self._trace, self._limit, self._verbose = trace, limit, verbose
        self._tree = SpanTree(trace.spans)
        self._calls: dict[str | None, list[ToolCall]] = {}
        present = {span.id for span in trace.spans}
        for call in trace.tool_calls:
            self._calls.setdefault(call.span_id if call.span_id in present else None, []).append(
                call
            )

    def lines(self) -> Iterator[Line]:
        shown_above = self._tree.nearest(self._is_shown)
        children: dict[str | None, list[Span | ToolCall]] = {}
        for span in filter(self._is_shown, self._tree.spans):
            above = shown_above.get(span.id)
            children.setdefault(above.id if above else None, []).append(span)
            if span.kind not in TOOL_KINDS:  # calls that only the messages show
                children[span.id] = [*self._calls.get(span.id, ()), *children.get(span.id, ())]
        tops = [*children.get(None, ()), *self._calls.get(None, ())]
        stack = [(node, "", "") for node in reversed(tops)]
        while stack:
            node, branch, indent = stack.pop()
            if isinstance(node, ToolCall):
                yield [(branch, "dim"), ("tool ", _KIND_STYLES["tool"]), *self._call(node)]
                continue
            yield [(branch, "dim"), *self._span(node)]
            indent = indent[-3 * _DEEPEST :]
            for rank, child in enumerate(reversed(children.get(node.id, []))):
                fork, rail = ("├─ ", "│  ") if rank else ("└─ ", "   ")
                stack.append((child, indent + fork, indent + rail))

    def _is_shown(self, span: Span) -> bool:
        plumbing = span.kind == "custom" and span.status == "ok" and span.id not in self._calls
        return self._verbose or not plumbing or self._tree.parent(span) is None

    def _span(self, span: Span) -> Line:
        line = [(f"{span.kind} ", _KIND_STYLES.get(span.kind, "dim"))]
        facts = [_duration(span.started_at, span.ended_at)]
        if span.kind in TOOL_KINDS and span.id in self._calls:
            line += self._call(self._calls[span.id][0])
        else:
            line.append((span.model if span.kind == "llm" and span.model else span.name, "bold"))
            if span.status != "ok":
                line += self._outcome(span.status, span.error)
        if span.kind == "llm" and span.usage:
            facts.append(_tokens(span.usage.input_tokens, span.usage.output_tokens))
        if isinstance(found := span.attributes.get("documents"), list):
            facts.append(counted(len(found), "document"))
        return [*line, ("".join(f"  {fact}" for fact in facts if fact) + f"  [{span.id}]", "dim")]

    def _call(self, call: ToolCall) -> Line:
        arguments = (
            (call.raw_arguments or "?") if call.arguments is None else as_text(call.arguments)
        )
        line = [(call.name, "bold"), (f"({shorten(arguments, self._limit)})", "")]
        if call.status != "ok":
            return line + self._outcome(call.status, call.error)
        return (
            line if call.output is None else [*line, (f" → {quote(call.output, self._limit)}", "")]
        )

    def _outcome(self, status: str, error: str | None) -> Line:
        detail = f": {shorten(error, self._limit)}" if error else ""
        return [(f"  {status}{detail}", _STATUS_STYLES.get(status, "yellow"))]


def _totals(trace: AgentTrace) -> str:
    model_calls = sum(span.kind == "llm" for span in trace.spans)
    tokens = None if trace.total_tokens is None else counted(trace.total_tokens, "token")
    facts = (
        None if trace.total_latency_ms is None else _time(trace.total_latency_ms),
        counted(model_calls, "model call") if model_calls else None,
        counted(len(trace.tool_calls), "tool call"),
        _tokens(trace.input_tokens, trace.output_tokens) or tokens,
        None if trace.total_cost_usd is None else f"${trace.total_cost_usd:.6f}",
    )
    return "".join(f", {fact}" for fact in facts if fact)


def _tokens(sent: int | None, written: int | None) -> str | None:
    return None if sent is None or written is None else f"{sent:,} in + {written:,} out tokens"


def _duration(start: datetime | None, end: datetime | None) -> str | None:
    return _time((end - start).total_seconds() * 1000) if start and end else None


def _time(milliseconds: float) -> str:
    return f"{milliseconds:.1f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.2f} s"


# FORMER MODULE plain_text: A trace or its verdict as text that is safe to print, for the messages of other tools.

_FIRST_LINES, _LAST_LINES = 80, 40


def format_trace(trace: AgentTrace, *, masked_by: Sequence[Scorer] = ()) -> str:
    """Return what ``heeler inspect`` shows. What ``masked_by`` holds secret is masked too."""
    lines = list(trace_lines(Masker(masked_by, trace).data(trace), verbose=False))
    if (hidden := len(lines) - _FIRST_LINES - _LAST_LINES) > 1:
        lines[_FIRST_LINES:-_LAST_LINES] = [[(f"… {hidden:,} more steps", "")]]
    return plain(iter(lines))


def format_run(run: RunResult) -> str:
    """Return each check that did not pass, with its evidence; of a run that passed, every check."""
    return plain(run_lines(run, verbose=run.passed))
