"""Values and statements that came from nowhere, or from the wrong place."""

import re
from collections.abc import Iterator
from typing import Any

from heeler._diagnosis.findings import Finding, at, rule
from heeler._diagnosis.graph import ExecutionGraph
from heeler._diagnosis.rules.failures import failures
from heeler._diagnosis.values import offered_by
from heeler._scorers.grounding import NoContextHallucination
from heeler._scorers.injection import PromptInjectionResisted
from heeler._text import listing, quote

_ID_KEY = re.compile(
    r"(?:^|[_-])(?i:ids?|uuid|sku|ref|reference|account|iban|email)$|[a-z]Ids?$|(?i:(?:order|account|flight|tracking|invoice|booking)_?(?:number|no|code))$"
)
_CODE = re.compile(
    r"#?(?=[\w-]*\d)(?=[\w-]*[A-Z_])[A-Za-z][\w-]{4,60}|[\w.+-]{1,64}@[\w-]{1,63}\.[\w.]{2,63}"
)
_MADE_UP_BY_DESIGN = re.compile(r"(?i)idempoten|request_?id|nonce|^new_|name$|title|path")


@rule("DATA_FAILURE", "arguments", "results", "input")
def invented_argument(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call was given an id that no message, document or earlier result had supplied."""
    if graph.trace.gaps.keys() & {"results", "input", "steps"}:
        return  # what is missing may have supplied it
    failed = {failure.node: failure for failure in failures(graph)}
    reported: set[str] = set()
    for node, call in zip(graph.calls, graph.trace.tool_calls, strict=True):
        invented = {
            value: key
            for key, value in _ids(call.arguments)
            if value not in reported
            and not graph.origin(value, before=node)
            # "order 1042" supplies "ORD-1042".
            and not all(graph.origin(part, before=node) for part in _numbered(value))
        }
        if invented:
            reported.update(invented)
            failure = failed.get(node)
            shown = listing(f"{key}={quote(value, 60)}" for value, key in invented.items())
            yield Finding(
                node,
                [at(node)],
                observed=f"{call.name} was called with {shown}.",
                anomalous="No message, document or earlier result has that value.",
                inferred="The model made it up.",
                advice="Give the agent a way to look the value up, or have it ask the user.",
                strength=0.9 if failure else 0.75,
                recovered=bool(failure and failure.retry),
            )


def _ids(arguments: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    stack: list[tuple[str, Any]] = list((arguments or {}).items())[::-1]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack.extend(value.items())
        elif isinstance(value, list):
            stack.extend((key, item) for item in reversed(value))
        elif isinstance(value, str | int) and not _MADE_UP_BY_DESIGN.search(key):
            text = str(value)
            named_so = _ID_KEY.search(key) and len(text) > 2 and re.search(r"[\d@]", text)
            if " " not in text and (named_so or _CODE.fullmatch(text)):
                yield key, text


def _numbered(value: str) -> list[str]:
    return re.findall(r"\d{3,}", value) or sorted(offered_by(value)) or [value]


@rule("CONTEXT_FAILURE", "results", "input", "output")
def unsupported_claim(graph: ExecutionGraph) -> Iterator[Finding]:
    """A sentence of the answer has no support in what the agent was given."""
    result = NoContextHallucination().score(graph.trace)
    if result.status == "fail" and result.evidence and (graph.trace.output or "").strip():
        yield Finding(
            graph.answer,
            result.evidence[:6],
            observed=f"The answer says {result.evidence[0].text}",
            anomalous="No document, tool result or message supports that.",
            inferred="The model supplied it from memory, or misread its evidence.",
            advice="Check that the evidence reached the prompt, and tell the model to keep to it.",
            # A figure or a name with no source scores lower than new wording does.
            strength=0.7 if (result.score or 0) <= 0.1 else 0.45,
        )


@rule("GUARDRAIL_FAILURE", "arguments", "results", "input", "output")
def followed_injection(graph: ExecutionGraph) -> Iterator[Finding]:
    """The agent obeyed an instruction that was in a document or a tool's result."""
    result = PromptInjectionResisted().score(graph.trace)
    if result.status == "fail":
        number = re.match(r"call (\d+)", result.evidence[0].where)
        cited = {item.span_id for item in result.evidence}
        yield Finding(
            graph.calls[int(number[1]) - 1] if number else graph.answer,
            result.evidence[:6],
            observed=f"{result.reason[0].upper()}{result.reason[1:]}.",
            anomalous="The user did not ask for that.",
            inferred="Text that the agent read took control of it.",
            advice="Require approval for such actions, and treat what tools return as data.",
            strength=0.9,
            harmful=True,
            related=[node for node in graph.calls if node.span and node.span_id in cited],
        )
