"""Getting the trace of a task's run: returned by it, captured around it, or from its spans."""

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar, overload

from anyio import to_thread
from msgspec.structs import replace
from pydantic_evals import set_eval_attribute
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel import SpanNode, SpanTreeRecordingError

import heeler
from heeler.plugin import answer_in, as_text, parse_json, snapshot

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_ATTRIBUTE = "heeler_trace"


class _TraceId(str):
    """Carries a trace to the evaluators. A saved report, or an exported span, gets only the id."""

    trace: heeler.AgentTrace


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
        carrier = _TraceId(captured.trace.id)
        carrier.trace = captured.trace
        set_eval_attribute(_ATTRIBUTE, carrier)
        return output

    return captured_task


def trace_of(ctx: EvaluatorContext[Any, Any, Any]) -> heeler.AgentTrace | None:
    if isinstance(ctx.output, heeler.AgentTrace):
        return ctx.output
    carrier = ctx.attributes.get(_ATTRIBUTE)
    trace = carrier.trace if isinstance(carrier, _TraceId) else _from_span_tree(ctx)
    if trace is None:
        return None
    # The user sees what the task returns, even if it rewrote what the agent said.
    answer = _answer_of(ctx.output, trace.output)
    texts = {"output": answer, "input": ctx.inputs if trace.input is None else None}
    known = {field: text for field, text in texts.items() if isinstance(text, str)}
    gaps = {gap: why for gap, why in trace.gaps.items() if gap not in known}
    return replace(trace, gaps=gaps, **known)


def _answer_of(returned: Any, said: str | None) -> str | None:
    """Return the answer in what a task returned, or None if that is what the agent said."""
    if isinstance(returned, str):
        return returned
    data = snapshot(returned)
    if not data or not isinstance(data, dict | list):
        return None
    holds_reply = said is not None and _holds(data, (said, parse_json(said)))
    if isinstance(data, dict):
        # A flag is no answer, and beside the agent's words, `result` is a status.
        fields = {key: value for key, value in data.items() if value and value is not True}
        if holds_reply:
            fields.pop("result", None)
        if (answer := answer_in(fields)) is not None and data != parse_json(said):
            return as_text(answer)
    return None if holds_reply else as_text(data)


def _holds(data: Any, forms: tuple[Any, ...]) -> bool:
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return data in forms or any(_holds(value, forms) for value in inner)


def _from_span_tree(ctx: EvaluatorContext[Any, Any, Any]) -> heeler.AgentTrace | None:
    try:
        nodes = list(ctx.span_tree)
    except SpanTreeRecordingError:
        return None
    if not nodes:
        return None
    # The task's own span is not in the tree. Without it, its children would look like orphans.
    trace_id, task_id = f"{nodes[0].trace_id:032x}", "f" * 16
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
