"""A case of a suite that new runs do not pass.

A run that is inconclusive has not passed. A case's ``pass_threshold`` allows a share of failures,
but none that is critical.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from heeler_monitor._watchdog.checks.alarm import Alarm
from heeler_toolkit.internals import counted

FEWEST_FOR_A_SHARE = 10
"""Fewer runs than this are allowed as many failures as this many would be."""
_LATEST_RUNS = 30
_FEWEST_PASSING = 3


class Failure(NamedTuple):
    """Why a run did not pass a case. It is stored as a JSON list, so the order of fields stays."""

    why: str
    critical: bool
    unread: bool = False
    """The run is damaged, so it may not be this case's at all."""


class Verdict(NamedTuple):
    scored_at: datetime
    trace_id: str
    failure: Failure | None


def case_alarm(verdicts: Sequence[Verdict], case: str, pass_threshold: float) -> Alarm | None:
    """Return an alarm if too many runs failed a case, or any failed it critically.

    The latest runs are also judged alone, so that earlier ones do not dilute a new fault.
    """
    for judged in (verdicts, verdicts[-_LATEST_RUNS:]):
        failed = [(verdict, verdict.failure) for verdict in judged if verdict.failure]
        critical = [(verdict, failure) for verdict, failure in failed if failure.critical]
        allowed = (1 - pass_threshold) * max(len(judged), FEWEST_FOR_A_SHARE)
        if critical or len(failed) > round(allowed, 9):
            example, failure = (critical or failed)[-1]
            runs = counted(len(judged), "new run")
            message = f'{len(failed):,} of {runs} did not pass "{case}": {failure.why}'
            first_failed, _ = failed[0]
            return Alarm(message, example.trace_id, first_failed.scored_at)
    return None


def shows_recovery(verdicts: Sequence[Verdict], example: str | None) -> bool:
    """Say whether verdicts that raise no alarm are enough to end an incident.

    If they all pass, a few are enough, or just the incident's own ``example``. That run may pass
    once its late spans have come.
    """
    passing = [verdict.trace_id for verdict in verdicts if not verdict.failure]
    if len(passing) < len(verdicts):
        return len(verdicts) >= FEWEST_FOR_A_SHARE
    return len(passing) >= _FEWEST_PASSING or example in passing
