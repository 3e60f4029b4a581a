"""The baseline file: a few figures for each case, in name order, with no time and no id."""

import math
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from heeler._errors import HeelerError
from heeler._files import read_utf8, write_whole
from heeler._json import dumps
from heeler._reading.paths import StrPath
from heeler._registry import warn
from heeler._text import listing
from heeler_toolkit._gate.checks import counts_of, failing_critical
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURES, Tokens
from heeler_toolkit._reports.gate import CheckCounts, Figures
from heeler_toolkit._reports.report import Report

DEFAULT_PATH = "heeler.baseline.json"
SCHEMA_VERSION = 2
_LATENCY_STEP_MS = 100
_Amount = Annotated[float, Meta(ge=0)] | None
_Count = Annotated[int, Meta(ge=0)]


class _NotABaselineError(HeelerError):
    """The file holds nothing worth keeping."""


class _Check(Struct, forbid_unknown_fields=True, omit_defaults=True):
    failed: _Count = 0
    inconclusive: _Count = 0
    runs: Annotated[int, Meta(ge=1)] | None = None
    """Only if it is not the case's: each ``EvalRun`` may bring checks of its own."""


class _Case(Struct, forbid_unknown_fields=True):
    runs: Annotated[int, Meta(ge=1)]
    passing_runs: _Count
    tokens: _Amount
    cost_usd: _Amount
    latency_ms: _Amount
    failing_critical: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    inconclusive_runs: _Count = 0
    models: dict[str, Tokens] | None = None
    checks: dict[str, _Check] | None = None

    def __post_init__(self) -> None:
        if self.passing_runs + self.inconclusive_runs > self.runs:
            raise ValueError("more runs passed than there were")
        for id, check in (self.checks or {}).items():
            if check.failed + check.inconclusive > (check.runs or self.runs):
                raise ValueError(f"{id} failed in more runs than there were")

    def figures(self) -> Figures:
        fields = msgspec.structs.asdict(self)
        if self.checks is not None:
            fields["checks"] = {
                id: CheckCounts(check.runs or self.runs, check.failed, check.inconclusive)
                for id, check in self.checks.items()
            }
        return Figures(**fields)


def figures_of(case: CaseResult) -> Figures:
    return Figures(
        case.runs,
        case.passing_runs,
        failing_critical=failing_critical(case),
        tags=tuple(sorted(case.tags)),
        inconclusive_runs=case._inconclusive_runs,
        models=case.results.typical_models(),
        checks=counts_of(case),
        **{name: case.results.typical(name) for name in FIGURES},
    )


def save_baseline(report: Report, path: StrPath = DEFAULT_PATH) -> None:
    """Write what ``check_baseline`` compares with. A report that measured nothing is refused.

    If tags chose the report's cases, the file keeps what it had for the others.
    """
    if why := _unfit(report):
        raise HeelerError(f"{path} was not written: {why}")
    old, new = baseline_to_replace(path), {case.name: figures_of(case) for case in report.cases}
    cases = {name: then for name, then in old.items() if not is_chosen(then, report)} | new
    if broken := [name for name, now in new.items() if not now.passing_runs]:
        warn(
            f"no run of {listing(broken)} passed; the gate will accept those failures, and no more"
        )
    if unsafe := [name for name, now in new.items() if now.failing_critical]:
        warn(
            f"a critical check of {listing(unsafe)} does not hold, and the gate will accept that "
            "unless it gets worse"
        )
    if dropped := sorted(old.keys() - cases.keys()):
        warn(f"no longer in the baseline: {listing(dropped)}")
    stored = {name: _stored(cases[name]) for name in sorted(cases)}
    document = {"schema_version": SCHEMA_VERSION, "baseline": stored}
    write_whole(Path(path), [msgspec.json.format(dumps(document)), b"\n"])


def is_chosen(case: Figures, report: Report) -> bool:
    """Say whether the report's tags would have picked a case of the baseline."""
    return not report.tags or bool(set(report.tags) & set(case.tags))


def baseline_to_replace(path: StrPath) -> dict[str, Figures]:
    """A corrupt file may be written over, but not one from a newer Heeler."""
    try:
        return read_baseline(path) if Path(path).is_file() else {}
    except _NotABaselineError:
        return {}


def read_baseline(path: StrPath) -> dict[str, Figures]:
    if not Path(path).exists():
        raise HeelerError(f"{path}: there is no such baseline; make it with `heeler baseline`")
    try:
        match msgspec.json.decode(read_utf8(Path(path))):
            case {"schema_version": int(version)} if version > SCHEMA_VERSION:
                raise HeelerError(
                    f"{path}: it has schema version {version}, and this Heeler reads up to "
                    f"{SCHEMA_VERSION}; upgrade Heeler"
                )
            case {"schema_version": 1 | 2, "baseline": dict(stored)} if stored:
                cases = msgspec.convert(stored, dict[str, _Case])
                return {name: case.figures() for name, case in cases.items()}
        problem = "it needs schema_version, and cases under baseline"
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        problem = str(error)
    advice = "restore it, or run `heeler baseline`"
    raise _NotABaselineError(f"{path}: not a baseline ({problem}); {advice}")


def no_run_ended_well(report: Report) -> bool:
    problems = {verdict.problem for case in report.cases for verdict in case.results.tally}
    return problems == {"fail"}


def _unfit(report: Report) -> str | None:
    if not report.complete:
        return "the suite did not finish"
    if report.bad_records and not report.skip_bad:
        return "some records could not be read"
    for case in report.cases:
        if case.problem or not case.runs:
            return f"{case.name}: {case.problem}"
        if case.status == "error":
            return f"a check of {case.name} broke"
    if not report.checks["evaluated"] or no_run_ended_well(report):
        return "every run ended badly or was inconclusive, so there is nothing to protect"
    return None


def _stored(figures: Figures) -> dict[str, Any]:
    """Round up, to keep noise out of diffs without a run seeming to exceed itself."""
    stored = {key: value for key, value in figures._asdict().items() if value != ()}
    for name in ("inconclusive_runs", "models", "checks"):
        if not stored[name]:
            del stored[name]
    if figures.checks:
        stored["checks"] = {
            id: _Check(failed, inconclusive, None if runs == figures.runs else runs)
            for id, (runs, failed, inconclusive) in sorted(figures.checks.items())
        }
    if figures.tokens is not None:
        stored["tokens"] = math.ceil(figures.tokens)
    if figures.cost_usd is not None:
        stored["cost_usd"] = _round_up(figures.cost_usd, digits=3)
    if figures.latency_ms is not None:
        steps = max(1, math.ceil(figures.latency_ms / _LATENCY_STEP_MS))
        stored["latency_ms"] = int(_round_up(steps * _LATENCY_STEP_MS, digits=2))
    return stored


def _round_up(value: float, *, digits: int) -> float:
    if not value:
        return 0.0
    places = digits - 1 - math.floor(math.log10(value))
    return round(math.ceil(round(value * 10.0**places, 6)) / 10.0**places, places)
