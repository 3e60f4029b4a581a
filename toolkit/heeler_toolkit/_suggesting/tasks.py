"""Telling whether the runs are of different tasks, and by what a suite could tell them apart.

Tasks differ in the tools that they use, not in their wording. A case can choose its runs only by
their input, their name or their metadata, so one of those must both follow the tools and be likely
to come again.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from heeler._language.actions import action_named
from heeler._language.text import canonical
from heeler._schema.trace import AgentTrace
from heeler._scorers.answers import AnswerNotEmpty
from heeler_toolkit._runner.origin import INPUT_KEY, CaseMatcher
from heeler_toolkit._suggesting.discretion import is_quotable
from heeler_toolkit._suggesting.runs import Runs
from heeler_toolkit._suites.case import TestCase, comparable_message

Tools = frozenset[str]
Label = tuple[str, ...]
"""Where a value is in a trace: ``("input",)``, ``("name",)`` or ``("metadata", key)``."""

INPUT: Label = ("input",)
_TASK_KEY = re.compile(
    r"(?i)(?:\w{1,20}\.){0,3}(?:task|intent|scenario|agent|workflow|case|use_?case|route)"
    r"(?:[._-]?(?:id|name|type))?|service\.name"
)
_MOST_UNREPEATED = 0.1  # this share of runs estimates how often a new run will have a new value
_MOST_CASES = 20
_CHANCE = 0.01


class Grouping(NamedTuple):
    label: Label
    groups: list[list[int]]
    unsettled: Tools
    """The tools that only some runs of a group use."""
    incidental: Tools
    """Those of them that any task may come to use: lookups, and actions that come and go in
    several tasks. An action that only one task is known to take stays forbidden to the others."""


class Tasks:
    """``kinds`` has the runs under the tool that marks their task, or None for the rest."""

    def __init__(self, runs: Runs) -> None:
        self._tools: list[Tools] = []
        self._groups: dict[Label, dict[bytes, list[int]]] = defaultdict(dict)
        known: dict[Tools, Tools] = {}
        for number, trace in enumerate(runs.each(runs.numbers)):
            tools = frozenset(c.name for c in trace.tool_calls if c.status in ("ok", "requested"))
            self._tools.append(known.setdefault(tools, tools))
            for label, value in _labels(trace):
                digest = blake2b(value.encode(), digest_size=12).digest()
                self._groups[label].setdefault(digest, []).append(number)
        self.kinds = self._kinds()

    @property
    def share_one_input(self) -> bool:
        return [len(group) for group in self._groups[INPUT].values()] == [len(self._tools)]

    @property
    def are_several(self) -> bool:
        """An odd run or two make no task of their own."""
        return sum(len(numbers) > 2 for numbers in self.kinds.values()) > 1

    def grouping(self) -> Grouping | None:
        """Return the best way to give each task a case, if there is any."""
        kind_of = {number: kind for kind, numbers in self.kinds.items() for number in numbers}
        options = []
        for label, by_value in self._groups.items():
            groups = list(by_value.values())
            repeated = [group for group in groups if len(group) > 1]
            recurs = sum(map(len, repeated)) >= (1 - _MOST_UNREPEATED) * len(self._tools)
            is_short = len(groups) <= min(2 * len(self.kinds), _MOST_CASES)
            chosen = groups if is_short else repeated if recurs else []
            kinds = [{kind_of[number] for number in group} for group in chosen]
            follows_kinds = len(set().union(*kinds)) > 1 and max(map(len, kinds)) == 1
            if follows_kinds or (len(chosen) > 1 and self._decides_a_tool(chosen)):
                options.append((not follows_kinds, len(chosen), label != INPUT, label, chosen))
        if not options:
            return None
        *_, label, groups = min(options)
        unsettled = Counter(t for g in groups for t, n in self._uses(g).items() if n < len(g))
        incidental = (t for t, n in unsettled.items() if n > 1 or not action_named(t).may_change)
        return Grouping(label, groups, frozenset(unsettled), frozenset(incidental))

    def _uses(self, numbers: Sequence[int]) -> Counter[str]:
        return Counter(tool for number in numbers for tool in self._tools[number])

    def _kinds(self) -> dict[str | None, list[int]]:
        """Take out the runs with the commonest action, or else the commonest tool, and repeat."""
        kinds: dict[str | None, list[int]] = {}
        rest = list(range(len(self._tools)))
        while rest:
            uses = self._uses(rest)
            actions = [tool for tool in uses if is_action(tool)]
            mark = max(sorted(actions or uses), key=uses.__getitem__, default=None)
            kinds[mark] = [n for n in rest if mark is None or mark in self._tools[n]]
            rest = [n for n in rest if mark is not None and mark not in self._tools[n]]
        return kinds

    def _decides_a_tool(self, groups: list[list[int]]) -> bool:
        """Say whether some tool keeps out of whole groups more than chance would have it."""
        uses, total = [self._uses(group) for group in groups], sum(map(len, groups))
        for tool, users in sum(uses, Counter[str]()).items():
            without = [len(g) for g, used in zip(groups, uses, strict=True) if tool not in used]
            ways = math.comb(len(groups), len(without)) * math.comb(total - sum(without), users)
            if ways * round(1 / _CHANCE) < math.comb(total, users):
                return True
        return False


def is_action(tool: str) -> bool:
    """Say whether a tool's name shows that it changes something."""
    return action_named(tool).surely_changes


def value_of(label: Label, trace: AgentTrace) -> Any:
    return trace.metadata[label[1]] if label[0] == "metadata" else getattr(trace, label[0])


def choice_of(label: Label, trace: AgentTrace) -> dict[str, Any]:
    """Return the keys with which a case takes the runs that share this one's label."""
    value = value_of(label, trace)
    if label == INPUT:
        return {"input": value}
    return {"select": {"metadata": {label[1]: value}} if label[1:] else {"name": value}}


def _labels(trace: AgentTrace) -> Iterator[tuple[Label, str]]:
    if trace.input and is_quotable(trace.input) and _is_chosen_by_input(trace):
        yield INPUT, comparable_message(trace.input)
    keys = [key for key in trace.metadata if _TASK_KEY.fullmatch(str(key))]
    for label in [("name",), *(("metadata", key) for key in keys)]:
        value = value_of(label, trace)
        if type(value) is int or (isinstance(value, str) and is_quotable(value)):
            yield label, canonical(repr(value))


def _is_chosen_by_input(trace: AgentTrace) -> bool:
    """A saved run whose agent was given more than a message is not."""
    if INPUT_KEY not in trace.metadata:
        return True
    case = TestCase("any", [AnswerNotEmpty()], input=trace.input)
    return CaseMatcher([case]).gives(case, trace)
