"""What a check finds, and what every check on a series has in common."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol

from heeler_monitor._watchdog.checks.chance import FEWEST_SUSTAINED, is_over
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Observations, Series
from heeler_monitor._watchdog.thresholds import Thresholds


class Alarm(NamedTuple):
    """A fault that a check has found. Its fields become those of an Incident."""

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
        """Tells apart checks that share a kind, such as "unfinished" within ``error_rate``."""

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        """Look for a new fault. There is at least one recent call."""

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        """Return the incident as it is to be stored, if there is evidence that it is over."""


def recovery_by_flags(
    incident: Incident, flagged: Iterable[tuple[Call, bool]], share: float
) -> Incident | None:
    """Decide a recovery, given for each call since the incident began whether it was bad.

    ``share`` is the share of bad calls that the check would alert on.
    """
    until_alert: list[bool] = []
    since_alert: list[bool] = []
    for call, is_bad in flagged:
        if call.time > incident.judged_until:
            since_alert.append(is_bad)
        else:
            until_alert.append(is_bad)
    if not is_over(until_alert, since_alert, share):
        return None
    bad = sum(until_alert) + sum(since_alert)
    return replace(incident, sustained=incident.sustained or bad >= FEWEST_SUSTAINED)
