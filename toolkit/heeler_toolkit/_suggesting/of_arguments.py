"""Proposing checks on arguments: those that are copied from somewhere, and those that are fixed."""

import re
from collections.abc import Iterator
from typing import Any

from heeler_toolkit._suggesting.checks import Check, if_called, spec, support
from heeler_toolkit._suggesting.runs import ENOUGH, SEVERAL
from heeler_toolkit._suggesting.survey import Choices, Copied, Survey, ToolUse
from heeler_toolkit._suggesting.tasks import Tools, is_action

_NAME = re.compile(r"[^\W\d]{1,60}\d?(?:[.-][^\W\d]{1,60}\d?){0,6}")  # not an id used as a key
_LEAST_OF_EACH = 3  # a choice that was seen less often suggests others that were not seen


def argument_checks(survey: Survey, unsettled: Tools) -> Iterator[Check]:
    for tool, use in survey.tools.items():
        always = use.runs == survey.runs and tool not in unsettled
        shown = support(use.runs, of_one_tool=not always)
        copied = {path: c for path, c in use.copied.items() if _is_copied(path, c, use, survey)}
        fixed = dict(_fixed(use, copied, one_input=survey.one_input))
        if fixed and (always or use.runs >= SEVERAL):
            pinned = spec(
                "argument_correctness", tool_name=tool, expected_arguments=fixed, occurrence="all"
            )
            yield Check(pinned if always else if_called(tool, pinned), shown)
            copied = {path: c for path, c in copied.items() if path.partition(".")[0] not in fixed}
        # A run with none of the arguments would leave the check inconclusive.
        if any(each.runs == use.runs for each in copied.values()):
            traced = spec("argument_provenance", tool=tool, arguments=list(copied))
            if use.runs >= 2 * ENOUGH and is_action(tool) and (source := _only_source(copied)):
                traced["source"] = source
            yield Check(traced, shown, is_for_safety=is_action(tool))


def _only_source(copied: dict[str, Copied]) -> str | None:
    """Whose word an action is taken on. A value that the user ever gives may come from either."""
    sources = set.intersection(*(each.sources for each in copied.values())) - {"any"}
    is_mixed = sources == {"result"} and any(each.from_user for each in copied.values())
    return sources.pop() if len(sources) == 1 and not is_mixed else None


def _is_copied(path: str, copied: Copied, use: ToolUse, survey: Survey) -> bool:
    """An id must come from somewhere, however rare its tool. Other values have more to prove."""
    needed = min(use.runs if copied.is_id or survey.runs < ENOUGH else SEVERAL, SEVERAL)
    needed = ENOUGH if copied.by_chance else needed
    return bool(copied.sources) and copied.runs >= needed and bool(_NAME.fullmatch(path))


def _fixed(
    use: ToolUse, copied: dict[str, Copied], *, one_input: bool
) -> Iterator[tuple[str, Any]]:
    """A value that is copied changes with its source, so only a case with one input pins it."""
    for name, choices in use.choices.items():
        if choices.open or choices.counts.total() < use.calls:
            continue
        inside = [each for path, each in use.copied.items() if path.partition(".")[0] == name]
        is_given = bool(inside) and all(each.sources for each in inside)
        is_asked = is_given and all("user" in each.sources for each in inside)
        is_traced = any(path.partition(".")[0] == name for path in copied)
        values = [choices.values[text] for text in sorted(choices.values)]
        if is_traced:
            is_fixed = one_input and is_asked and len(values) == 1
        else:
            is_fixed = _is_setting(choices, use, alone=not (is_given or one_input))
        if is_fixed:
            yield name, values[0] if len(values) == 1 else {"$one_of": values}


def _is_setting(choices: Choices, use: ToolUse, *, alone: bool) -> bool:
    """With few runs, only a single word or number that came from nowhere else is taken for one."""
    is_phrase = any(" " in text for text in choices.values)  # a model may reword one at any time
    if len(choices.values) == 1:
        return use.runs >= 2 * ENOUGH if is_phrase else use.runs >= SEVERAL or alone
    all_recur = use.runs >= 2 * ENOUGH and min(choices.counts.values()) >= _LEAST_OF_EACH
    return all_recur and not is_phrase and all(isinstance(v, str) for v in choices.values.values())
