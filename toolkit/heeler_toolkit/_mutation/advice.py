"""Finding checks that catch the mutants which got through.

A check is offered only once it has passed every good run of its case and failed the mutant, and
never if its parameters would put a secret in the suite.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._secrets.masking import Masker
from heeler_toolkit._mutation.good_runs import Evaluation, GoodRuns
from heeler_toolkit._mutation.mutants import Mutant
from heeler_toolkit._suggesting.draft import Spec, spec
from heeler_toolkit._suggesting.privacy import is_free_of_secrets
from heeler_toolkit._suggesting.proposals import budget_checks
from heeler_toolkit._suggesting.survey import Survey
from heeler_toolkit._suites.data_suite import InlineAsserts

# The checks that can be merged, and their parameter in which each item must hold.
_LIST_PARAMETERS = {"used_tools": "required", "argument_provenance": "arguments"}


@dataclass(eq=False)
class Remedy:
    """A check for one ``case``, or for every case if that is None."""

    spec: Spec
    scorer: Scorer
    case: str | None
    catches: list[Mutant] = field(default_factory=list)


class Adviser:
    """Finds remedies. ``masked_by`` are the suite's checks that treat some text as a secret."""

    def __init__(self, runs: GoodRuns, masked_by: Sequence[Scorer]) -> None:
        self._runs = runs
        self._masked_by = masked_by
        self._tried: dict[tuple[str | None, str], Remedy | None] = {}
        self._limits: dict[str | None, list[Spec]] = {}

    def remedies(self, survivors: Iterable[tuple[Mutant, AgentTrace]]) -> list[Remedy]:
        """Return checks to add, given each mutant that got through with its trace."""
        found = []
        for mutant, trace in survivors:
            if remedy := self._first_catching(mutant, trace):
                remedy.catches.append(mutant)
                found.append(remedy)
        return _merged(dict.fromkeys(found))

    def _first_catching(self, mutant: Mutant, trace: AgentTrace) -> Remedy | None:
        """Return the first of a mutant's remedies that catches it.

        They are tried as a check for every case first, and then as a check for each case alone.
        """
        # If a case has a failing check already, its threshold let the fault through.
        evaluations = [each.evaluation for each in mutant.rechecks if not each.failed]
        scopes: list[tuple[str | None, Evaluation]] = [
            (evaluation.case.name, evaluation) for evaluation in evaluations
        ]
        if evaluations and len(self._runs.by_case) > 1:
            scopes.insert(0, (None, evaluations[0]))
        for case, evaluation in scopes:
            changed = self._runs.with_changed_run(evaluation, mutant.run, trace)
            for candidate in mutant.remedies or self._limits_of(case):
                key = (case, as_text(candidate))
                if key not in self._tried:
                    self._tried[key] = self._try_on_good_runs(candidate, case, changed)
                remedy = self._tried[key]
                if remedy and score_safely(remedy.scorer, changed).status == "fail":
                    return remedy
        return None

    def _try_on_good_runs(
        self, candidate: Spec, case: str | None, changed: AgentTrace
    ) -> Remedy | None:
        text = as_text(candidate)
        is_masked = Masker(self._masked_by, changed).text(text) != text
        if is_masked or not is_free_of_secrets(candidate, changed):
            return None
        try:
            [scorer] = InlineAsserts().checks([candidate])
        except HeelerError:  # such as a tool with a blank name
            return None
        accepted = ("pass", "inconclusive") if scorer.optional else ("pass",)
        if all(score_safely(scorer, run).status in accepted for run in self._runs.traces_of(case)):
            return Remedy(candidate, scorer, case)
        return None

    def _limits_of(self, case: str | None) -> list[Spec]:
        """Return the limits on tools and tokens, whose values come from all of a case's runs."""
        if case not in self._limits:
            survey = Survey(self._runs.traces_of(case))
            if survey.tools:
                limits = [spec("allowed_tools", tools=sorted(survey.tools))]
            else:
                limits = [spec("max_tool_calls", max_calls=0)]
            limits += [
                check.spec for check in budget_checks(survey) if check.kind == "under_token_limit"
            ]
            self._limits[case] = limits
        return self._limits[case]


def _merged(remedies: Iterable[Remedy]) -> list[Remedy]:
    """Merge the checks that differ only in a list parameter, such as two ``used_tools``."""
    merged = []
    firsts: dict[object, Remedy] = {}
    for remedy in remedies:
        parameter = _LIST_PARAMETERS.get(remedy.spec["kind"])
        key = (remedy.case, remedy.spec["kind"], remedy.spec.get("tool"))
        if parameter and key in firsts:
            first = firsts[key]
            first.spec = first.spec | {parameter: first.spec[parameter] + remedy.spec[parameter]}
            first.catches += remedy.catches
        else:
            firsts[key] = remedy
            merged.append(remedy)
    return merged
