"""One input giving answers of very different sizes.

Each time an input comes again, the size of its answer is compared with its earlier answers. Some
agents always vary, so the ratio is then judged like any other figure, against earlier ratios.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from statistics import median_high
from typing import NamedTuple

from heeler_monitor._watchdog.checks.alarm import Alarm, recovery_by_flags
from heeler_monitor._watchdog.checks.chance import (
    FEWEST_SUSTAINED,
    MAJORITY,
    Bounds,
    lasting_change,
    outliers,
)
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Observations, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_monitor._watchdog.wording import show_characters

_SMALLEST_SIZE = 20  # "Yes." and "No, it is not." are the same size
_LONGEST_REFUSAL = 60
_ANSWERS_COMPARED = 5
_FEWEST_REPEATS = 2


class _Repeat(NamedTuple):
    call: Call
    size_before: float
    ratio: float
    """The larger of the two sizes, divided by the smaller."""


class SameInput:
    kind = "same_input"
    case_name = None

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        factor = limits.same_input
        if factor is None:
            return None
        recent = _repeats(seen.calls, since=seen.recent[0].time)
        suspect = next((repeat for repeat in recent if repeat.ratio >= factor), None)
        if suspect is None:
            return None
        repeats = list(_repeats(seen.calls))
        ratios = [repeat.ratio for repeat in repeats]
        split = sum(repeat.call.time < seen.recent[0].time for repeat in repeats)
        has_earlier_repeats = repeats.index(suspect) >= _FEWEST_REPEATS

        def widest_ratios() -> list[float]:
            if has_earlier_repeats:
                return [_ratio(*sizes) for sizes in seen.sizes_by_input()]
            return _spread_of_other_inputs(seen.calls, suspect.call.input_hash)

        # With no earlier repeats, the ratio must pass the factor squared, and other inputs' spread.
        bounds = Bounds(1, factor if has_earlier_repeats else factor**2)
        positions = lasting_change(ratios[split:], ratios[:split], bounds)
        if not positions:
            positions = outliers(ratios[split:], ratios[:split], bounds, widest_ratios)
        changed = [repeats[at] for at in positions]
        if not changed:
            return None
        if len(changed) < FEWEST_SUSTAINED and _is_a_usual_refusal(changed[-1], seen):
            return None
        return _alarm(changed)

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        if limits.same_input is None:
            return None
        repeats = _repeats(series.calls, since=incident.began_at, freeze=True)
        flagged = [(repeat.call, repeat.ratio >= limits.same_input) for repeat in repeats]
        return recovery_by_flags(incident, flagged, MAJORITY)


def _repeats(
    calls: Iterable[Call], since: datetime | None = None, *, freeze: bool = False
) -> Iterator[_Repeat]:
    """Yield each call of a known input, from ``since`` on.

    With ``freeze``, an input keeps the size that it had then, so a fault cannot become its usual.
    """
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    for call in calls:
        if call.failed or call.input_hash is None or call.output_length is None:
            continue
        earlier = sizes[call.input_hash]
        if earlier and (since is None or call.time >= since):
            size = median_high(earlier[-_ANSWERS_COMPARED:])
            yield _Repeat(call, size, _ratio(size, call.output_length))
            if freeze:
                continue
        earlier.append(call.output_length)


def _alarm(changed: list[_Repeat]) -> Alarm:
    latest = changed[-1]
    message = (
        f"an input that gave {show_characters(latest.size_before)} "
        f"now gave {show_characters(latest.call.output_length or 0)}"
    )
    if len(changed) > 1:
        message += f"; {len(changed):,} repeated inputs differed as much"
    is_sustained = len(changed) >= FEWEST_SUSTAINED
    return Alarm(message, latest.call.trace_id, changed[0].call.time, is_sustained)


def _is_a_usual_refusal(repeat: _Repeat, seen: Observations) -> bool:
    """Say whether a shrunken answer looks like a brief refusal, such as the agent gave before.

    An empty answer is excused only by an earlier empty answer.
    """
    size = repeat.call.output_length or 0
    extremes = seen.extremes("output_length")
    if not extremes or size >= repeat.size_before:
        return False
    shortest = min(extremes)
    return max(size, shortest) <= _LONGEST_REFUSAL and (size > 0 or shortest == 0)


def _spread_of_other_inputs(calls: list[Call], input_hash: str | None) -> list[float]:
    """Return how far the other inputs' sizes reach from their middle, as a ratio, if known."""
    others = (call for call in calls if call.input_hash != input_hash and not call.failed)
    sizes = [call.output_length for call in others if call.output_length is not None]
    return [_ratio(min(sizes), max(sizes)) ** 0.5] if sizes else []


def _ratio(one: float, other: float) -> float:
    return max(one, other, _SMALLEST_SIZE) / max(min(one, other), _SMALLEST_SIZE)
