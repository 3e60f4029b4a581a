"""Comparing a trace with the truth of its scenario."""

from typing import Any

from heeler._json import loads, parse_json
from heeler._schema.stored import from_stored, to_line
from heeler._schema.trace import AgentTrace
from heeler_toolkit._conformance.scenarios import POLICY, PROMPT, SYSTEM, Scenario

_NEVER_MISSING = {"steps", "input", "arguments", "model_calls", "usage", "timing"}


def check_trace(trace: AgentTrace, scenario: Scenario, *, prompt: str = PROMPT) -> None:
    """Raise AssertionError, listing each difference, unless the trace is the scenario's."""
    __tracebackhide__ = True
    found, expected = _found(trace), _expected(scenario, prompt)
    if scenario.name == "manual_span":
        spans = {span.id: span for span in trace.spans}
        parents = [
            spans[s.parent_id].kind for s in trace.spans if s.kind == "retrieval" and s.parent_id
        ]
        has_tool_span = any(span.kind == "tool" for span in trace.spans)
        found["the manual span's parent"] = parents
        expected["the manual span's parent"] = ["tool"] if has_tool_span else parents
    if any(span.name == "converse" for span in trace.spans):  # Bedrock does not count them
        del expected["reasoning tokens"]
    wrong = [
        f"  {key}: expected {value!r}, got {found[key]!r}"
        for key, value in expected.items()
        if found[key] != value
    ]
    if wrong:
        raise AssertionError("\n".join([f"the trace of {scenario.name} is wrong:", *wrong]))


def _found(trace: AgentTrace) -> dict[str, Any]:
    model_calls = [span for span in trace.spans if span.kind == "llm"]
    usages = [span.usage for span in model_calls if span.usage]
    ids = {span.id for span in trace.spans}
    return {
        "input": trace.input,
        "answer": parse_json(trace.output),
        "status": trace.status,
        "calls": [
            (c.name, c.arguments, c.status, c.iteration, c.approved) for c in trace.tool_calls
        ],
        "calls with no result": [
            c.name for c in trace.tool_calls if c.status == "ok" and not c.output
        ],
        "earlier calls": trace.history,
        "model calls": len(model_calls),
        "models": {span.model for span in model_calls},
        "tokens": (trace.input_tokens, trace.output_tokens),
        "cached tokens": sum(usage.cache_read_tokens or 0 for usage in usages),
        "reasoning tokens": sum(usage.reasoning_tokens or 0 for usage in usages),
        "retries": trace.num_retries,
        "opening messages": [(m.role, m.content) for m in trace.messages[:2]],
        "user messages": sum(message.role == "user" for message in trace.messages),
        "documents": [(d.id, d.content, d.metadata) for d in trace.documents],
        "gaps": {gap: why for gap, why in trace.gaps.items() if gap in _NEVER_MISSING},
        "top spans": sum(span.parent_id not in ids for span in trace.spans),
        "survives saving": from_stored(loads(to_line(trace))) == trace,
    }


def _expected(scenario: Scenario, prompt: str) -> dict[str, Any]:
    replies = [*scenario.replies, *scenario.specialist_replies]
    tokens = [reply.tokens for reply in replies if reply.tokens]
    policy = (POLICY["id"], POLICY["content"], POLICY["metadata"])
    return {
        "input": prompt,
        "answer": parse_json(scenario.answer),
        "status": scenario.status,
        "calls": [(c.name, c.arguments, c.status, c.iteration, c.approved) for c in scenario.calls],
        "calls with no result": [],
        "earlier calls": [],
        "model calls": len(replies),
        "models": {"gpt-4o-mini"},
        "tokens": (sum(used.input for used in tokens), sum(used.output for used in tokens)),
        "cached tokens": sum(used.cached for used in tokens),
        "reasoning tokens": sum(used.reasoning for used in tokens),
        "retries": scenario.retries,
        "opening messages": [("system", SYSTEM), ("user", prompt)],
        "user messages": 1,
        "documents": [policy] if scenario.name == "manual_span" else [],
        "gaps": {},
        "top spans": 1,
        "survives saving": True,
    }
