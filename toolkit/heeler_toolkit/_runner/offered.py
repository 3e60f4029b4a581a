"""The tools that checks name and that no run was offered, which are often misspelt or renamed."""

from collections.abc import Iterable
from difflib import get_close_matches

from heeler._scorers.tools.names import names_alike
from heeler_toolkit._reports.notes import UnofferedTool
from heeler_toolkit._runner.checking import Checked, tools_named_in
from heeler_toolkit._suites.case import TestCase


class OfferedTools:
    """Gathers the tools of all a suite's runs, since an agent may offer each task only a few."""

    def __init__(self) -> None:
        self._offered: set[str] = set()
        self._called: set[str] = set()
        self._cases_that_tell: set[str] = set()

    def record(self, run: Checked) -> None:
        self._called.update(run.tools_called)
        if run.tools_offered is not None:
            self._offered.update(run.tools_offered)
            self._cases_that_tell.add(run.case)

    def missing(self, cases: Iterable[TestCase]) -> list[UnofferedTool]:
        """Leave out the cases in which no run recorded what it was offered."""
        named: dict[str, dict[str, None]] = {}
        for case in dict.fromkeys(case for case in cases if case.name in self._cases_that_tell):
            for name in tools_named_in(case):
                if not self._exists(name):
                    named.setdefault(name, {})[case.name] = None
        return [UnofferedTool(name, self._nearest(name), list(by)) for name, by in named.items()]

    def _exists(self, name: str) -> bool:
        """A check may say ``billing.delete``, and what is offered is listed without its group."""
        return name in self._called or not self._offered.isdisjoint((name, name.rpartition(".")[2]))

    def _nearest(self, name: str) -> str | None:
        offered = sorted(self._offered)
        alike = [other for other in offered if names_alike(name, other)]
        return next(iter(get_close_matches(name, alike or offered, 1, 0 if alike else 0.7)), None)
