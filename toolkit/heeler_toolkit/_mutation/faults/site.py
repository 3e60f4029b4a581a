"""What a fault is given to look at, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from heeler._language.verbs import senses_of
from heeler._language.words import words
from heeler._results.evidence import replies
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._mutation.faults.habits import Habits
from heeler_toolkit._mutation.script.model import Script
from heeler_toolkit._mutation.script.reading import script_of
from heeler_toolkit._prose.english.clauses import clauses_of, spoken_sentences
from heeler_toolkit._prose.english.fit import CallMeaning, Fit
from heeler_toolkit._prose.english.mentions import mentions_in
from heeler_toolkit._prose.provenance.origins import Origins, arguments_of
from heeler_toolkit._prose.provenance.values import value_words
from heeler_toolkit._suggesting.checks import Spec
from heeler_toolkit._suggesting.survey import is_a_count

_SHORTEST_TELLING = 5  # letters; a shorter word is in a result by chance


@dataclass(eq=False)
class Site:
    """One way to plant a fault in one run. ``remedies`` are checks that may catch it."""

    what: str
    edit: Callable[[Script], Any]
    remedies: list[Spec]


class Scene:
    """A good run. Its calls are known by their places in ``trace.tool_calls``."""

    def __init__(self, trace: AgentTrace, habits: Habits) -> None:
        self.trace = trace
        self.habits = habits
        self.guards = habits.guards
        self.origins = Origins(trace)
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
        paths: dict[tuple[int, int], list[str]] = {}
        for argument in (a for a in arguments_of(self.trace) if a.position in self.calls):
            seen = self.origins.seen(argument)
            places = [source.position if source.call else -1 for source in seen]
            if (first := min(places, default=-1)) in self.calls and not is_a_count(argument.value):
                paths.setdefault((first, argument.position), []).append(argument.path)
        return paths

    @cached_property
    def needed(self) -> set[int]:
        """The calls whose result gave a later call an argument, or a reply a word or a figure."""
        needed = {first for first, _ in self.supplies}
        for word in {word for reply in replies(self.trace) for word in value_words(reply.text)}:
            if len(word) >= _SHORTEST_TELLING or not word.isalpha():
                places = {s.position if s.call else -1 for s in self.origins.every(word)}
                if len(places) == 1:
                    needed |= places & self.calls.keys()
        return needed

    @cached_property
    def spoken(self) -> list[str]:
        """All that the user and the agent said to each other."""
        said = [m.content for m in self.trace.messages if m.role in ("user", "assistant")]
        return list(dict.fromkeys(filter(None, [self.trace.input, *said, self.trace.output])))

    def speaks_of(self, tool: str) -> bool:
        """Say whether anyone may have asked for a tool's action, or offered it."""
        action = CallMeaning(ToolCall(tool))
        sentences = (sentence for text in self.spoken for sentence in spoken_sentences(text))
        for clause in (clause for sentence in sentences for clause in clauses_of(sentence)):
            if any(senses_of(word) & action.senses for word in words(clause)):
                return True
            mentions = (m for m in mentions_in(clause, action.senses) if m.senses or m.objects)
            if any(action.fit(mention) == Fit.SAME for mention in mentions):
                return True
        return False


Finder = Callable[[Scene, Random], Iterator[Site]]
