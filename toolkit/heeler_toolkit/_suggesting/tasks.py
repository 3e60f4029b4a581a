"""Telling whether the runs are of different tasks, and by what a suite could tell them apart.

Tasks differ in the tools that they use, not in their wording. A case can choose its runs only by a
label: their input, their name, or a key of their metadata. So a label is of use only if it predicts
the tools, and its values are likely to come again.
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
from heeler_toolkit._suggesting.privacy import is_quotable
from heeler_toolkit._suggesting.survey import Runs, is_action, may_have_succeeded
from heeler_toolkit._suites.case import TestCase, comparable_message

Tools = frozenset[str]
Groups = list[list[int]]
"""The numbers of some runs, in groups."""

# A key of the metadata that may name a task, such as "task_id", "app.intent" or "service.name".
_TASK_KEY = re.compile(
    r"(?i)(?:\w{1,20}\.){0,3}(?:task|intent|scenario|agent|workflow|case|use_?case|route)"
    r"(?:[._-]?(?:id|name|type))?|service\.name"
)
_MOST_UNREPEATED = 0.1  # this share of runs estimates how often a new run will have a new value
_MOST_CASES = 20
_ODDS_AGAINST_CHANCE = 100


class Label(NamedTuple):
    """Where a trace may name its task: its "input", its "name", or a key of its "metadata"."""

    field: str
    key: str = ""

    def value_in(self, trace: AgentTrace) -> Any:
        return trace.metadata[self.key] if self.key else getattr(trace, self.field)

    def selection(self, trace: AgentTrace) -> dict[str, Any]:
        """Return the keys with which a case takes the runs that have this run's value."""
        value = self.value_in(trace)
        if self.field == "input":
            return {"input": value}
        return {"select": {self.field: {self.key: value} if self.key else value}}


INPUT = Label("input")


class Grouping(NamedTuple):
    """The runs by their value of a label, with a group for each task."""

    label: Label
    groups: Groups
    optional_tools: Tools = frozenset()
    """The tools that only some runs of a group use."""
    general_tools: Tools = frozenset()
    """The optional tools that any task may come to use: lookups, and actions that are optional in
    several tasks. An action that only one task is known to take stays forbidden to the others."""


class Tasks:
    """Sorts runs into tasks by their tools, and finds a label that tells the tasks apart."""

    def __init__(self, runs: Runs) -> None:
        self._tools_of_run: list[Tools] = []
        self._groups: dict[Label, dict[bytes, list[int]]] = defaultdict(dict)
        distinct: dict[Tools, Tools] = {}  # so that runs with the same tools share one set
        for number, trace in enumerate(runs):
            tools = frozenset(call.name for call in trace.tool_calls if may_have_succeeded(call))
            self._tools_of_run.append(distinct.setdefault(tools, tools))
            for label, value in _labels(trace):
                digest = blake2b(value.encode(), digest_size=12).digest()
                self._groups[label].setdefault(digest, []).append(number)
        self.by_main_tool = self._split_by_main_tool()
        """The runs of each task, under the tool that marks it. Runs with no tool are under None."""

    @property
    def share_one_input(self) -> bool:
        return [len(group) for group in self._groups[INPUT].values()] == [len(self._tools_of_run)]

    @property
    def are_several(self) -> bool:
        """Whether there is more than one task. An odd run or two make no task of their own."""
        return sum(len(numbers) > 2 for numbers in self.by_main_tool.values()) > 1

    def grouping(self) -> Grouping | None:
        """Return the best way to give each task a case, if there is any.

        A label whose every value has one main tool is best. Then comes the one that needs the
        fewest cases, and then the input, with which a case can also run an agent.
        """
        options = {}
        for label, by_value in self._groups.items():
            groups = self._likely_to_recur(list(by_value.values()))
            follows_tools = self._follows_main_tools(groups)
            if follows_tools or (len(groups) > 1 and self._decides_a_tool(groups)):
                rank = (not follows_tools, len(groups), label != INPUT, label)
                options[rank] = Grouping(label, groups)
        return self._with_optional_tools(options[min(options)]) if options else None

    def _split_by_main_tool(self) -> dict[str | None, list[int]]:
        """Take out the runs with the commonest action, or else the commonest tool, and repeat."""
        tasks: dict[str | None, list[int]] = {}
        rest = list(range(len(self._tools_of_run)))
        while uses := self._runs_using(rest):
            candidates = [tool for tool in uses if is_action(tool)] or list(uses)
            main_tool = max(sorted(candidates), key=lambda tool: uses[tool])
            tasks[main_tool] = [run for run in rest if main_tool in self._tools_of_run[run]]
            rest = [run for run in rest if main_tool not in self._tools_of_run[run]]
        if rest:
            tasks[None] = rest
        return tasks

    def _runs_using(self, numbers: Sequence[int]) -> Counter[str]:
        """Count how many of some runs use each tool."""
        return Counter(tool for number in numbers for tool in self._tools_of_run[number])

    def _likely_to_recur(self, groups: Groups) -> Groups:
        """Return the groups of a label whose values are likely to come again.

        That is all of them, if there are at most two for each task. Otherwise it is those with
        several runs, provided that they hold nine runs in ten.
        """
        if len(groups) <= min(2 * len(self.by_main_tool), _MOST_CASES):
            return groups
        repeated = [group for group in groups if len(group) > 1]
        needed = (1 - _MOST_UNREPEATED) * len(self._tools_of_run)
        return repeated if sum(map(len, repeated)) >= needed else []

    def _follows_main_tools(self, groups: Groups) -> bool:
        """Say whether each group has one main tool, and not all have the same."""
        main_tool = {run: tool for tool, runs in self.by_main_tool.items() for run in runs}
        of_groups = {frozenset(main_tool[number] for number in group) for group in groups}
        return len(of_groups) > 1 and all(len(tools) == 1 for tools in of_groups)

    def _decides_a_tool(self, groups: Groups) -> bool:
        """Say whether some tool is absent from whole groups more often than chance explains."""
        uses_by_group = [self._runs_using(group) for group in groups]
        runs = sum(map(len, groups))
        for tool, uses in sum(uses_by_group, Counter[str]()).items():
            sizes_without = [
                len(group)
                for group, used in zip(groups, uses_by_group, strict=True)
                if tool not in used
            ]
            # Count the ways to spread its uses over the runs, and those that miss as many groups.
            all_ways = math.comb(runs, uses)
            ways_to_miss = math.comb(len(groups), len(sizes_without))
            ways_to_miss *= math.comb(runs - sum(sizes_without), uses)
            if ways_to_miss * _ODDS_AGAINST_CHANCE < all_ways:
                return True
        return False

    def _with_optional_tools(self, grouping: Grouping) -> Grouping:
        optional_in: Counter[str] = Counter()  # how many groups
        for group in grouping.groups:
            uses = self._runs_using(group)
            optional_in.update(tool for tool in uses if uses[tool] < len(group))
        general = frozenset(
            tool
            for tool, groups in optional_in.items()
            if groups > 1 or not action_named(tool).may_change
        )
        return grouping._replace(optional_tools=frozenset(optional_in), general_tools=general)


def _labels(trace: AgentTrace) -> Iterator[tuple[Label, str]]:
    """Yield each label of a run that a suite may quote, with its value in a form to compare."""
    if trace.input and is_quotable(trace.input) and _can_be_chosen_by_input(trace):
        yield INPUT, comparable_message(trace.input)
    keys = [key for key in trace.metadata if _TASK_KEY.fullmatch(str(key))]
    for label in [Label("name"), *(Label("metadata", key) for key in keys)]:
        value = label.value_in(trace)
        if type(value) is int or (isinstance(value, str) and is_quotable(value)):
            yield label, canonical(repr(value))


def _can_be_chosen_by_input(trace: AgentTrace) -> bool:
    """Say whether a case with the run's input would take it.

    It would not take a saved run whose agent was also given keywords or later turns.
    """
    if INPUT_KEY not in trace.metadata:
        return True
    case = TestCase("any", [AnswerNotEmpty()], input=trace.input)
    return CaseMatcher([case]).matches(case, trace)
