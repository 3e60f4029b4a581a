"""The changes among a case's checks that need no statistics.

A check is known by its id, which stands for its kind, parameters and turn. So the order of a case's
checks does not matter, and a check whose parameters changed is a new one.
"""

from collections.abc import Iterator, Mapping

from heeler._text import counted, listing
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.gate import Change, CheckCounts, Figures
from heeler_toolkit._reports.results import ENDING, CheckFacts

Checks = Mapping[str, CheckFacts]
"""A case's checks by their ids, in the suite's order."""

_NEWLY = {"fail": "newly fails", "inconclusive": "is newly inconclusive", "error": "broke"}
_NO_COUNTS = (
    "its baseline has no counts for each check, so a new failure in a run that already fails may "
    "go unseen; run `heeler baseline` again"
)


def checks_in(case: CaseResult) -> Checks:
    return {check.id: check for verdict in case.results.tally for check in verdict.checks}


def check_changes(
    before: Figures, now: Figures, checks: Checks, tolerance: float, allow_inconclusive: bool
) -> Iterator[Change]:
    """Yield the critical checks that newly fail, and the checks that have come or gone."""
    critical = new_critical_failures(before, now)
    for check_id, status in critical:
        label = checks[check_id].label
        yield Change("critical", True, f"the critical check {label} {_NEWLY[status]}")
    if before.checks is None or now.checks is None:
        if before.passing_runs < before.runs:
            yield Change("check", False, _NO_COUNTS)
        return
    reported = {check_id for check_id, _ in critical}
    for check_id, check in checks.items():
        is_new = check_id not in before.checks
        if is_new and check_id not in reported and now.checks[check_id].unmet:
            yield _new_check(check.label, now.checks[check_id], tolerance, allow_inconclusive)
    current = {*checks, ENDING}
    if gone := [check_id for check_id in before.checks if check_id not in current]:
        kinds = dict.fromkeys(check_id.partition(":")[0] for check_id in gone)
        what = f"{counted(len(gone), 'check')} of the baseline changed or went"
        yield Change("check", False, f"{what}: {listing(kinds)}")


def new_critical_failures(before: Figures, now: Figures) -> list[tuple[str, str]]:
    """Return the check's id and its status, for each critical failure that the baseline lacks."""
    found = []
    for failure in now.failing_critical:
        if failure not in before.failing_critical:
            check_id, _, status = failure.rpartition(":")
            found.append((check_id, status))
    return found


def _new_check(
    label: str, counts: CheckCounts, tolerance: float, allow_inconclusive: bool
) -> Change:
    """Judge a check that has no baseline. Its failures cannot be put down to noise."""
    verb = "does not pass" if counts.failed else "is inconclusive"
    share = f"{counts.unmet:,} of {counted(counts.runs, 'run')}"
    bad_runs = counts.failed if allow_inconclusive else counts.unmet
    text = f"{label} is new or has changed, and {verb} in {share}"
    return Change("check", bad_runs / counts.runs > tolerance, text)
