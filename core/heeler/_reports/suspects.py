"""The top suspect in a run that failed.

Analysis takes far longer than checking, so a run is kept, and analysed only if a report shows it.
"""

import pickle
from typing import NamedTuple

from heeler._reports.results import RunResult
from heeler._schema.trace import AgentTrace
from heeler._scorers.result import ScoreResult
from heeler._scorers.secrets.masking import Masker


class Suspect(NamedTuple):
    rule_id: str
    step: str
    observed: str
    likely: bool
    span_id: str | None

    @property
    def role(self) -> str:
        return "likely cause" if self.likely else "weak suspect"


def keep(trace: AgentTrace, masker: Masker) -> bytes | None:
    try:
        return pickle.dumps((trace, masker), pickle.HIGHEST_PROTOCOL)
    except Exception:  # a trace written by hand may hold any object
        return None


def top_suspect(run: RunResult, kept: bytes) -> Suspect | None:
    from heeler._diagnosis.analysis import analyze_failures

    trace, masker = pickle.loads(kept)
    failed: dict[str, list[ScoreResult]] = {}
    for check in run.checks:
        if check.result.status == "fail":
            # A turn's evidence counts its calls from that turn, and not from the run's start.
            result = check.result if check.turn is None else ScoreResult(False)
            failed.setdefault(check.kind, []).append(result)
    for cause in analyze_failures(trace, failed).causes:
        if not cause.finding.recovered:
            step, observed = map(
                masker.text, (cause.finding.node.label, cause.finding.observed.text)
            )
            return Suspect(cause.rule_id, step, observed, cause.likely, cause.span_id)
    return None
