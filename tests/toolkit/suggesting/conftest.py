from pathlib import Path
from typing import NamedTuple

import pytest

import heeler
from heeler._schema.stored import to_line


class Suggested(NamedTuple):
    text: str
    warnings: str
    cases: dict

    def verdicts(self, *traces):
        """What the case that takes every run makes of each."""
        report = heeler.run_suite([self.cases["every-run"]], traces=traces)
        return [run.status for run in report.cases[0].results]

    def passes(self, *traces):
        report = heeler.run_suite(self.cases.values(), traces=traces)
        assert not report.unchecked_traces
        return report.passed

    def checks(self, kind, case="every-run"):
        return [scorer for scorer in self.cases[case].scorers if scorer.kind == kind]


@pytest.fixture
def save(write):
    return lambda traces, name="runs.jsonl": write(name, b"".join(map(to_line, traces)))


@pytest.fixture
def suggest(cli, save):
    def from_traces(traces):
        done = cli("suggest", save(traces), "-o", "suite.yaml", "--force")
        assert done.exit_code == 0, done.stderr
        cases = {case.name: case for case in heeler.load_suite("suite.yaml")}
        return Suggested(Path("suite.yaml").read_text("utf-8"), done.stderr, cases)

    return from_traces
