"""The JSON report, written piece by piece, with each run on a line of its own.

The runs are already JSON in their case's log, so they are copied out and never encoded again.
"""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from heeler._json import dumps
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.suite_result import SuiteResult

_SCHEMA_VERSION = 1
_CASE_FIELDS = (
    "name", "tags", "status", "passed", "score", "runs", "passing_runs", "pass_rate",
    "interval", "label", "repeats", "pass_threshold", "problem", "spread", "failure_kinds",
)  # fmt: skip


def json_report(report: SuiteResult) -> Iterator[bytes]:
    summary = {
        "schema_version": _SCHEMA_VERSION,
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
        "gate": {"passed": report.gate.passed, **vars(report.gate)} if report.gate else None,
        "checks": report.checks,
        "judging": report.judging,
        "stand_ins": report.stand_ins,
        "unchecked_traces": report.unchecked_traces,
        "unoffered_tools": report.unoffered_tools,
        "bad_records": report.bad_records,
    }
    yield b"{\n"
    yield from _members(summary, indent=b"  ")
    yield b'  "cases": ['
    for index, case in enumerate(report.cases):
        yield b",\n" if index else b"\n"
        yield from _case(case)
    yield b"\n  ]\n}\n"


def _case(case: CaseResult) -> Iterator[bytes]:
    summary = {name: getattr(case, name) for name in _CASE_FIELDS}
    summary["likely_causes"] = [
        {"index": index, **suspect._asdict()}
        for index, suspect in case.results.passing_sample.suspects.items()
    ]
    yield b"    {\n"
    yield from _members(summary, indent=b"      ")
    yield b'      "results": ['
    for index, line in enumerate(case.results.lines()):
        yield b",\n        " if index else b"\n        "
        yield line
    yield b"\n      ]\n    }"


def _members(values: dict[str, Any], indent: bytes) -> Iterator[bytes]:
    """Yield a line for each member of an object. Each ends in a comma, so more must follow."""
    for key, value in values.items():
        yield b"%s%s: %s,\n" % (indent, dumps(key), dumps(_as_dicts(value)))


def _as_dicts(value: Any) -> Any:
    """Turn named tuples into dicts, at any depth. They would otherwise be written as arrays."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_dicts(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_dicts(item) for item in value]
    return value
