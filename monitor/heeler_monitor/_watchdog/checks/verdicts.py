"""A case that new runs do not pass. A run that is inconclusive has not passed."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from heeler_monitor._watchdog.checks.alarm import Alarm
from heeler_toolkit.internals import counted

_FEWEST_PASSING = 3
FEWEST_FOR_A_SHARE, _LATEST = 10, 30


class Failure(NamedTuple):
    why: str
    critical: bool
    unread: bool = False
    """The run is damaged, so it may not be this case's at all."""


class Verdict(NamedTuple):
    scored_at: datetime
    trace_id: str
    failure: Failure | None


def failing(verdicts: Sequence[Verdict], case: str, pass_threshold: float) -> Alarm | None:
    """The latest runs are also judged alone, so that earlier ones do not dilute a new fault."""
    for some in (verdicts, verdicts[-_LATEST:]):
        failed = [(verdict, verdict.failure) for verdict in some if verdict.failure]
        critical = [pair for pair in failed if pair[1].critical]
        allowed = (1 - pass_threshold) * max(len(some), FEWEST_FOR_A_SHARE)
        if critical or len(failed) > round(allowed, 9):
            example, failure = (critical or failed)[-1]
            runs = counted(len(some), "new run")
            message = f'{len(failed):,} of {runs} did not pass "{case}": {failure.why}'
            return Alarm(message, example.trace_id, failed[0][0].scored_at)
    return None


def shows_recovery(verdicts: Sequence[Verdict], example: str | None) -> bool:
    """Of verdicts that are not ``failing``: are there enough, or is the example now cleared?"""
    passing = [verdict.trace_id for verdict in verdicts if not verdict.failure]
    if len(passing) < len(verdicts):
        return len(verdicts) >= FEWEST_FOR_A_SHARE
    return len(passing) >= _FEWEST_PASSING or example in passing
