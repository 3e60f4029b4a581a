"""How a run differs from a good run of the same task.

A difference is stated, and never called a cause. Only what both runs recorded is compared, so a
thinner recording does not show as a change.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from heeler._results.evidence import call_text
from heeler._schema.trace import AgentTrace, ToolCall, signature
from heeler._secrets.masking import Masker
from heeler._text import listing, quote

_NOTABLE_SHARE = 0.2  # by which tokens or latency must change
_MOST_WORDS_COMPARED = 3000


class Difference(NamedTuple):
    """One way in which a run differs from the good run.

    ``what`` is model, prompt, input, tools, retriever, documents, path, tokens or latency.
    """

    what: str
    good: str
    now: str


def differences(trace: AgentTrace, good: AgentTrace) -> Iterator[Difference]:
    """Yield the differences in what the runs used, were told, called and cost."""
    yield from _in_components(trace, good)
    yield from _in_prompts(trace, good)
    if difference := _in_path(trace, good):
        yield difference
    yield from _in_figures(trace, good)


def _in_components(trace: AgentTrace, good: AgentTrace) -> Iterator[Difference]:
    now = _components(trace)
    for what, old in _components(good).items():
        new = now[what]
        if old is not None and new is not None and old != new:
            yield Difference(what, listing(old or ["none"]), listing(new or ["none"]))


def _in_prompts(trace: AgentTrace, good: AgentTrace) -> Iterator[Difference]:
    for what, old, new in (
        ("prompt", _system_prompt(good), _system_prompt(trace)),
        ("input", good.input, trace.input),
    ):
        if old is not None and new is not None and old.split() != new.split():
            # Masked first, since a secret cannot be recognised from a few of its words.
            masked = Masker((), good, trace).data([old, new])
            yield Difference(what, *_changed_words(*masked))


def _in_path(trace: AgentTrace, good: AgentTrace) -> Difference | None:
    """Return the first call that differs in its tool, its arguments or its outcome."""
    for number, (old, new) in enumerate(zip_longest(good.tool_calls, trace.tool_calls), 1):
        if not (old and new and signature(old) == signature(new) and old.status == new.status):
            return Difference("path", _describe_call(number, old), _describe_call(number, new))
    return None


def _describe_call(number: int, call: ToolCall | None) -> str:
    return f"call {number} is {call_text(call)}" if call else f"no call {number}"


def _in_figures(trace: AgentTrace, good: AgentTrace) -> Iterator[Difference]:
    for what, old, new, unit in (
        ("tokens", good.total_tokens, trace.total_tokens, ""),
        ("latency", good.total_latency_ms, trace.total_latency_ms, " ms"),
    ):
        if old is not None and new is not None and abs(new - old) > _NOTABLE_SHARE * old:
            yield Difference(what, f"{old:,.0f}{unit}", f"{new:,.0f}{unit}")


def _components(trace: AgentTrace) -> dict[str, list[str] | None]:
    """Return the names of what a run used, or None for what it did not record."""
    models = {span.model for span in trace.spans if span.kind == "llm" and span.model}
    retrievers = {span.name for span in trace.spans if span.kind in ("retrieval", "vector_db")}
    documents = {doc.id or quote(doc.content, 40) for doc in trace.documents}
    return {
        "model": sorted(models) or None,
        "tools": sorted({call.name for call in trace.tool_calls}),
        "retriever": sorted(retrievers) if trace.spans else None,
        "documents": sorted(documents) if retrievers and "results" not in trace.gaps else None,
    }


def _system_prompt(trace: AgentTrace) -> str | None:
    if "input" in trace.gaps or not trace.messages:
        return None
    return "\n".join(m.content or "" for m in trace.messages if m.role == "system")


def _changed_words(old: str, new: str) -> tuple[str, str]:
    """Quote the first stretch that differs, with three words on each side of it."""
    old_words = old.split()
    new_words = new.split()
    if old_words == new_words:  # they differed before they were masked
        return "one secret", "another"
    first_change = next(at for at, (a, b) in enumerate(zip_longest(old_words, new_words)) if a != b)
    start = max(first_change - 3, 0)
    old_words = old_words[start : start + _MOST_WORDS_COMPARED]
    new_words = new_words[start : start + _MOST_WORDS_COMPARED]
    edits = SequenceMatcher(None, old_words, new_words).get_opcodes()
    _, _, old_end, _, new_end = next(edit for edit in edits if edit[0] != "equal")
    return quote(" ".join(old_words[: old_end + 3])), quote(" ".join(new_words[: new_end + 3]))
