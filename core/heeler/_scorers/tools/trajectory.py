"""Checks that compare a run's calls with a list: in order, or one to one.

The calls that one model call asks for have no order among themselves, however they were scheduled.
Such calls are a batch here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from heeler._errors import BadArgumentError, unknown
from heeler._results.evidence import at_calls, call_text, trajectory
from heeler._results.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._schema.trace import AgentTrace, ToolCall, finished_before, signature
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import expected_mapping, show
from heeler._scorers.parameters import Texts
from heeler._scorers.tools.calls import (
    argument_diff,
    calls_to,
    has_arguments,
    judge_under_any_name,
    unless_renamed,
)
from heeler._text import counted, listing


class Precedence:
    """Answers "had this call finished before that one?" for the calls of one trace."""

    def __init__(self, trace: AgentTrace) -> None:
        self._earlier_runs = len(trace.history)
        self._positions = {id(c): i for i, c in enumerate([*trace.history, *trace.tool_calls])}

    def __call__(self, first: ToolCall, second: ToolCall) -> bool:
        one = self._positions[id(first)]
        other = self._positions[id(second)]
        if one < self._earlier_runs or other < self._earlier_runs:
            asked_at = first.messages_before
            return one < other and (asked_at is None or asked_at != second.messages_before)
        return one != other and finished_before(first, second, listed_first=one < other)

    def following(self, ahead: list[ToolCall], calls: list[ToolCall]) -> list[ToolCall]:
        """Return the calls that follow any call of ``ahead``, or all of them if that is empty."""
        if not ahead:
            return calls
        return [call for call in calls if any(self(earlier, call) for earlier in ahead)]


@dataclass(eq=False, repr=False)
class ToolCallOrder(Scorer):
    """Each tool succeeded, and none was first asked for before the one ahead of it had.

    This is precedence, not a subsequence: ``book, search, book`` fails ``[search, book]``, and so
    does asking for both in one model call. A success in an earlier run of the conversation will
    do for any tool but the last.
    """

    ordered: Texts

    def _tools_named(self) -> list[str]:
        return list(dict.fromkeys(self.ordered))

    def score(self, trace: AgentTrace) -> ScoreResult:
        return judge_under_any_name(trace, self._judge, *self.ordered)

    def _judge(self, trace: AgentTrace) -> ScoreResult:
        result = self._follow(trace, ("ok",))
        if result.status == "fail" and self._follow(trace, ("ok", "requested")).status != "fail":
            requested = (c for c in calls_to(trace, *self.ordered) if c.status == "requested")
            reason = "the order is right, but a call is not known to have run"
            return inconclusive(reason, at_calls(trace, requested))
        return result

    def _follow(self, trace: AgentTrace, successes: tuple[str, ...]) -> ScoreResult:
        """Go through the tools in order, counting calls with these statuses as successes."""
        precedes = Precedence(trace)
        wanted = " before ".join(self.ordered)
        ahead: list[ToolCall] = []  # the first successful batch of the tool before this one
        cited = []
        for step, name in enumerate(self.ordered):
            score = step / len(self.ordered)
            is_named_again = name in self.ordered[:step]  # so it has been asked for earlier
            own = calls_to(trace, name)
            in_time = precedes.following(ahead, own)
            if len(in_time) < len(own) and not is_named_again:
                early = next(call for call in own if not precedes.following(ahead, [call]))
                reason = f"expected {wanted}, but {_too_early(early, ahead[0])}"
                return failed(reason, at_calls(trace, [early, ahead[0]]), score)
            if trace.history and step < len(self.ordered) - 1:
                earlier = [call for call in trace.history if name in call.names]
                in_time = precedes.following(ahead, earlier) + in_time
            ahead = _first_batch([call for call in in_time if call.status in successes], precedes)
            if not ahead:
                what = f"{name} did not succeed" if own else f"{name} was not called"
                what += " again" if is_named_again else ""
                what += "" if own else f" ({trajectory(trace)})"
                result = failed(f"expected {wanted}, but {what}", at_calls(trace, own), score)
                return unless_missing(trace, result, "steps")
            cited.append(ahead[0])
        return unless_missing(trace, passed(wanted, at_calls(trace, cited)), "steps")


def _first_batch(calls: list[ToolCall], precedes: Precedence) -> list[ToolCall]:
    """Return the first call, and those that ran beside it. Any later one adds nothing."""
    for position in range(1, len(calls)):
        if precedes(calls[0], calls[position]):
            return calls[:position]
    return calls


def _too_early(call: ToolCall, ahead: ToolCall) -> str:
    if call.iteration is not None and call.iteration == ahead.iteration:
        return f"{call.name} was asked for in the same model call as {ahead.name}"
    return f"{call.name} was asked for before {ahead.name} had succeeded"


class Step(NamedTuple):
    """An expected call. It may have more arguments than those given."""

    name: str
    arguments: Any = None

    def __repr__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({show(self.arguments)})"


def _read_step(value: Any) -> Step:
    if isinstance(value, Step):
        return value
    if isinstance(value, ToolCall):
        value = {"name": value.name, "arguments": value.arguments}
    if not isinstance(value, Mapping):
        return Step(parameters.text(value))
    for key in value:
        if key not in Step._fields:
            raise ValueError(unknown("key", key, Step._fields))
    arguments = value.get("arguments")
    return Step(
        parameters.text(value.get("name")),
        None if arguments is None else expected_mapping(arguments) or None,
    )


_Steps = Annotated[Sequence[Any], parameters.list_of(_read_step, may_be_empty=True)]
_Fits = Callable[[Step, ToolCall], bool]


@dataclass(eq=False, repr=False)
class TrajectoryMatch(Scorer):
    """Each expected call has a successful call of its own.

    A step is a tool's name, or ``{"name": ..., "arguments": {...}}``. ``in_order`` and
    ``any_order`` allow other calls. ``exact`` allows none, but for a failed call that was
    retried with success. Calls asked for together match in any order.
    """

    expected_trajectory: _Steps
    order: Literal["in_order", "exact", "any_order"] = "in_order"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.expected_trajectory and self.order != "exact":
            problem = "expected_trajectory is empty, so only order 'exact' would check anything"
            raise BadArgumentError(f"TrajectoryMatch: {problem}", "expected_trajectory")

    def _tools_named(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.expected_trajectory))

    def score(self, trace: AgentTrace) -> ScoreResult:
        steps = list(self.expected_trajectory)
        batches = self._batches(trace)
        wanted = f"[{listing(map(repr, steps))}] ({self.order})"
        paired, extra = self._pair(steps, batches, _surely_fits)
        if len(paired) == len(steps) and not extra:
            result = passed(f"the calls match {wanted}", at_calls(trace, paired))
            return unless_missing(trace, result, "steps") if self.order == "exact" else result

        paired, extra = self._pair(steps, batches, _may_fit)
        if len(paired) == len(steps) and not extra:
            reason = f"the calls may match {wanted}, but an outcome or arguments are not recorded"
            return inconclusive(reason, at_calls(trace, paired))
        score = len(paired) / (len(steps) + len(extra))
        if extra:
            where = f"step {len(paired) + 1}" if len(paired) < len(steps) else "the end"
            reason = f"expected {wanted}, but at {where} the run called {extra[0].name}"
            return failed(reason, at_calls(trace, extra), score)
        absent = f"step {len(paired) + 1}, {steps[len(paired)]!r}, has no successful call"
        if paired:
            absent += " of its own" if self.order == "any_order" else f" after {paired[-1].name}"
        result = failed(
            f"expected {wanted}, but {absent} ({trajectory(trace)})",
            at_calls(trace, trace.tool_calls),
            score,
        )
        return unless_missing(trace, result, "steps")

    def _batches(self, trace: AgentTrace) -> list[list[ToolCall]]:
        """Group the calls that have no order among themselves."""
        # A failed call is left out if an equal call succeeded later.
        succeeded = {signature(c): i for i, c in enumerate(trace.tool_calls) if c.status == "ok"}
        calls = [
            call
            for index, call in enumerate(trace.tool_calls)
            if call.status != "error" or index > succeeded.get(signature(call), -1)
        ]
        if self.order == "any_order":
            return [calls]
        precedes = Precedence(trace)
        batches: list[list[ToolCall]] = []
        for call in calls:
            if batches and _in_one_batch(batches[-1][-1], call, precedes):
                batches[-1].append(call)
            else:
                batches.append([call])
        return batches

    def _pair(
        self, steps: list[Step], batches: list[list[ToolCall]], fits: _Fits
    ) -> tuple[list[ToolCall], list[ToolCall]]:
        """Return the calls of the leading steps that match, and any that `exact` has no use for."""
        paired: list[ToolCall] = []
        for batch in batches:
            taken = _longest_match(steps[len(paired) : len(paired) + len(batch)], batch, fits)
            paired += [batch[index] for index in sorted(taken, key=taken.__getitem__)]  # by step
            if self.order == "exact" and len(taken) < len(batch):
                return paired, [call for index, call in enumerate(batch) if index not in taken]
        return paired, []


@dataclass(eq=False, repr=False)
class ExactActions(Scorer):
    """The successful calls to these tools are exactly those expected, in any order.

    An expected call is a tool's name, or ``{"name": ..., "arguments": {...}}``, and there may be
    none. Arguments that are not given are not checked. Calls that failed, were denied or await
    approval do not count, nor do calls to other tools.
    """

    expected: _Steps
    tools: Texts

    def __post_init__(self) -> None:
        super().__post_init__()
        for step in self.expected:
            if step.name not in self.tools:
                problem = f"{step.name} is expected, but is not one of the tools; add it to them"
                raise BadArgumentError(f"ExactActions: {problem}", "tools")

    def _tools_named(self) -> list[str]:
        return list(self.tools)

    def score(self, trace: AgentTrace) -> ScoreResult:
        attempts = calls_to(trace, *self.tools)
        done = [call for call in attempts if call.status == "ok"]
        requested = [call for call in attempts if call.status == "requested"]

        missing, unpaired = self._unpaired([*done, *requested], _may_fit)
        extra = [call for call in unpaired if call.status == "ok"]
        if missing or extra:
            result = self._failure(trace, missing, extra)
            # A lost step may be the missing call, but cannot take back an extra one.
            return result if extra else unless_missing(trace, result, "steps")
        if requested:
            names = listing(dict.fromkeys(call.name for call in requested))
            reason = f"{names} was asked for, but is not known to have run; record its result"
            return inconclusive(reason, at_calls(trace, requested))
        _, unconfirmed = self._unpaired(done, _surely_fits)
        if unconfirmed:
            why = trace.gaps.get("arguments", "some arguments were not recorded")
            reason = f"the calls may be those expected, but {why}"
            return inconclusive(reason, at_calls(trace, unconfirmed))

        reason = f"no call to {listing(self.tools)} succeeded"
        if done:
            reason = f"the run took the {counted(len(done), 'expected action')}, and no other"
        result = passed(reason, at_calls(trace, done))
        effective = (call for call in trace.tool_calls if call.status in ("ok", "requested"))
        result = unless_renamed(trace, result, *self.tools, among=effective)
        return unless_missing(trace, result, "steps")

    def _unpaired(self, calls: list[ToolCall], fits: _Fits) -> tuple[list[Step], list[ToolCall]]:
        """Return the steps and the calls that are left over. Earlier calls are paired first."""
        steps = list(enumerate(self.expected))
        taken = _assign([index for index, step in steps if fits(step, call)] for call in calls)
        paired = set(taken.values())
        return (
            [step for index, step in steps if index not in taken],
            [call for index, call in enumerate(calls) if index not in paired],
        )

    def _failure(
        self, trace: AgentTrace, missing: list[Step], extra: list[ToolCall]
    ) -> ScoreResult:
        """Report a missing call and an extra one to the same tool as one call that differs."""
        right = len(self.expected) - len(missing)
        problems = []
        evidence = []
        extra = list(extra)
        for step in missing:
            diffs = {
                index: argument_diff(trace, call, step.arguments)
                for index, call in enumerate(extra)
                if step.name in call.names
            }
            if diffs:
                nearest = min(diffs, key=lambda index: len(diffs[index]))
                lines = listing(line.text for line in diffs[nearest])
                problems.append(f"{extra.pop(nearest).name} differs ({lines})")
                evidence += diffs[nearest]
            else:
                tried = [call for call in calls_to(trace, step.name) if call.status != "ok"]
                problems.append(f"{step!r} is missing")
                evidence += at_calls(trace, tried)
        problems += [f"{call_text(call)} is extra" for call in extra]
        evidence += at_calls(trace, extra)
        wanted = counted(len(self.expected), "action")
        reason = f"expected exactly {wanted}, but {listing(problems)}"
        return failed(reason, dict.fromkeys(evidence), right / (right + len(problems)))


def _surely_fits(step: Step, call: ToolCall) -> bool:
    return (
        step.name in call.names
        and call.status == "ok"
        and bool(has_arguments(call, step.arguments))
    )


def _may_fit(step: Step, call: ToolCall) -> bool:
    possible = step.name in call.names and call.status in ("ok", "requested")
    return possible and has_arguments(call, step.arguments) is not False


def _assign(choices: Iterable[list[int]], *, stop_at_first_miss: bool = False) -> dict[int, int]:
    """Give as many items as possible a place of their own, and return {place: item}.

    ``choices`` has the places that suit each item. An item may take the place of an earlier one
    that can move to another, so an item with many choices never blocks one with few.
    """
    taken: dict[int, int] = {}
    options: list[list[int]] = []

    def find_a_place(item: int, tried: set[int]) -> bool:
        untried = [place for place in options[item] if place not in tried]
        tried.update(untried)
        for place in sorted(untried, key=taken.__contains__):  # free places first
            if place not in taken or find_a_place(taken[place], tried):
                taken[place] = item
                return True
        return False

    for item, places in enumerate(choices):
        options.append(places)
        if not find_a_place(item, set()) and stop_at_first_miss:
            break
    return taken


def _in_one_batch(previous: ToolCall, call: ToolCall, precedes: Precedence) -> bool:
    if previous.iteration is not None and call.iteration is not None:
        return previous.iteration == call.iteration
    return not precedes(previous, call)


def _longest_match(steps: list[Step], calls: list[ToolCall], fits: _Fits) -> dict[int, int]:
    """Pair as many leading steps as possible, each with a call of its own: {call: step}."""
    choices = ([i for i, call in enumerate(calls) if fits(step, call)] for step in steps)
    return _assign(choices, stop_at_first_miss=True)
