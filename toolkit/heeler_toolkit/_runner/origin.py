"""Which case a trace is for.

A live run's metadata names its case and holds a hash of its input. When the run is saved and
checked again, these send it back to that case, and it is judged as it was the first time.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from heeler._capture.keeping import RECORDING_KEY
from heeler._schema.trace import AgentTrace
from heeler_toolkit._cassettes.steps import REFUSED_KEY
from heeler_toolkit._runner.user_endings import ENDING_KEY
from heeler_toolkit._suites.case import CASE_KEY, TestCase, has_input, selects
from heeler_toolkit._suites.fingerprint import input_hash

INPUT_KEY = "heeler.input"
TIMED_OUT_KEY = "heeler.timed_out"
UNMOCKED_KEY = "heeler.unmocked"
"""In the metadata of a run in which no mock took a call, the mocked tools that it did call."""


def origin_of(case: TestCase) -> dict[str, str]:
    """Return the metadata that ties a live run to its case."""
    return {CASE_KEY: case.name, INPUT_KEY: input_hash(case)}


def with_origin_of(live: AgentTrace, saved: AgentTrace) -> AgentTrace:
    """Give a run's masked or hashed copy the metadata that it needs to be checked again."""
    needed = (
        CASE_KEY,
        INPUT_KEY,
        TIMED_OUT_KEY,
        RECORDING_KEY,
        REFUSED_KEY,
        ENDING_KEY,
        UNMOCKED_KEY,
    )
    origin = {key: value for key, value in live.metadata.items() if key in needed}
    return replace(saved, metadata=saved.metadata | origin)


class CaseMatcher:
    """Says which of some cases a trace is for."""

    def __init__(self, cases: Iterable[TestCase]) -> None:
        self._inputs = {case.name: input_hash(case) for case in cases if has_input(case)}

    def matches(self, case: TestCase, trace: AgentTrace) -> bool:
        """Say whether a trace is to be checked by a case.

        A run that Heeler saved goes back to the case that it was run for. If that case is gone, it
        goes to a case with the same input. Inputs are compared by their hash, since cases may share
        a first message and differ in keywords or later turns.

        A case with mocks asks what happens in a situation that other runs were not put in. So it
        takes only the runs that were made with those mocks.
        """
        given = trace.metadata.get(INPUT_KEY)
        if case.mocks and (given is None or given != self._inputs.get(case.name)):
            return False
        if given is None or case.name not in self._inputs:
            return selects(case, trace)
        owner = str(trace.metadata.get(CASE_KEY))
        same_input = given == self._inputs[case.name]
        if owner == case.name:
            return same_input or selects(case, trace)
        if case.select is not None:
            return selects(case, trace)
        return same_input and owner not in self._inputs
