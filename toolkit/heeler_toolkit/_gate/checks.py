"""Each check's own counts, and the changes among a case's checks that need no statistics.

A check is known by its id, which stands for its kind, parameters and turn. So the order of a case's
checks does not matter, and a check whose parameters changed is a new one.
"""

from collections import Counter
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


def counts_of(case: CaseResult) -> dict[str, CheckCounts]:
    """Count how each check did. How the runs ended counts as one more, if any ended badly."""
    statuses: dict[str, Counter[str]] = {}
    endings: Counter[str] = Counter()
    for verdict, runs in case.results.tally.items():
        if verdict.problem:
            endings[verdict.problem] += runs
        for check in verdict.checks:
            status = "pass" if check.excused else check.status
            statuses.setdefault(check.id, Counter())[status] += runs
    counts = {
        id: CheckCounts(n.total(), n["fail"], n["inconclusive"]) for id, n in statuses.items()
    }
    if endings:
        counts[ENDING] = CheckCounts(case.runs, endings["fail"], endings["inconclusive"])
    return counts


def failing_critical(case: CaseResult) -> tuple[str, ...]:
    """Return ``id:status`` for each way in which a critical check did not hold."""
    checks = (check for verdict in case.results.tally for check in verdict.checks)
    unmet = (c for c in checks if c.critical and c.status != "pass" and not c.excused)
    return tuple(sorted({f"{check.id}:{check.status}" for check in unmet}))


def newly_critical(before: Figures, now: Figures) -> list[tuple[str, str]]:
    """Return the id and status of each critical failure that the baseline never saw."""
    new = (item.rpartition(":") for item in now.failing_critical)
    known = before.failing_critical
    return [(id, status) for id, _, status in new if f"{id}:{status}" not in known]


def check_changes(
    before: Figures, now: Figures, checks: Checks, tolerance: float, allow_inconclusive: bool
) -> Iterator[Change]:
    """Yield the critical checks that newly fail, and the checks that have come or gone."""
    critical = newly_critical(before, now)
    for id, status in critical:
        yield Change("critical", True, f"the critical check {checks[id].label} {_NEWLY[status]}")
    if before.checks is None or now.checks is None:
        if before.passing_runs < before.runs:
            yield Change("check", False, _NO_COUNTS)
        return
    reported = dict(critical)
    for id, check in checks.items():
        if id not in before.checks and id not in reported and now.checks[id].unmet:
            yield _new_check(check.label, now.checks[id], tolerance, allow_inconclusive)
    if gone := [id.partition(":")[0] for id in before.checks if id not in (*checks, ENDING)]:
        what = f"{counted(len(gone), 'check')} of the baseline changed or went"
        yield Change("check", False, f"{what}: {listing(dict.fromkeys(gone))}")


def _new_check(
    label: str, counts: CheckCounts, tolerance: float, allow_inconclusive: bool
) -> Change:
    """With nothing to compare it with, its failures cannot be put down to noise."""
    verb = "does not pass" if counts.failed else "is inconclusive"
    share = f"{counts.unmet:,} of {counted(counts.runs, 'run')}"
    against = counts.failed if allow_inconclusive else counts.unmet
    text = f"{label} is new or has changed, and {verb} in {share}"
    return Change("check", against / counts.runs > tolerance, text)
