"""The baseline file: a few figures for each case.

The file is committed, so it should change as little as possible: cases are in name order, figures
are rounded, and there is no time and no trace id. Figures are rounded up, so that the runs which
made a baseline never seem to exceed it.
"""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from heeler._errors import HeelerError
from heeler._files import read_text, write_whole
from heeler._json import dumps
from heeler._reading.paths import StrPath
from heeler._registry import warn
from heeler._text import listing
from heeler_toolkit._reports.cases import CaseResult, count_runs
from heeler_toolkit._reports.figures import Tokens, round_up
from heeler_toolkit._reports.gate import CheckCounts, Figures
from heeler_toolkit._reports.report import Report
from heeler_toolkit._reports.results import ENDING

DEFAULT_PATH = "heeler.baseline.json"
_SCHEMA_VERSION = 2
_LATENCY_STEP_MS = 100


def save_baseline(report: Report, path: StrPath = DEFAULT_PATH) -> None:
    """Write what ``check_baseline`` compares with. A report that measured nothing is refused.

    If tags chose the report's cases, the file keeps what it had for the others.
    """
    if why := _why_unusable(report):
        raise HeelerError(f"{path} was not written: {why}")
    old = baseline_to_replace(path)
    new = {case.name: figures_of(case) for case in report.cases}
    not_run = {name: case for name, case in old.items() if not is_chosen_by_tags(case, report)}
    cases = not_run | new
    if broken := [name for name, case in new.items() if not case.passing_runs]:
        warn(
            f"no run of {listing(broken)} passed; the gate will accept those failures, and no more"
        )
    if unsafe := [name for name, case in new.items() if case.failing_critical]:
        warn(
            f"a critical check of {listing(unsafe)} does not hold, and the gate will accept that "
            "unless it gets worse"
        )
    if dropped := sorted(old.keys() - cases.keys()):
        warn(f"no longer in the baseline: {listing(dropped)}")
    stored = {name: _to_stored(cases[name]) for name in sorted(cases)}
    document = {"schema_version": _SCHEMA_VERSION, "baseline": stored}
    write_whole(Path(path), [msgspec.json.format(dumps(document)), b"\n"])


def _why_unusable(report: Report) -> str | None:
    if not report.complete:
        return "the suite did not finish"
    if report.bad_records and not report.skip_bad:
        return "some records could not be read"
    for case in report.cases:
        if case.problem or not case.runs:
            return f"{case.name}: {case.problem}"
        if has_a_run_in_error(case):
            return f"a run of {case.name} could not be made as asked"
        if case.status == "error":
            return f"a check of {case.name} broke"
        if case.stopped_runs:
            return f"a cassette stopped a run of {case.name}, which shows nothing of the agent"
    if not report.checks["evaluated"] or no_run_ended_well(report):
        return "every run ended badly or was inconclusive, so there is nothing to protect"
    return None


def has_a_run_in_error(case: CaseResult) -> bool:
    """Say whether a mock could not be used, or a recording was not written."""
    return any(verdict.problem == "error" for verdict in case.results.tally)


def no_run_ended_well(report: Report) -> bool:
    problems = {verdict.problem for case in report.cases for verdict in case.results.tally}
    return problems == {"fail"}


def is_chosen_by_tags(case: Figures, report: Report) -> bool:
    """Say whether the report's tags would have picked a case of the baseline."""
    return not report.tags or any(tag in case.tags for tag in report.tags)


def figures_of(case: CaseResult) -> Figures:
    """Return all that a baseline keeps of a case, not yet rounded."""
    return Figures(
        runs=case.runs,
        passing_runs=case.passing_runs,
        tokens=case.results.mean_figure("tokens"),
        cost_usd=case.results.mean_figure("cost_usd"),
        latency_ms=case.results.mean_figure("latency_ms"),
        failing_critical=_failing_critical(case),
        tags=tuple(sorted(case.tags)),
        inconclusive_runs=count_runs(case, "inconclusive"),
        models=case.results.mean_model_use(),
        checks=_check_counts(case),
    )


def _failing_critical(case: CaseResult) -> tuple[str, ...]:
    failures = {
        f"{check.id}:{check.status}"
        for verdict in case.results.tally
        for check in verdict.checks
        if check.critical and check.status != "pass" and not check.excused
    }
    return tuple(sorted(failures))


def _check_counts(case: CaseResult) -> dict[str, CheckCounts]:
    """Count how each check did. How the runs ended counts as one more, if any ended badly."""
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    endings: Counter[str] = Counter()
    for verdict, runs in case.results.tally.items():
        if verdict.problem:
            endings[verdict.problem] += runs
        for check in verdict.checks:
            statuses[check.id]["pass" if check.excused else check.status] += runs
    counts = {
        check_id: CheckCounts(runs.total(), runs["fail"], runs["inconclusive"])
        for check_id, runs in statuses.items()
    }
    if endings:
        counts[ENDING] = CheckCounts(case.runs, endings["fail"], endings["inconclusive"])
    return counts


_Amount = Annotated[float, Meta(ge=0)] | None
_Count = Annotated[int, Meta(ge=0)]


class _StoredCheck(Struct, forbid_unknown_fields=True, omit_defaults=True):
    failed: _Count = 0
    inconclusive: _Count = 0
    runs: Annotated[int, Meta(ge=1)] | None = None
    """Stored only if it differs from the case's, as it may if ``EvalRun``s differ in checks."""


class _StoredCase(Struct, forbid_unknown_fields=True):
    runs: Annotated[int, Meta(ge=1)]
    passing_runs: _Count
    tokens: _Amount
    cost_usd: _Amount
    latency_ms: _Amount
    failing_critical: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    inconclusive_runs: _Count = 0
    models: dict[str, Tokens] | None = None
    checks: dict[str, _StoredCheck] | None = None

    def __post_init__(self) -> None:
        if self.passing_runs + self.inconclusive_runs > self.runs:
            raise ValueError("more runs passed than there were")
        for check_id, check in (self.checks or {}).items():
            if check.failed + check.inconclusive > (check.runs or self.runs):
                raise ValueError(f"{check_id} failed in more runs than there were")

    def figures(self) -> Figures:
        fields = msgspec.structs.asdict(self)
        if self.checks is not None:
            fields["checks"] = {
                check_id: CheckCounts(check.runs or self.runs, check.failed, check.inconclusive)
                for check_id, check in self.checks.items()
            }
        return Figures(**fields)


def _to_stored(figures: Figures) -> dict[str, Any]:
    stored = figures._asdict()
    for name in ("failing_critical", "tags", "inconclusive_runs", "models", "checks"):
        if not stored[name]:
            del stored[name]
    if figures.checks:
        stored["checks"] = {
            check_id: _StoredCheck(failed, inconclusive, None if runs == figures.runs else runs)
            for check_id, (runs, failed, inconclusive) in sorted(figures.checks.items())
        }
    if figures.tokens is not None:
        stored["tokens"] = math.ceil(figures.tokens)
    if figures.cost_usd is not None:
        stored["cost_usd"] = round_up(figures.cost_usd, digits=3)
    if figures.latency_ms is not None:
        steps = max(1, math.ceil(figures.latency_ms / _LATENCY_STEP_MS))
        stored["latency_ms"] = int(round_up(steps * _LATENCY_STEP_MS, digits=2))
    return stored


class _NotABaselineError(HeelerError):
    """The file holds nothing worth keeping."""


def read_baseline(path: StrPath) -> dict[str, Figures]:
    """Return each case's figures by its name."""
    if not Path(path).exists():
        raise HeelerError(f"{path}: there is no such baseline; make it with `heeler baseline`")
    try:
        match msgspec.json.decode(read_text(Path(path))):
            case {"schema_version": int(version)} if version > _SCHEMA_VERSION:
                raise HeelerError(
                    f"{path}: it has schema version {version}, and this Heeler reads up to "
                    f"{_SCHEMA_VERSION}; upgrade Heeler"
                )
            case {"schema_version": 1 | 2, "baseline": dict(stored)} if stored:
                cases = msgspec.convert(stored, dict[str, _StoredCase])
                return {name: case.figures() for name, case in cases.items()}
        problem = "it needs schema_version, and cases under baseline"
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        problem = str(error)
    advice = "restore it, or run `heeler baseline`"
    raise _NotABaselineError(f"{path}: not a baseline ({problem}); {advice}")


def baseline_to_replace(path: StrPath) -> dict[str, Figures]:
    """Read a baseline that is about to be written over.

    A corrupt or missing file counts as empty. One from a newer Heeler raises, so that it is kept.
    """
    try:
        return read_baseline(path) if Path(path).is_file() else {}
    except _NotABaselineError:
        return {}
