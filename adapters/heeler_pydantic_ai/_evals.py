"""Heeler's scorers as one assertion in pydantic-evals.

pydantic-evals passes or fails a case on booleans alone: a number is only reported, and an evaluator
that raises drops out of the pass rate. So whatever happens here ends as True or False, with its
reason. The trace is one that the task returned, or was captured around it, or is made of its spans.
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from textwrap import dedent
from typing import Any, TypeVar, overload

from anyio import to_thread
from msgspec.structs import replace
from pydantic_evals import set_eval_attribute
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext
from pydantic_evals.otel import SpanNode, SpanTreeRecordingError

import heeler
from heeler.plugin import answer_in, as_text, masked_text, parse_json, snapshot
from heeler_payloads.values import listed

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_ATTRIBUTE = "heeler_trace"

_NO_TRACE = (
    "inconclusive: nothing that the task did was recorded; evaluate "
    "heeler_pydantic_ai.capturing(task), or have the task return an AgentTrace"
)


@dataclass(repr=False)
class HeelerEvaluator(Evaluator[Any, Any, Any]):
    """One assertion, true if the task's run passes the scorers as it would in ``heeler run``."""

    scorers: heeler.Scorer | Sequence[heeler.Scorer]
    name: str | None = None

    def __post_init__(self) -> None:
        given = [self.scorers] if isinstance(self.scorers, heeler.Scorer) else self.scorers
        self._case = heeler.TestCase("evaluation", given)

    def get_default_evaluation_name(self) -> str:
        scorers = self._case.scorers
        return self.name or (scorers[0].kind if len(scorers) == 1 else "heeler")

    def build_serialization_arguments(self) -> dict[str, Any]:
        """Give reports and spans only the scorers' kinds, since parameters may be secrets."""
        return {"scorers": [scorer.kind for scorer in self._case.scorers]}

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        # A scorer may wait for a judge, and the other cases are running on this loop.
        return await to_thread.run_sync(self._check, ctx)

    def _check(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        try:
            if (trace := _trace_of(ctx)) is None:
                return EvaluationReason(False, _NO_TRACE)
            report = heeler.run([heeler.EvalRun(self._case, trace)])
        except Exception as error:
            why = masked_text(repr(error))
            return EvaluationReason(False, f"error: the run could not be checked: {why}")
        reason = dedent(heeler.format_run(report.cases[0].results[0]))
        return EvaluationReason(report.passed, reason)


@overload
def capturing(task: Callable[[_In], Awaitable[_Out]]) -> Callable[[_In], Awaitable[_Out]]: ...
@overload
def capturing(task: Callable[[_In], _Out]) -> Callable[[_In], Awaitable[_Out]]: ...
def capturing(task: Callable[[_In], Any]) -> Callable[[_In], Awaitable[Any]]:
    """Run a task, sync or async, inside ``heeler.capture()``. Its output stays as it is."""
    if not callable(task):
        raise heeler.HeelerError(f"capturing() takes the task, not {type(task).__name__}")

    @wraps(task)
    async def captured_task(inputs: _In) -> Any:
        with heeler.capture() as captured:
            if inspect.iscoroutinefunction(task):
                output = task(inputs)
            else:
                output = await to_thread.run_sync(task, inputs, abandon_on_cancel=True)
            if inspect.isawaitable(output):
                output = await output
        carrier = _IdWithTrace(captured.trace.id)
        carrier.trace = captured.trace
        set_eval_attribute(_ATTRIBUTE, carrier)
        return output

    return captured_task


class _IdWithTrace(str):
    """Carries a trace to the evaluators. A saved report, or an exported span, gets only the id."""

    trace: heeler.AgentTrace


def _trace_of(ctx: EvaluatorContext[Any, Any, Any]) -> heeler.AgentTrace | None:
    if isinstance(ctx.output, heeler.AgentTrace):
        return ctx.output
    carrier = ctx.attributes.get(_ATTRIBUTE)
    trace = carrier.trace if isinstance(carrier, _IdWithTrace) else _from_span_tree(ctx)
    if trace is None:
        return None
    # The user sees what the task returns, even if it rewrote the agent's reply.
    answer = _answer_of(ctx.output, trace.output)
    texts = {"output": answer, "input": ctx.inputs if trace.input is None else None}
    known = {field: text for field, text in texts.items() if isinstance(text, str)}
    gaps = {gap: why for gap, why in trace.gaps.items() if gap not in known}
    return replace(trace, gaps=gaps, **known)


def _answer_of(returned: Any, reply: str | None) -> str | None:
    """Return the answer in what a task returned, or None if that is the agent's own reply."""
    if isinstance(returned, str):
        return returned
    data = snapshot(returned)
    if not data or not isinstance(data, dict | list):
        return None
    holds_reply = reply is not None and _contains(data, (reply, parse_json(reply)))
    if isinstance(data, dict):
        # A boolean is no answer. Beside the agent's reply, `result` is a status such as "ok".
        fields = {key: value for key, value in data.items() if value and value is not True}
        if holds_reply:
            fields.pop("result", None)
        if (answer := answer_in(fields)) is not None and data != parse_json(reply):
            return as_text(answer)
    return None if holds_reply else as_text(data)


def _contains(data: Any, forms: tuple[Any, ...]) -> bool:
    """Say whether any of the forms is the data, or is in it at any depth."""
    if data in forms:
        return True
    inner = data.values() if isinstance(data, dict) else listed(data)
    return any(_contains(value, forms) for value in inner)


def _from_span_tree(ctx: EvaluatorContext[Any, Any, Any]) -> heeler.AgentTrace | None:
    try:
        nodes = list(ctx.span_tree)
    except SpanTreeRecordingError:
        return None
    if not nodes:
        return None
    # The task's own span is not in the tree. Without it, its children would look like orphans.
    trace_id = f"{nodes[0].trace_id:032x}"
    task_id = "f" * 16
    task = {
        "name": "task",
        "span_id": task_id,
        "parent_id": None,
        "start_time": min(node.start_timestamp for node in nodes).isoformat(),
        "end_time": max(node.end_timestamp for node in nodes).isoformat(),
        "status": "unset",
    }
    rows = [task, *(_row(node, task_id) for node in nodes)]
    [trace] = heeler.convert([{**row, "trace_id": trace_id} for row in rows], format="otel")
    return trace


def _row(node: SpanNode, task_id: str) -> dict[str, Any]:
    return {
        "name": node.name,
        "span_id": f"{node.span_id:016x}",
        "parent_id": f"{node.parent.span_id:016x}" if node.parent else task_id,
        "start_time": node.start_timestamp.isoformat(),
        "end_time": node.end_timestamp.isoformat(),
        "status": node.status,
        "attributes": node.attributes,
    }
