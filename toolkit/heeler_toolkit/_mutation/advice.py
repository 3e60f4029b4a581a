"""Finding checks that catch what got through. Each is tried on the good runs and the mutants."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from heeler._assembly.join import join
from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._secrets.masking import Masker
from heeler_toolkit._mutation.good_runs import GoodRuns, Taking
from heeler_toolkit._mutation.mutants import Bench, Mutant
from heeler_toolkit._suggesting.checks import Spec, spec
from heeler_toolkit._suggesting.discretion import without_secrets
from heeler_toolkit._suggesting.of_runs import budget_checks
from heeler_toolkit._suggesting.survey import Survey
from heeler_toolkit._suites.data_suite import InlineAsserts

_LISTS = {"used_tools": "required", "argument_provenance": "arguments"}


@dataclass(eq=False)
class Remedy:
    """A check for one ``case``, or for every case if that is None."""

    spec: Spec
    case: str | None
    catches: list[Mutant] = field(default_factory=list)


class Adviser:
    def __init__(
        self, runs: GoodRuns, trace_of: Callable[[Mutant], AgentTrace], secretive: Sequence[Scorer]
    ) -> None:
        self._runs, self._trace_of, self._bench = runs, trace_of, Bench(runs)
        self._secretive = secretive
        self._tried: dict[tuple[str | None, str], tuple[Remedy, Scorer] | None] = {}
        self._limits: dict[str | None, list[Spec]] = {}

    def remedies(self, survivors: Sequence[Mutant]) -> list[Remedy]:
        """Each mutant gets the first check that catches it: a fitting one, and a general one."""
        found: dict[Remedy, None] = {}
        for mutant in survivors:
            if remedy := next(self._catching(mutant), None):
                remedy.catches.append(mutant)
                found[remedy] = None
        return _merged(found)

    def _catching(self, mutant: Mutant) -> Iterator[Remedy]:
        # Where a check fails already, it is the threshold that lets the fault through.
        takings = [reaction.taking for reaction in mutant.reactions if not reaction.failed]
        places: list[tuple[str | None, Taking]] = [(t.case.name, t) for t in takings]
        if len(self._runs.of_case) > 1:
            places = [*((None, taking) for taking in takings[:1]), *places]
        changed = self._trace_of(mutant)
        for case, taking in places:
            seen = self._bench.seen_by(taking, mutant.run, changed)
            for candidate in mutant.remedies or self._limits_of(case):
                held = self._holding(case, candidate, seen)
                if held and score_safely(held[1], seen).status == "fail":
                    yield held[0]

    def _holding(
        self, case: str | None, candidate: Spec, mutant: AgentTrace
    ) -> tuple[Remedy, Scorer] | None:
        if (key := (case, text := as_text(candidate))) not in self._tried:
            self._tried[key] = None
            is_discreet = Masker(self._secretive, mutant).text(text) == text
            if is_discreet and all(without_secrets([candidate], [mutant])):
                try:
                    [scorer] = InlineAsserts().checks([candidate])
                except HeelerError:  # such as a tool with a blank name
                    return None
                accepted = ("pass", "inconclusive") if scorer.optional else ("pass",)
                if all(score_safely(scorer, good).status in accepted for good in self._good(case)):
                    self._tried[key] = Remedy(candidate, case), scorer
        return self._tried[key]

    def _limits_of(self, case: str | None) -> list[Spec]:
        """Return the checks that only all of a case's runs can give the terms of."""
        if case not in self._limits:
            survey = Survey(self._good(case))
            tools = spec("allowed_tools", tools=sorted(survey.tools))
            self._limits[case] = [
                tools if survey.tools else spec("max_tool_calls", max_calls=0),
                *(c.spec for c in budget_checks(survey) if c.kind == "under_token_limit"),
            ]
        return self._limits[case]

    def _good(self, case: str | None) -> Iterator[AgentTrace]:
        cases = self._runs.of_case
        takings = cases[case] if case else [taking for each in cases.values() for taking in each]
        for numbers in dict.fromkeys(taking.runs for taking in takings):
            yield join(self._runs[number] for number in numbers)


def _merged(remedies: Iterable[Remedy]) -> list[Remedy]:
    """Make one check of those that differ only in a list, each item of which must hold."""
    merged: dict[object, Remedy] = {}
    for remedy in remedies:
        items = _LISTS.get(kind := remedy.spec["kind"])
        key = (remedy.case, kind, remedy.spec.get("tool")) if items else remedy
        if (first := merged.setdefault(key, remedy)) is not remedy and items:
            first.spec = first.spec | {items: [*first.spec[items], *remedy.spec[items]]}
            first.catches += remedy.catches
    return list(merged.values())
