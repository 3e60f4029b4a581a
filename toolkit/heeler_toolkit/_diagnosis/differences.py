"""How a run differs from a good one. A difference is stated, and never called a cause."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from heeler._results.evidence import call_text
from heeler._schema.trace import AgentTrace, signature
from heeler._secrets.masking import Masker
from heeler._text import listing, quote

_NOTABLE = 0.2
_MOST_WORDS_COMPARED = 3000


class Difference(NamedTuple):
    """``what`` is model, prompt, input, tools, retriever, documents, path, tokens or latency."""

    what: str
    good: str
    now: str


def differences(trace: AgentTrace, good: AgentTrace) -> Iterator[Difference]:
    """Compare only what both runs recorded."""
    before, now = _facts(good), _facts(trace)
    for what in before:
        if before[what] is not None and now[what] is not None and before[what] != now[what]:
            yield Difference(
                what, listing(before[what] or ["none"]), listing(now[what] or ["none"])
            )
    for what, old, new in (
        ("prompt", _prompt(good), _prompt(trace)),
        ("input", good.input, trace.input),
    ):
        if old is not None and new is not None and old.split() != new.split():
            # Masked first, since a secret cannot be told from a few of its words.
            yield Difference(what, *_changed_words(*Masker((), good, trace).data([old, new])))
    for number, (was, has) in enumerate(zip_longest(good.tool_calls, trace.tool_calls), 1):
        if not (was and has and (signature(was), was.status) == (signature(has), has.status)):
            old, new = (
                f"call {number} is {call_text(c)}" if c else f"no call {number}" for c in (was, has)
            )
            yield Difference("path", old, new)
            break
    figures = (
        ("tokens", good.total_tokens, trace.total_tokens, ""),
        ("latency", good.total_latency_ms, trace.total_latency_ms, " ms"),
    )
    for what, then, since, unit in figures:
        if then is not None and since is not None and abs(since - then) > _NOTABLE * then:
            yield Difference(what, f"{then:,.0f}{unit}", f"{since:,.0f}{unit}")


def _facts(trace: AgentTrace) -> dict[str, list[str] | None]:
    models = {span.model for span in trace.spans if span.kind == "llm" and span.model}
    retrievers = {span.name for span in trace.spans if span.kind in ("retrieval", "vector_db")}
    documents = {doc.id or quote(doc.content, 40) for doc in trace.documents}
    return {
        "model": sorted(models) or None,
        "tools": sorted({call.name for call in trace.tool_calls}),
        "retriever": sorted(retrievers) if trace.spans else None,
        "documents": sorted(documents) if retrievers and "results" not in trace.gaps else None,
    }


def _prompt(trace: AgentTrace) -> str | None:
    if "input" in trace.gaps or not trace.messages:
        return None
    return "\n".join(m.content or "" for m in trace.messages if m.role == "system")


def _changed_words(old: str, new: str) -> tuple[str, str]:
    """Quote the first stretch that differs, with a few words around it."""
    first, second = old.split(), new.split()
    if first == second:
        return "one secret", "another"
    same = next((i for i, (a, b) in enumerate(zip_longest(first, second)) if a != b), 0)
    first, second = (words[max(same - 3, 0) :][:_MOST_WORDS_COMPARED] for words in (first, second))
    codes = SequenceMatcher(None, first, second).get_opcodes()
    _, _, first_end, _, second_end = next(code for code in codes if code[0] != "equal")
    return quote(" ".join(first[: first_end + 3])), quote(" ".join(second[: second_end + 3]))
