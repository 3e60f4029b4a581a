from pathlib import Path

import pytest

import heeler
from heeler._schema.stored import to_line
from heeler_toolkit._cassettes import file
from heeler_toolkit._suites.yaml_files import read_yaml


class Pinned:
    """What ``heeler pin`` did with some runs."""

    def __init__(self, done):
        self.exit_code = done.exit_code
        self.output = done.output
        if self.exit_code == 0:
            [self.path] = Path("evals").glob("*.yaml")
            [self.case] = read_yaml(self.path)
            self.cassette = Path("evals", self.case["cassette"]["path"])
            self.contents = file.read(self.cassette).contents

    @property
    def checks(self):
        return [check.get("rule_id", check["kind"]) for check in self.case["asserts"]]

    def status_on(self, *runs):
        [case] = heeler.run_suite("evals", traces=runs).cases
        return case.status


@pytest.fixture
def pin(cli):
    def pin_runs(*runs, id="", options=()):
        Path("bad.jsonl").write_bytes(b"".join(map(to_line, runs)))
        return Pinned(cli("pin", f"bad.jsonl#{id}".removesuffix("#"), *options))

    return pin_runs
