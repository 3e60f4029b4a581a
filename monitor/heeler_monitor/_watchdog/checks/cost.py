"""A jump in cost that is only a jump in tokens."""

from math import inf
from statistics import median

from heeler_monitor._watchdog.checks.alarm import Alarm
from heeler_monitor._watchdog.series import Evidence
from heeler_monitor._watchdog.thresholds import Thresholds


def tokens_explain(alarm: Alarm, evidence: Evidence, limits: Thresholds) -> bool:
    """They do unless the cost of each token has passed the threshold too."""
    factor = limits.cost or inf
    dear, others = [], []
    for call in evidence.history + evidence.recent:
        if not call.cost_usd:
            continue
        if call.time >= alarm.began_at and call.cost_usd >= factor * (alarm.usual or 0):
            dear.append(call.cost_usd / call.tokens if call.tokens else inf)
        elif call.tokens:
            others.append(call.cost_usd / call.tokens)
    return bool(dear and others) and median(dear) < factor * median(others)
