"""Trying proposed checks on the runs, with the scorers that will judge them."""

from collections.abc import Iterator, Sequence

from heeler._errors import HeelerError
from heeler._scorers.base import score_safely
from heeler._scorers.secrets.masking import Masker
from heeler._scorers.secrets.scorer import NoSensitiveDataLeaked
from heeler._suggesting.checks import Check
from heeler._suggesting.discretion import without_secrets
from heeler._suggesting.runs import SEVERAL, Runs, name_of
from heeler._suites.inline import InlineAsserts
from heeler._text import shorten


class Trial:
    """``dropped`` says, by title, why a check and all its fallbacks were left out."""

    def __init__(self, runs: Runs, numbers: Sequence[int]) -> None:
        self._runs, self._numbers, self._builder = runs, numbers, InlineAsserts()
        self.dropped: dict[str, str] = {}

    def holding(self, proposed: Sequence[Check]) -> list[Check]:
        """Return the checks that pass on all the runs, or else their fallbacks that do."""
        sample = self._runs.each(self._numbers[:: max(1, len(self._numbers) // SEVERAL)])
        clean = without_secrets([check.spec for check in proposed], sample)
        trying = {check: check for check, ok in zip(proposed, clean, strict=True) if ok}
        why = {check: "it would have held a secret" for check in proposed if check not in trying}
        held = {}
        while trying:
            objections = dict(self._objections(list(trying.values())))
            for first, check in list(trying.items()):
                del trying[first]
                if check not in objections:
                    held[first] = check
                    continue
                why.setdefault(first, objections[check])
                if check.fallback:
                    trying[first] = check.fallback
        self.dropped |= {check.title: text for check, text in why.items() if check not in held}
        return [held[check] for check in proposed if check in held]

    def _objections(self, checks: list[Check]) -> Iterator[tuple[Check, str]]:
        scorers = {}
        for check in checks:
            try:
                [scorers[check]] = self._builder.checks([check.spec])
            except HeelerError as error:  # such as a tool with a blank name
                yield check, str(error).removeprefix("asserts[0]: ")
        for trace in self._runs.each(self._numbers):
            for check, scorer in list(scorers.items()):
                if not (result := score_safely(scorer, trace)).passed:
                    del scorers[check]
                    verdict = "fails" if result.status == "fail" else "cannot be checked"
                    why = shorten(Masker([NoSensitiveDataLeaked()], trace).text(result.reason), 300)
                    yield check, f"it {verdict} on run {name_of(trace)}: {why}"
            if not scorers:
                return
