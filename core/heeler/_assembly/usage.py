"""Tokens and cost, counted once per model call.

Providers disagree on whether input includes cached tokens, and output includes reasoning, so
``normalise`` makes every span's figures mean the same. Frameworks repeat the sum of their calls on
the spans above them, so ``usage_sources`` chooses which spans to add up.
"""

from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._schema.spans import TOOL_KINDS, Span, Usage

_FIGURES = attrgetter("input_tokens", "output_tokens", "total_tokens", "cost_usd")
_SUMMED = (
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens",
)  # fmt: skip
_CACHE_LIFETIMES = ("cache_write_5m_tokens", "cache_write_1h_tokens")


class UsageSources(NamedTuple):
    """The spans whose usage adds up to the run's, and the model calls that none accounts for."""

    items: list[tuple[Span, Usage]]
    uncounted: list[Span]

    @property
    def complete(self) -> bool:
        return bool(self.items) and not self.uncounted

    def totals(self) -> Usage:
        """Sum the tokens and the cost. Each figure is known only if every item has it."""
        if not self.complete:
            return Usage()
        columns = zip(*[_FIGURES(usage) for _, usage in self.items], strict=True)
        sums = [None if None in column else sum(column) for column in columns]
        inputs, outputs, total, cost = sums
        if cost is not None:
            cost = round(cost, 12)
        return Usage(input_tokens=inputs, output_tokens=outputs, total_tokens=total, cost_usd=cost)

    def known_tokens(self) -> int:
        """Return the least that the run used."""
        return sum(
            usage.total_tokens or (usage.input_tokens or 0) + (usage.output_tokens or 0)
            for _, usage in self.items
        )


def normalise(usage: Usage) -> Usage | None:
    """Make input include the cache, and output include reasoning.

    Return None if every count is zero, which is how some clients write "unknown".
    """
    if usage.billed:
        by_lifetime = sum(usage.billed.get(unit, 0) for unit in _CACHE_LIFETIMES)
        if by_lifetime > (usage.cache_write_tokens or 0):
            usage.cache_write_tokens = by_lifetime
    if usage.input_excludes_cache or usage.output_excludes_reasoning or usage.additional:
        _add_what_is_left_out(usage)
    if not (usage.input_tokens or usage.output_tokens or usage.total_tokens):
        return Usage(cost_usd=usage.cost_usd) if usage.cost_usd else None
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    reasoning = usage.reasoning_tokens or 0
    # Whatever the provider's own total has beyond the two parts was left out of one of them.
    left_out = (usage.total_tokens or 0) - usage.input_tokens - usage.output_tokens
    total_shows_reasoning = reasoning > 0 and left_out in (reasoning, reasoning + cached)
    if reasoning > usage.output_tokens or total_shows_reasoning:
        usage.output_tokens += reasoning
        left_out -= reasoning
    if cached > usage.input_tokens or left_out == cached:
        usage.input_tokens += cached
    usage.total_tokens = max(usage.total_tokens or 0, usage.input_tokens + usage.output_tokens)
    if usage.total_tokens == usage.output_tokens:  # an input of 0 means that it is unknown
        usage.input_tokens = usage.total_tokens = None
    return usage


def _add_what_is_left_out(usage: Usage) -> None:
    """Add to the counts whatever the source says that it has left out of them."""
    if usage.input_excludes_cache and usage.input_tokens is not None:
        usage.input_tokens += (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    if usage.output_excludes_reasoning and usage.reasoning_tokens is None and not usage.additional:
        counted = (usage.input_tokens or 0) + (usage.output_tokens or 0)
        usage.reasoning_tokens = max(0, (usage.total_tokens or 0) - counted) or None
    if usage.output_excludes_reasoning and usage.reasoning_tokens:
        usage.output_tokens = (usage.output_tokens or 0) + usage.reasoning_tokens
    for more in usage.additional or ():
        _add_what_is_left_out(more)
        for name in _SUMMED:
            if count := getattr(more, name):
                setattr(usage, name, (getattr(usage, name) or 0) + count)
        if more.billed:
            usage.billed = dict(Counter(usage.billed) + Counter(more.billed))
    usage.input_excludes_cache = usage.output_excludes_reasoning = False
    usage.additional = None
    if usage.input_tokens is not None and usage.output_tokens is not None:
        usage.total_tokens = max(usage.total_tokens or 0, usage.input_tokens + usage.output_tokens)


def usage_sources(tree: SpanTree) -> UsageSources:
    """Take usage from model calls, and from a span above them only if nothing below has any.

    A sub-agent inside a tool is counted apart, since its caller's total usually leaves it out.
    """
    calls = [span for span in tree.spans if span.kind == "llm"]
    items = [(call, call.usage) for call in calls if call.usage]
    others = [span for span in tree.spans if span.usage and span.kind != "llm"]
    if len(items) == len(calls) > 0 and _only_repeat_totals(others, tree):
        return UsageSources(items, [])
    return _sources_bottom_up(tree)


def _sources_bottom_up(tree: SpanTree) -> UsageSources:
    """Pass each model call that lacks usage up the tree, until some span's usage covers it."""
    result = UsageSources([], [])
    counted_ids: set[str] = set()  # the spans with counted usage in or below them
    waiting: dict[str, list[Span]] = {}  # by a span's id, the calls below it that lack usage
    covered = tree.nearest(lambda span: span.usage_is_total and span.usage is not None)
    for span in reversed(tree.top_down):
        if span.id in covered:
            continue
        uncounted = waiting.pop(span.id, [])
        may_stand_in = span.id not in counted_ids and span.kind not in TOOL_KINDS
        stands_in = may_stand_in and (uncounted or span.kind == "agent")
        if span.usage and (span.kind == "llm" or span.usage_is_total or stands_in):
            result.items.append((span, span.usage))
            counted_ids.add(span.id)
            uncounted = []
        elif span.kind == "llm" and span.status != "error":
            uncounted.append(span)
        parent = tree.parent(span)
        if parent is None or span.kind in TOOL_KINDS:
            result.uncounted.extend(uncounted)
            continue
        waiting.setdefault(parent.id, []).extend(uncounted)
        if span.id in counted_ids:
            counted_ids.add(parent.id)
    return result


def _only_repeat_totals(spans: list[Span], tree: SpanTree) -> bool:
    """Recognise the usual case, in which nothing but the root sums up the calls right under it."""
    return not spans or (
        len(spans) == len(tree.with_children) == len(tree.tops) == 1
        and spans[0] is tree.tops[0]
        and spans[0].kind == "agent"
        and not spans[0].usage_is_total
    )
