"""Trying proposed checks on the runs, with the very scorers that will judge them.

A check that does not pass on every run gives way to its fallback. If no form of it passes, but one
fails no run and only lacks evidence on some, that form is kept as optional.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heeler._errors import HeelerError
from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import score_safely
from heeler._secrets.masking import Masker
from heeler._text import counted, shorten
from heeler_toolkit._suggesting.draft import Check
from heeler_toolkit._suggesting.privacy import which_are_free_of_secrets
from heeler_toolkit._suggesting.proposals import support_comment
from heeler_toolkit._suggesting.survey import SEVERAL, Runs, name_of
from heeler_toolkit._suites.data_suite import InlineAsserts


@dataclass
class _Misses:
    """The runs that a check does not pass. The ``example`` is one that it fails, if any is."""

    failed: int = 0
    inconclusive: int = 0
    example: str = ""

    def add(self, trace: AgentTrace, result: ScoreResult) -> None:
        if result.status == "inconclusive":
            self.inconclusive += 1
            is_best_example = not self.example
        else:
            self.failed += 1
            is_best_example = self.failed == 1
        if is_best_example:
            reason = Masker((), trace).text(result.reason)
            self.example = f"{name_of(trace)}: {shorten(reason, 300)}"

    def describe(self, runs: int) -> str:
        if not self.example:
            return "it is not valid"
        verdict = "fails" if self.failed else "cannot be checked"
        count = self.failed or self.inconclusive
        which = f"{count:,} of {runs:,} runs, such as" if count > 1 else "run"
        return f"it {verdict} on {which} {self.example}"


class Trial:
    """Tries checks on the runs with some ``numbers``, and notes what became of them."""

    def __init__(self, runs: Runs, numbers: Sequence[int]) -> None:
        self._runs = runs
        self._numbers = numbers
        self._builder = InlineAsserts()
        self.dropped: dict[str, str] = {}
        """Why each check was left out, by its title."""
        self.made_optional: dict[str, str] = {}
        """Why each check was made optional, by its title."""

    def holds(self, check: Check) -> bool:
        """Say whether a check passes on all the runs just as it is."""
        return not self._misses([check])

    def holding_checks(self, proposed: Sequence[Check]) -> list[Check]:
        """Return the strictest form of each check that the runs pass, if there is one."""
        runs = len(self._numbers)
        # The key of each of these dicts is the check as it was first proposed.
        held: dict[Check, Check] = {}
        first_misses: dict[Check, _Misses] = {}
        optional: dict[Check, tuple[Check, _Misses]] = {}
        forms = {check: check for check in self._without_secrets(proposed)}
        while forms:  # each round reads the runs once, for all the checks
            misses = self._misses(list(forms.values()))
            fallbacks = {}
            for check, form in forms.items():
                if form not in misses:
                    held[check] = form
                    continue
                first_misses.setdefault(check, misses[form])
                if _may_be_optional(form, misses[form], runs):
                    optional.setdefault(check, (form, misses[form]))
                if form.fallback:
                    fallbacks[check] = form.fallback
            forms = fallbacks
        if held:  # a run on which every check is optional and inconclusive would not pass
            for check, (form, missed) in optional.items():
                if check not in held:
                    held[check] = _as_optional(form, missed, runs)
                    self.made_optional[form.title] = missed.describe(runs)
        for check, missed in first_misses.items():
            if check not in held:
                self.dropped[check.title] = missed.describe(runs)
        return self._join_approval_checks([held[check] for check in proposed if check in held])

    def _without_secrets(self, checks: Sequence[Check]) -> list[Check]:
        sample = self._runs.each(self._numbers[:: max(1, len(self._numbers) // SEVERAL)])
        are_free = which_are_free_of_secrets([check.spec for check in checks], sample)
        kept = []
        for check, is_free in zip(checks, are_free, strict=True):
            if is_free:
                kept.append(check)
            else:  # it is named by its kind, since its title may hold the secret too
                self.dropped[check.kind] = "it would have held a secret"
        return kept

    def _join_approval_checks(self, checks: list[Check]) -> list[Check]:
        """Merge the approval checks that differ only in their tool, if the merged check holds too.

        It is stricter than its parts, since a yes that one tool has used cannot approve another.
        """
        alike: dict[str, list[Check]] = {}
        for check in checks:
            if check.kind == "no_risky_action_taken" and "optional" not in check.spec:
                alike.setdefault(str(check.spec | {"risky_tools": None}), []).append(check)
        comment = support_comment(len(self._numbers))
        for first, *others in alike.values():
            tools = [tool for check in (first, *others) for tool in check.spec["risky_tools"]]
            joined = Check(first.spec | {"risky_tools": tools}, comment, is_for_safety=True)
            if others and self.holds(joined):
                checks = [check for check in checks if check not in others]
                checks[checks.index(first)] = joined
        return checks

    def _misses(self, checks: list[Check]) -> dict[Check, _Misses]:
        """Score every run, and return the checks that do not pass on all of them."""
        scorers = {}
        misses = {}
        for check in checks:
            try:
                [scorers[check]] = self._builder.checks([check.spec])
            except HeelerError:  # such as a tool with a blank name
                misses[check] = _Misses(failed=len(self._numbers))
        for trace in self._runs.each(self._numbers):
            for check, scorer in scorers.items():
                result = score_safely(scorer, trace)
                if not result.passed:
                    misses.setdefault(check, _Misses()).add(trace, result)
        return misses


def _may_be_optional(check: Check, misses: _Misses, runs: int) -> bool:
    """Say whether a check that does not pass every run may be kept as optional.

    It must fail no run, and be conclusive on at least half of them. A ``no_finding`` check need not
    be conclusive, since it can find a fault even in a record too incomplete to pass it.
    """
    return not misses.failed and (2 * misses.inconclusive <= runs or check.kind == "no_finding")


def _as_optional(check: Check, misses: _Misses, runs: int) -> Check:
    comment = f"fails none of {counted(runs, 'run')}; {misses.inconclusive:,} cannot tell"
    return replace(check, spec=check.spec | {"optional": True}, comment=comment, fallback=None)
