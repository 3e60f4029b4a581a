"""Trying proposed checks on the runs, with the scorers that will judge them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heeler._errors import HeelerError
from heeler._scorers.base import score_safely
from heeler._secrets.masking import Masker
from heeler._text import counted, shorten
from heeler_toolkit._suggesting.checks import Check
from heeler_toolkit._suggesting.discretion import without_secrets
from heeler_toolkit._suggesting.runs import SEVERAL, Runs, name_of
from heeler_toolkit._suites.data_suite import InlineAsserts


@dataclass
class _Objections:
    """How many runs a check ``fails``, how many leave it ``unsure``, and the gravest example."""

    fails: int = 0
    unsure: int = 0
    example: str = ""


class Trial:
    """By title, ``dropped`` says why a check was left out, and ``excused`` why it is optional."""

    def __init__(self, runs: Runs, numbers: Sequence[int]) -> None:
        self._runs, self._numbers, self._builder = runs, numbers, InlineAsserts()
        self.dropped: dict[str, str] = {}
        self.excused: dict[str, str] = {}

    def holding(self, proposed: Sequence[Check]) -> list[Check]:
        """Return the checks that pass on all the runs, or else their fallbacks that do.

        One that fails on none, but lacks evidence on some, is kept as optional if no fallback is.
        """
        sample = self._runs.each(self._numbers[:: max(1, len(self._numbers) // SEVERAL)])
        clean = without_secrets([check.spec for check in proposed], sample)
        trying = {check: check for check, ok in zip(proposed, clean, strict=True) if ok}
        for check in (check for check in proposed if check not in trying):
            self.dropped[check.kind] = "it would have held a secret"  # and so may its title
        why: dict[Check, str] = {}
        held: dict[Check, Check] = {}
        optional: dict[Check, tuple[Check, str]] = {}
        while trying:
            objections = self._objections(list(trying.values()))
            for first, check in list(trying.items()):
                del trying[first]
                if (against := objections.get(check)) is None:
                    held[first] = check
                    continue
                why.setdefault(first, self._why(against))
                if weaker := self._as_optional(check, against):
                    optional.setdefault(first, (weaker, self._why(against)))
                if check.fallback:
                    trying[first] = check.fallback
        # A run on which every check is excused does not pass.
        for first in [first for first in optional if held and first not in held]:
            held[first], reason = optional[first]
            self.excused[held[first].title] = reason
        self.dropped |= {check.title: text for check, text in why.items() if check not in held}
        return [held[check] for check in proposed if check in held]

    def holds(self, check: Check) -> bool:
        """Say whether a check passes on all the runs just as it is."""
        return not self._objections([check])

    def _as_optional(self, check: Check, against: _Objections) -> Check | None:
        """A rule can find a failure even in a record that could never show that there was none."""
        runs = len(self._numbers)
        if against.fails or (2 * against.unsure > runs and check.kind != "no_finding"):
            return None
        support = f"fails none of {counted(runs, 'run')}; {against.unsure:,} cannot tell"
        return replace(check, spec=check.spec | {"optional": True}, support=support, fallback=None)

    def _why(self, against: _Objections) -> str:
        verdict = "fails" if against.fails else "cannot be checked"
        count, runs = against.fails or against.unsure, len(self._numbers)
        which = f"{count:,} of {runs:,} runs, such as" if count > 1 else "run"
        return (
            f"it {verdict} on {which} {against.example}" if against.example else "it is not valid"
        )

    def _objections(self, checks: list[Check]) -> dict[Check, _Objections]:
        scorers, found = {}, {}
        for check in checks:
            try:
                [scorers[check]] = self._builder.checks([check.spec])
            except HeelerError:  # such as a tool with a blank name
                found[check] = _Objections(fails=len(self._numbers))
        for trace in self._runs.each(self._numbers):
            for check, scorer in scorers.items():
                if (result := score_safely(scorer, trace)).passed:
                    continue
                against = found.setdefault(check, _Objections())
                is_failure = result.status != "inconclusive"
                if not against.example or (is_failure and not against.fails):
                    reason = Masker((), trace).text(result.reason)
                    against.example = f"{name_of(trace)}: {shorten(reason, 300)}"
                against.fails += is_failure
                against.unsure += not is_failure
        return found
