"""The top suspect in a run that failed, and the likely causes in a sample of those that passed.

Analysis takes far longer than checking, and a report shows few runs. So only a sample of the traces
is kept, and each is analysed only when a report asks for it.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._secrets.masking import Masker
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._reports.results import CheckResult, Verdict

CallSequence = tuple[tuple[str, str], ...]
"""The name and status of each of a run's tool calls."""

_FIRST_FAILURES = 50
_FIRST_PASSES = 20
_FIRST_SEQUENCES = 30
_FIRST_GROUPS = 500


class Suspect(NamedTuple):
    """The finding that best explains a run, with its secrets masked."""

    rule_id: str
    step: str
    observed: str
    likely: bool
    span_id: str | None

    @property
    def role(self) -> str:
        return "likely cause" if self.likely else "weak suspect"


class SampledRun(NamedTuple):
    calls: CallSequence
    pickled: bytes
    """The trace, and the masker for whatever is quoted of it."""


class RunSampler:
    """Chooses which runs of a case keep their trace for analysis, in each of the case's groups.

    It keeps the first few failures, and the first failure with each verdict. It keeps the first few
    passes, and the first pass with each sequence of calls.

    A run that is chosen from all the runs is also chosen from any part of them that holds it. So
    each worker can have a sampler of its own, and the report does not depend on the number of
    workers.
    """

    def __init__(self) -> None:
        self._failures: defaultdict[str | None, Counter[Verdict]] = defaultdict(Counter)
        self._passes: Counter[str | None] = Counter()
        self._sequences: defaultdict[str | None, set[CallSequence]] = defaultdict(set)

    def wants(self, group: str | None, verdict: Verdict, calls: CallSequence) -> bool:
        if verdict.status == "fail":
            failures = self._failures[group]
            failures[verdict] += 1
            return failures[verdict] == 1 or failures.total() <= _FIRST_FAILURES
        return verdict.status == "pass" and self._wants_pass(group, calls)

    def _wants_pass(self, group: str | None, calls: CallSequence) -> bool:
        if group not in self._passes and len(self._passes) >= _FIRST_GROUPS:
            return False
        self._passes[group] += 1
        sequences = self._sequences[group]
        if len(sequences) < _FIRST_SEQUENCES and calls not in sequences:
            sequences.add(calls)
            return True
        return self._passes[group] <= _FIRST_PASSES


class PassingSample:
    """Some passing runs of a case.

    Up to ``most`` are analysed, starting with the first run of each sequence of calls.
    """

    def __init__(self, buffer: SpillBuffer) -> None:
        self.most = 0
        self._buffer = buffer
        self._numbers: dict[int, int] = {}
        """By a run's index in its case, its number in the buffer."""
        self._first_of_sequence: dict[CallSequence, int] = {}

    def add(self, index: int, run: SampledRun) -> None:
        self._numbers[index] = self._buffer.put(run.pickled)
        self._first_of_sequence.setdefault(run.calls, index)

    @cached_property
    def suspects(self) -> dict[int, Suspect]:
        """The likely cause in each run that has one, by the run's index."""
        by_priority = list(dict.fromkeys([*self._first_of_sequence.values(), *self._numbers]))
        found = {}
        for index in sorted(by_priority[: self.most]):
            suspect = top_suspect((), self._buffer.get(self._numbers[index]))
            if suspect and suspect.likely:
                found[index] = suspect
        return found


def sampled_run(trace: AgentTrace, calls: CallSequence, masker: Masker) -> SampledRun | None:
    """Pickle a trace for later analysis, or return None if it cannot be pickled."""
    try:
        return SampledRun(calls, pickle.dumps((trace, masker), pickle.HIGHEST_PROTOCOL))
    except Exception:  # a trace written by hand may hold any object
        return None


def top_suspect(checks: Sequence[CheckResult], pickled: bytes) -> Suspect | None:
    """Analyse a sampled run, and return its first cause that the agent did not recover from."""
    from heeler_toolkit._diagnosis.analysis import analyze_failures

    trace, masker = pickle.loads(pickled)
    failed: dict[str, list[ScoreResult]] = {}
    for check in checks:
        if check.result.status == "fail":
            # A turn's evidence counts its calls from that turn, and not from the run's start.
            result = check.result if check.turn is None else ScoreResult(False)
            failed.setdefault(check.kind, []).append(result)
    for cause in analyze_failures(trace, failed).causes:
        if not cause.finding.recovered:
            step = masker.text(cause.finding.node.label)
            observed = masker.text(cause.finding.observed.text)
            return Suspect(cause.rule_id, step, observed, cause.likely, cause.span_id)
    return None
