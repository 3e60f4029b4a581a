"""One input giving answers of very different sizes."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from heeler_monitor._watchdog.checks.alarm import Alarm, ending_by_flags
from heeler_monitor._watchdog.checks.chance import MOST, SUSTAINED, Bounds, lasting, unheard_of
from heeler_monitor._watchdog.checks.drift import characters
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds

_SMALLEST = 20  # "Yes." and "No, it is not." are the same size
_BRUSH_OFF = 60
_REMEMBERED, _FEWEST_REPEATS = 5, 2


class _Repeat(NamedTuple):
    call: Call
    size_before: float
    ratio: float
    """Of the larger size to the smaller."""


class SameInput:
    kind, case_name = "same_input", None

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        if (factor := limits.same_input) is None:
            return None
        calls = evidence.history + evidence.recent
        repeats = list(_repeats(calls))
        ratios = [repeat.ratio for repeat in repeats]
        split = sum(repeat.call.time < evidence.recent[0].time for repeat in repeats)
        first = next((at for at in range(split, len(ratios)) if ratios[at] >= factor), None)
        if first is None:
            return None
        is_known = first >= _FEWEST_REPEATS

        def widest() -> list[float]:
            if is_known:
                return [_ratio(*sizes) for sizes in evidence.sizes_by_input()]
            return _spread(calls, repeats[first].call.input_hash)

        # With no repeats to go by, ask for more, and for more than other inputs differ by.
        before, after = ratios[:split], ratios[split:]
        bounds = Bounds(1, factor if is_known else factor**2)
        odd = lasting(after, before, bounds) or unheard_of(after, before, bounds, widest)
        if not odd or (len(odd) < SUSTAINED and _is_a_known_brush_off(repeats[odd[-1]], evidence)):
            return None
        call, size_before, _ = repeats[odd[-1]]
        message = (
            f"an input that gave {characters(size_before)} "
            f"now gave {characters(call.output_length or 0)}"
        )
        if (count := len(odd)) > 1:
            message += f"; {count:,} repeated inputs differed as much"
        began_at = repeats[odd[0]].call.time
        return Alarm(message, call.trace_id, began_at, count >= SUSTAINED)

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        if (factor := limits.same_input) is None:
            return None
        repeats = _repeats(series.calls, incident.began_at)
        flagged = ((r.call, r.ratio >= factor) for r in repeats if r.call.time >= incident.began_at)
        return ending_by_flags(incident, flagged, MOST)


def _repeats(calls: Iterable[Call], frozen_at: datetime | None = None) -> Iterator[_Repeat]:
    """From ``frozen_at`` on, an input that is known keeps the size it had."""
    sizes: dict[str, list[int]] = {}
    for call in calls:
        if call.failed or call.input_hash is None or call.output_length is None:
            continue
        if earlier := sizes.setdefault(call.input_hash, []):
            size = sorted(latest := earlier[-_REMEMBERED:])[len(latest) // 2]
            yield _Repeat(call, size, _ratio(size, call.output_length))
        if not (earlier and frozen_at and call.time >= frozen_at):
            earlier.append(call.output_length)


def _is_a_known_brush_off(repeat: _Repeat, evidence: Evidence) -> bool:
    """An agent that has turned one request down in a few words may do so to any."""
    size, extremes = repeat.call.output_length or 0, evidence.extremes("output_length")
    if not extremes or size >= repeat.size_before:
        return False
    return max(size, extremes[0]) <= _BRUSH_OFF and (size > 0 or extremes[0] == 0)


def _spread(calls: list[Call], but: str | None) -> list[float]:
    others = (call for call in calls if call.input_hash != but and not call.failed)
    sizes = [call.output_length for call in others if call.output_length is not None]
    return [_ratio(min(sizes), max(sizes)) ** 0.5] if sizes else []


def _ratio(one: float, other: float) -> float:
    return max(one, other, _SMALLEST) / max(min(one, other), _SMALLEST)
