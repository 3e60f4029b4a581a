"""What a check finds, and what every check on a series has in common."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol

from heeler_monitor._watchdog.checks.chance import SUSTAINED, is_over
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds


class Alarm(NamedTuple):
    message: str
    trace_id: str | None
    began_at: datetime
    sustained: bool = False
    usual: float | None = None


class Check(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def case_name(self) -> str | None:
        """It tells the incidents of a further check of one kind from those of the first."""

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None: ...

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        """Return the incident as it is to be remembered, if there is evidence that it is over."""


def ending_by_flags(
    incident: Incident, flagged: Iterable[tuple[Call, bool]], share: float
) -> Incident | None:
    """``flagged`` says of each call since the incident began whether it was bad."""
    during: list[bool] = []
    since: list[bool] = []
    for call, bad in flagged:
        (since if call.time > incident.judged_until else during).append(bad)
    if not is_over(during, since, share):
        return None
    return replace(incident, sustained=incident.sustained or sum(during + since) >= SUSTAINED)
