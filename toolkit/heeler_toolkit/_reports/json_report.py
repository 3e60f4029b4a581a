"""The JSON report, written piece by piece, with each run on a line of its own."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

from heeler._json import dumps
from heeler_toolkit._reports.cases import CaseResult

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

SCHEMA_VERSION = 1
_CASE_FIELDS = (
    "name", "tags", "status", "passed", "score", "runs", "passing_runs", "pass_rate",
    "interval", "label", "repeats", "pass_threshold", "problem",
)  # fmt: skip


def chunks(report: "Report") -> Iterator[bytes]:
    summary = {
        "schema_version": SCHEMA_VERSION,
        "passed": report.passed,
        "complete": report.complete,
        "interrupted": report.interrupted,
        "suite_hash": report.suite_hash,
        "allow_inconclusive": report.allow_inconclusive,
        "skip_bad": report.skip_bad,
        "overall_score": report.overall_score,
        "pass_k": {str(k): chance for k, chance in report.pass_k.items()},
        "pass_at_k": {str(k): chance for k, chance in report.pass_at_k.items()},
        "spread": report.spread,
        "gate": report.gate and {"passed": report.gate.passed, **vars(report.gate)},
        "checks": report.checks,
        "judging": report.judging,
        "unchecked_traces": report.unchecked_traces,
        "unoffered_tools": report.unoffered_tools,
        "bad_records": report.bad_records,
    }
    yield b'{\n%s  "cases": [' % _fields(summary, b"  ")
    for index, case in enumerate(report.cases):
        yield b",\n" if index else b"\n"
        yield from _case(case)
    yield b"\n  ]\n}\n"


def _case(case: CaseResult) -> Iterator[bytes]:
    summary = {name: getattr(case, name) for name in (*_CASE_FIELDS, "spread", "failure_kinds")}
    suspects = case.results.passing_sample.suspects.items()
    summary["likely_causes"] = [{"index": i, **suspect._asdict()} for i, suspect in suspects]
    yield b'    {\n%s      "results": [' % _fields(summary, b"      ")
    for index, line in enumerate(case.results.lines()):
        yield b",\n        " if index else b"\n        "
        yield line
    yield b"\n      ]\n    }"


def _fields(values: dict[str, Any], indent: bytes) -> bytes:
    return b"".join(
        b"%s%s: %s,\n" % (indent, dumps(k), dumps(_named(v))) for k, v in values.items()
    )


def _named(value: Any) -> Any:
    """Write named tuples as objects."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _named(item) for key, item in value.items()}
    return [_named(item) for item in value] if isinstance(value, list) else value
