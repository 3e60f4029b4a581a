"""What a reader should know though it changes no verdict, each in a line that every format uses."""

from collections.abc import Iterator
from typing import NamedTuple

from heeler._text import counted
from heeler_toolkit._reports.cases import CaseResult


class UnofferedTool(NamedTuple):
    """A ``name`` that the checks of these ``cases`` use, and the ``nearest`` that was offered."""

    name: str
    nearest: str | None
    cases: list[str]

    def __str__(self) -> str:
        count = len(self.cases)
        cases = f"the case {self.cases[0]}" if count == 1 else counted(count, "case")
        guess = f"; did you mean {self.nearest}?" if self.nearest else ""
        return f"no run was offered the tool {self.name}, which a check names in {cases}{guess}"


def notes_on(case: CaseResult) -> Iterator[str]:
    if suspects := case.results.passing_sample.suspects:
        index, first = next(iter(suspects.items()))
        others = len(suspects) - 1
        who = f"run {index + 1}" + (f", like {counted(others, 'other')}," if others else "")
        found = f"{first.rule_id} at {first.step}: {first.observed}"
        yield f"{who} passed, but analysis finds a likely cause: {found}"
    for status, runs in sorted(case.results.unfinished.items()):
        judged = "was judged by its checks" if runs == 1 else "were judged by their checks"
        yield f"{counted(runs, 'run')} had the status {status}, and {judged}"
