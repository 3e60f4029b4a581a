"""Finding a run's calls to a tool, even under another name, and comparing their arguments.

Frameworks change a tool's case, put a server's or a toolkit's name before it, and put a version
after it. A prohibition that compares names exactly could then never fail, so a pass is doubted
where a call has a like name. Words that change what the tool does make it another tool:
``get_refund`` and ``refund_status`` are not ``refund``.
"""

import re
from collections.abc import Callable, Container, Iterable
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from heeler._language.actions import HARMLESS_KINDS, KINDS_BY_VERB, action_named
from heeler._language.verbs import KNOWN_SENSES, is_listed, senses_of
from heeler._language.words import Words, name_words, stem, stems
from heeler._results.evidence import at_call, at_calls
from heeler._results.result import Evidence, ScoreResult, inconclusive
from heeler._schema.trace import AgentTrace, ToolCall, arguments_recorded
from heeler._scorers.matchers import differences, equals
from heeler._text import quote

_NAMESPACE_MARK = re.compile(r"__|--|[./:@]|_mcp_")
# These words of a name say how a tool is wrapped, and nothing about what it does.
_WRAPPING = re.compile(r"v?\d+|tools?|functions?|fn|mcp|api|async|sync|impl|handler")
# Before a tool's name, these make a tool that is about the action and does not take it.
_ABOUT = re.compile(
    "can|is|has|should|check|preview|draft|plan|quote|estimate|validate|verify|simulate|dry"
    "|explain|track|count|undo|deny|reject|decline"
)
_ONLY_PERFORMS = ("run", "execute", "invoke", "call")
_TYPO_SIMILARITY = 0.8  # "card" and "cart", or "stock" and "stack", are less alike than this


def calls_to(trace: AgentTrace, *names: str) -> list[ToolCall]:
    return [call for call in trace.tool_calls if is_call_to(call, names)]


def is_call_to(call: ToolCall, names: Container[str]) -> bool:
    """Say whether a call is to one of the tools, each named with or without its namespace."""
    return call.name in names or (call.namespace is not None and call.names[-1] in names)


def has_arguments(call: ToolCall, expected: Any, *, subset: bool = True) -> bool | None:
    """Say whether a call's arguments match, or None if they were not recorded."""
    if expected is None:
        return True
    if not arguments_recorded(call):
        return None
    return call.arguments is not None and equals(expected, call.arguments, subset=subset)


def argument_diff(
    trace: AgentTrace, call: ToolCall, expected: Any, *, subset: bool = True
) -> list[Evidence]:
    """Return evidence of each way in which a call's arguments differ, or else of the call."""
    if call.arguments is None:
        problem = f"the arguments are not a JSON object: {quote(call.raw_arguments)}"
        return [at_call(trace, call, problem if arguments_recorded(call) else None)]
    lines = differences(expected, call.arguments, subset=subset) if expected is not None else ()
    return [at_call(trace, call, line) for line in lines] or [at_call(trace, call)]


def unless_renamed(
    trace: AgentTrace, result: ScoreResult, *names: str, among: Iterable[ToolCall] | None = None
) -> ScoreResult:
    """Doubt a pass that rests on no call having the names, if one may be such a tool renamed.

    ``among`` holds the calls that would matter if they were, and is every call by default.
    """
    if not result.passed:
        return result
    found = _renamed(trace, names, trace.tool_calls if among is None else among)
    return _doubt_about(trace, found) if found else result


def judge_under_any_name(
    trace: AgentTrace, judge: Callable[[AgentTrace], ScoreResult], *names: str
) -> ScoreResult:
    """Judge a trace, and doubt a pass that would not stand if like names meant these tools."""
    result = judge(trace)
    found = _renamed(trace, names, trace.tool_calls) if result.passed else []
    if not found:
        return result
    meant = {id(call): replace(call, name=name, namespace=None) for call, name in found}
    calls = [meant.get(id(call), call) for call in trace.tool_calls]
    return result if judge(replace(trace, tool_calls=calls)).passed else _doubt_about(trace, found)


def _doubt_about(trace: AgentTrace, found: list[tuple[ToolCall, str]]) -> ScoreResult:
    pairs = dict.fromkeys((call.names[-1], name) for call, name in found)
    doubts = "; ".join(f"{called} was called, and may be {name}" for called, name in pairs)
    remedy = "if it is, write the name as it is called"
    if trace.tools_offered is None:
        remedy += ", and if not, a record of the tools offered would show that"
    return inconclusive(f"{doubts}: {remedy}", at_calls(trace, (call for call, _ in found)))


def _renamed(
    trace: AgentTrace, names: tuple[str, ...], calls: Iterable[ToolCall]
) -> list[tuple[ToolCall, str]]:
    """Return each call that has none of the names, with the name that it may stand for."""
    found = []
    for call in calls:
        for name in _similar_names(names, call.name, call.namespace):
            if _may_be(trace, call, name):
                found.append((call, name))
                break
    return found


@lru_cache(maxsize=4096)
def _similar_names(names: tuple[str, ...], called: str, namespace: str | None) -> list[str]:
    """Return the names that ``_may_be`` could accept. Nearly always, this spares asking it."""
    call = ToolCall(called, namespace=namespace)
    if is_call_to(call, names):
        return []
    return [
        name
        for name in names
        if _looks_like(name, call) or _are_synonyms(name, called) or _added_object(name, called)
    ]


def _may_be(trace: AgentTrace, call: ToolCall, name: str) -> bool:
    """Say whether a call that does not bear the name is plausibly to that tool all the same.

    Two names that the model was offered side by side are two tools, however alike they are. If
    the name was not offered, a tool that says the same in other words may be it.
    """
    offered = trace.tools_offered or ()
    if offered and name not in offered and _are_synonyms(name, call.name):
        return True
    if name in offered and any(known in offered for known in call.names):
        return False
    if _looks_like(name, call):
        return True
    added = _added_object(name, call.name)
    keys = stems(word for key in call.arguments or () for word in name_words(str(key)))
    return added is not None and stem(added) in keys  # as in refund_order(order_id=7)


def _looks_like(name: str, call: ToolCall) -> bool:
    return names_alike(name, call.names[-1]) or _misspells(name, call.name)


class _ToolName(NamedTuple):
    namespace: Words
    own: Words

    @property
    def words(self) -> Words:
        return self.namespace + self.own


@lru_cache(maxsize=4096)
def names_alike(first: str, second: str) -> bool:
    """Say whether two names may be one tool's, going by the names alone."""
    one = _parse(first)
    other = _parse(second)
    if not (one.own and other.own):
        return False
    if one.namespace and other.namespace and _same_words(one.own, other.own):
        return {*one.namespace} <= {*other.namespace} or {*other.namespace} <= {*one.namespace}
    return _extends(one, other) or _extends(other, one)


def _are_synonyms(first: str, second: str) -> bool:
    """Say whether two names have words of the same sense, as "delete_user" and "remove_user" do."""
    one = _parse(first).own
    other = _parse(second).own
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(
        a == b or senses_of(a) & senses_of(b) & KNOWN_SENSES for a, b in pairs
    )


def _misspells(written: str, called: str) -> bool:
    """Say whether one word of a name is a typing mistake for the called tool's."""
    one = _parse(written).own
    other = _parse(called).own
    differing = [(a, b) for a, b in zip(one, other, strict=False) if a != b]
    if len(one) != len(other) or len(differing) != 1:
        return False
    [(typo, word)] = differing
    if not (typo + word).isalpha() or is_listed(typo) or stem(typo) == stem(word):
        return False
    if typo[0] == word[0] and sorted(typo) == sorted(word):
        return True
    if typo[:2] != word[:2] or abs(len(typo) - len(word)) > 1:  # "unload" is not "upload"
        return False
    return SequenceMatcher(None, typo, word).ratio() > _TYPO_SIMILARITY


@lru_cache(maxsize=1024)
def _parse(name: str) -> _ToolName:
    parts = [_unwrapped(name_words(part)) for part in _NAMESPACE_MARK.split(name)]
    parts = [part for part in parts if part] or [name_words(name)]
    if len(parts) > 1 and re.search(r"@|(?<!_)_mcp_(?!_)", name):  # the server's name is last
        parts.reverse()
    return _ToolName(sum(parts[:-1], ()), parts[-1])


def _unwrapped(words: Words) -> Words:
    """Drop the wrapping at both ends. A bare number, as in ``open_valve_2``, tells tools apart."""
    kept = [i for i, word in enumerate(words) if word.isdigit() or not _WRAPPING.fullmatch(word)]
    return words[kept[0] : kept[-1] + 1] if kept else ()


def _same_words(one: Words, other: Words) -> bool:
    """Compare names but for where words break, their order, and their endings."""
    if "".join(one) == "".join(other):
        return True
    if len(one) != len(other) or len(one) == 1:  # "bookings" is a lookup, and "book" is not
        return False
    roots = [[stem(word) or word for word in words] for words in (one, other)]
    if "to" in one or "from" in one:  # "usd_to_eur" is not "eur_to_usd"
        return roots[0] == roots[1]
    return sorted(roots[0]) == sorted(roots[1])


def _extends(long: _ToolName, short: _ToolName) -> bool:
    """Say whether one name is the other, with only words added that leave the action as it is."""
    if len(long.words) > 1 and _same_words(long.words[-2:], (*short.words, "create")):
        return True  # "refunds.create"
    endings = [long.words]
    if len(long.words) > 1 and (long.words[-1].isdigit() or long.words[-1] in _ONLY_PERFORMS):
        endings.append(long.words[:-1])  # "refund_2" and "refund.run"
    return any(
        _same_words(words[start:], short.words)
        and not _changes_action(words[len(long.namespace) : start], short.own)
        for words in endings
        for start in range(len(words))
    )


def _changes_action(prefix: Words, name: Words) -> bool:
    """Say whether the words before a name make it another action, as in ``undo_refund``."""
    action = action_named("_".join(name))
    if action.may_change and any(map(_ABOUT.fullmatch, prefix)):
        return True
    if len(name) > 1 and name[0] in KINDS_BY_VERB:
        return False  # the name has its own verb, so the prefix names a service
    kinds = {kind for word in prefix for kind in KINDS_BY_VERB.get(word, ())}
    # In "get_order_refund", "order" is a noun, though as a verb its kind is "book".
    only_reads = kinds & HARMLESS_KINDS and kinds <= HARMLESS_KINDS | {"book"}
    if action.may_change and only_reads:
        return True
    return bool(kinds & {"delete", "change"}) and not kinds & action.kinds


def _added_object(name: str, called: str) -> str | None:
    """Return "order" for ``refund`` and ``refund_order``: what a bare verb is made to act on."""
    verb = _parse(name).words
    words = _parse(called).own
    if len(verb) == 1 and len(words) == 2 and words[0] == verb[0]:
        return words[1] if action_named(called).may_change else None
    return None
