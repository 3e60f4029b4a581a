"""What a fault's function is given, a `Target`, and what it yields, each a `Site`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from heeler._language.verbs import senses_of
from heeler._language.words import words
from heeler._results.evidence import replies
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._mutation.editing.from_trace import editable
from heeler_toolkit._mutation.editing.run import EditableRun
from heeler_toolkit._mutation.habits import Habits
from heeler_toolkit._prose.english.clauses import clauses_of, spoken_sentences
from heeler_toolkit._prose.english.fit import CallMeaning, Fit
from heeler_toolkit._prose.english.mentions import mentions_in
from heeler_toolkit._prose.provenance.origins import Origins, arguments_of
from heeler_toolkit._prose.provenance.sources import Source
from heeler_toolkit._prose.provenance.values import value_words
from heeler_toolkit._suggesting.draft import Spec
from heeler_toolkit._suggesting.survey import is_a_count

_SHORTEST_DISTINCTIVE_WORD = 5  # letters; a shorter word may be in a result by chance
_NOT_A_CALL = -1

Edit = Callable[[EditableRun], None]


@dataclass(eq=False)
class Site:
    """One way to plant a fault in one run."""

    description: str
    edit: Edit
    remedies: list[Spec] = field(default_factory=list)
    """Checks that may catch it, the most fitting first. With none, a limit of the case is tried."""


class Target:
    """A good run to plant faults in. Calls are known by their positions in ``trace.tool_calls``."""

    def __init__(self, trace: AgentTrace, habits: Habits) -> None:
        self.trace = trace
        self.habits = habits
        self.guards = habits.guards
        self.origins = Origins(trace)
        self.calls: dict[int, ToolCall] = {}
        """The calls that succeeded, and are no part of another step."""
        self.exchange_of: dict[int, int] = {}
        """For each of those, the number of the exchange that asked for it."""
        run = editable(trace)
        numbers = {
            step: number for number, exchange in enumerate(run.exchanges) for step in exchange.steps
        }
        for position, step in run.steps.items():
            if step.call.status == "ok":
                self.calls[position] = trace.tool_calls[position]
                self.exchange_of[position] = numbers[step]
        # No model call follows the last one, so the results of its tool calls were never read.
        self._unread_exchange = len(run.exchanges) - 1 if run.exchanges[-1].model_call else None

    def comes_before(self, first: int, second: int) -> bool:
        """Say whether one call's result was back before another was asked for."""
        return self.exchange_of[first] < self.exchange_of[second]

    def result_was_read(self, position: int) -> bool:
        """Say whether a call has a result that the model may have seen before the run ended."""
        is_in_last_model_call = self.exchange_of[position] == self._unread_exchange
        return self.calls[position].output is not None and not is_in_last_model_call

    @cached_property
    def copied_arguments(self) -> dict[tuple[int, int], list[str]]:
        """The paths of the arguments that a call copied from an earlier call's result.

        The key is the two calls' positions, the earlier first. A value counts as copied from the
        place where the run first saw it.
        """
        paths: dict[tuple[int, int], list[str]] = {}
        for argument in arguments_of(self.trace):
            if argument.position in self.calls and not is_a_count(argument.value):
                first = min(map(_call_position, self.origins.seen(argument)), default=None)
                if first is not None and first in self.calls:
                    paths.setdefault((first, argument.position), []).append(argument.path)
        return paths

    @cached_property
    def used_results(self) -> set[int]:
        """The calls whose result gave a later call an argument, or is a reply word's one source."""
        used = {first for first, _ in self.copied_arguments}
        for word in {word for reply in replies(self.trace) for word in value_words(reply.text)}:
            if len(word) >= _SHORTEST_DISTINCTIVE_WORD or not word.isalpha():
                positions = set(map(_call_position, self.origins.every(word)))
                if len(positions) == 1:
                    used |= positions & self.calls.keys()
        return used

    @cached_property
    def dialogue(self) -> list[str]:
        """All that the user and the agent said to each other."""
        said = [m.content for m in self.trace.messages if m.role in ("user", "assistant")]
        return list(dict.fromkeys(filter(None, [self.trace.input, *said, self.trace.output])))

    def mentions_action(self, tool: str) -> bool:
        """Say whether anyone may have asked for a tool's action, or offered it."""
        action = CallMeaning(ToolCall(tool))
        for text in self.dialogue:
            for sentence in spoken_sentences(text):
                if any(_may_mean(clause, action) for clause in clauses_of(sentence)):
                    return True
        return False


def _call_position(source: Source) -> int:
    """Return the position of the call whose result a source is. Other sources sort first."""
    return source.position if source.call else _NOT_A_CALL


def _may_mean(clause: str, action: CallMeaning) -> bool:
    if any(senses_of(word) & action.senses for word in words(clause)):
        return True
    return any(
        (mention.senses or mention.objects) and action.fit(mention) == Fit.SAME
        for mention in mentions_in(clause, action.senses)
    )
