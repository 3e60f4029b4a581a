"""What a fault is given to look at, and what it gives back."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from heeler._json import as_text
from heeler._mutation.faults.habits import Habits
from heeler._mutation.script.model import Script
from heeler._mutation.script.reading import script_of
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.provenance.origins import Origins, arguments_of
from heeler._scorers.provenance.sources import sources
from heeler._scorers.provenance.values import value_words
from heeler._suggesting.checks import Spec

_TELLING = re.compile(r"\w*\d\w*|\w{5,}")


@dataclass(eq=False)
class Site:
    """One way to plant a fault in one run. ``remedies`` are checks that may catch it."""

    what: str
    edit: Callable[[Script], Any]
    remedies: list[Spec]


class Scene:
    """A good run. Its calls are known by their places in ``trace.tool_calls``."""

    def __init__(self, trace: AgentTrace, habits: Habits) -> None:
        self.trace, self.habits = trace, habits
        script = script_of(trace)
        turns = {step: n for n, turn in enumerate(script.turns) for step in turn.steps}
        steps = {place: step for place, step in script.steps.items() if step.call.status == "ok"}
        self.calls: dict[int, ToolCall] = {place: trace.tool_calls[place] for place in steps}
        """Those that succeeded, and are no part of another step."""
        self.turns = {place: turns[step] for place, step in steps.items()}
        self.last_turn = len(script.turns) - bool(script.turns[-1].model)

    @cached_property
    def supplies(self) -> dict[tuple[int, int], list[str]]:
        """For two calls, the second's arguments that the run first saw in the first's result."""
        values = [a for a in arguments_of(self.trace) if a.position in self.calls]
        origins = Origins(self.trace, values)
        paths: dict[tuple[int, int], list[str]] = {}
        for argument in values:
            seen = list(origins.seen(argument))
            places = [source.position if source.call else -1 for source in seen]
            is_count = argument.value.isdigit() and len(argument.value) < 3
            if (first := min(places, default=-1)) in self.calls and not is_count:
                paths.setdefault((first, argument.position), []).append(argument.path)
        return paths

    @cached_property
    def needed(self) -> set[int]:
        """The calls whose result gave a later call an argument, or a reply a word or a figure."""
        trace = self.trace
        replies = (m.content for m in trace.messages if m.role == "assistant" and not m.replayed)
        said = {w for text in [trace.output, *replies] for w in value_words(text or "")}
        said = set(filter(_TELLING.fullmatch, said))
        # What a tool retrieved is in its result as well.
        given = (source for source in sources(trace) if source.kind != "document")
        holders = Counter(word for source in given for word in said & {*value_words(source.text)})
        return {first for first, _ in self.supplies} | {
            place
            for place, call in self.calls.items()
            if any(holders[word] == 1 for word in value_words(as_text(call.output)))
        }


Finder = Callable[[Scene, Random], Iterator[Site]]
