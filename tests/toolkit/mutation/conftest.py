import json
from typing import NamedTuple

import pytest

from heeler._schema.stored import to_line


class Mutated(NamedTuple):
    report: dict
    screen: str
    status: int

    def catches(self, fault):
        """What caught each of a fault's mutants."""
        return [mutant["caught_by"] for mutant in self.report["faults"][fault]]

    def changes(self, fault):
        return sorted(mutant["change"] for mutant in self.report["faults"][fault])


@pytest.fixture
def save(write):
    return lambda traces, name="runs.jsonl": write(name, b"".join(map(to_line, traces)))


@pytest.fixture
def mutate(cli, write, save):
    """Mutate a suite, given whole or as the checks of its one case."""

    def run(suite, traces, *options):
        write("suite.json", {"id": "case", "asserts": suite} if isinstance(suite, list) else suite)
        done = cli("mutate", "suite.json", "--traces", save(traces), "--json-out", "-", *options)
        assert done.exit_code in (0, 1), done.stderr
        return Mutated(json.loads(done.stdout), done.stderr, done.exit_code)

    return run
