"""Expected calls, and pairing them one to one with a run's calls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from heeler._errors import unknown
from heeler._schema.trace import ToolCall
from heeler._scorers import parameters
from heeler._scorers.matchers import expected_mapping, show
from heeler._scorers.tools.calls import has_arguments


class Step(NamedTuple):
    """An expected call. It may have more arguments than those given."""

    name: str
    arguments: Any = None

    def __repr__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({show(self.arguments)})"


def _step(value: Any) -> Step:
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


Steps = Annotated[Sequence[Any], parameters.list_of(_step, may_be_empty=True)]


def surely_fits(step: Step, call: ToolCall) -> bool:
    return (
        step.name in call.names
        and call.status == "ok"
        and bool(has_arguments(call, step.arguments))
    )


def may_fit(step: Step, call: ToolCall) -> bool:
    possible = step.name in call.names and call.status in ("ok", "requested")
    return possible and has_arguments(call, step.arguments) is not False


def assign(choices: Iterable[list[int]], *, stop_at_first_miss: bool = False) -> dict[int, int]:
    """Give as many items as possible a place of their own, and return {place: item}.

    ``choices`` has the places that suit each item. An item may take the place of an earlier one
    that can move to another, so a loose item never starves a strict one.
    """
    taken: dict[int, int] = {}
    options: list[list[int]] = []

    def settle(item: int, tried: set[int]) -> bool:
        untried = [place for place in options[item] if place not in tried]
        tried.update(untried)
        for place in sorted(untried, key=taken.__contains__):
            if place not in taken or settle(taken[place], tried):
                taken[place] = item
                return True
        return False

    for item, places in enumerate(choices):
        options.append(places)
        if not settle(item, set()) and stop_at_first_miss:
            break
    return taken
