"""Applying a mapping to one record.

Each section that applies gives a ``Fact``. A field that the mapping names, and that the record
lacks, is kept as ``missing``, so that it becomes a gap and never reads as "nothing happened".
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import Gap, quote
from heeler_mapping import _values
from heeler_mapping._expressions import Expression, Found, is_empty
from heeler_mapping._language import SECTIONS, Block, Mapping, Section

_ADVICE = "correct it, or list it under `optional` if the log leaves it out when it is empty"


@dataclass
class Fact:
    """What one section found. A field that is mapped, but has no value, is there as None."""

    kind: str
    values: dict[str, Any]
    missing: dict[str, str]
    time: datetime | None
    event: object | None
    """A token that the facts of one event share. None if the fact is not from an event."""


@dataclass
class RecordFacts:
    """All that one record says. ``fingerprint`` is the same for a record that was sent twice."""

    facts: list[Fact] = field(default_factory=list)
    gaps: dict[Gap, str] = field(default_factory=dict)
    time: datetime | None = None
    fingerprint: bytes = b""


def with_advice(missing: str) -> str:
    return f"{missing}; {_ADVICE}"


def evaluate(expression: Expression, subject: Any, convert: Callable[[Any], Any]) -> Found:
    """Search with an expression, and convert what it finds. An error names the mapping's line."""
    value, missing = expression.search(subject)
    try:
        return Found(None if value is None else convert(value), missing)
    except HeelerError as error:
        raise HeelerError(f"{expression.where}: {error}") from None


class MappedRecord:
    """What a mapping finds in one record. An event that cannot be read costs only itself."""

    def __init__(self, mapping: Mapping, record: Any) -> None:
        self._mapping = mapping
        self.found = RecordFacts()
        self.problems: list[str] = []
        event = object() if mapping.is_grouped else None
        self.is_ignored = not self._apply(mapping.block, record, None, event)
        self.found.time = next((fact.time for fact in self.found.facts if fact.time), None)

    def _apply(self, block: Block, subject: Any, time: datetime | None, event: Any) -> bool:
        """Add the facts that a block finds in a record or an event. Return False if ignored."""
        rule = None if block.events else self._rule_for(block, subject)
        if rule and rule.ignore:
            return False
        if not block.events:
            time = self._time(block, subject, time)
        for section in block.sections:
            gap: Gap = "results" if section.kind == "retrieval" else "steps"
            for item in self._items(section.each, subject, gap):
                self.found.facts.append(_fact(section, item, time, event))
        if rule:
            self._apply(rule, subject, time, event)
        if block.events:
            self._apply_to_events(block, subject, time, event)
        return True

    def _apply_to_events(
        self, block: Block, subject: Any, time: datetime | None, event: Any
    ) -> None:
        for item in self._items(block.events, subject, "steps"):
            try:
                if (rule := self._rule_for(block, item)) and not rule.ignore:
                    self._apply(rule, item, self._time(block, item, time), event or object())
            except HeelerError as error:
                self.problems.append(str(error))
                self.found.gaps["steps"] = f"an event could not be read: {error}"

    def _rule_for(self, block: Block, event: Any) -> Block | None:
        """Return the first rule whose condition holds, or None if the block has no rules.

        A condition on a missing field does not hold. But its rule might have been meant for the
        event, so it is an error if a later rule would ignore the event.
        """
        undecided = None
        for rule in block.rules:
            value, missing = rule.when.search(event) if rule.when else Found(True)
            if missing:
                if not rule.ignore and undecided is None:
                    undecided = missing
            elif not is_empty(value):
                if rule.ignore and undecided:
                    raise HeelerError(
                        f"it is not safe to ignore this event: {with_advice(undecided)}"
                    )
                return rule
        if not block.rules:
            return None
        advice = undecided or "add one, with `ignore: true` if it does not matter"
        raise HeelerError(f"no rule of {self._mapping.path} matches {quote(event, 120)}; {advice}")

    def _items(self, expression: Expression | None, subject: Any, gap: Gap) -> list[Any]:
        if expression is None:
            return [subject]
        items, missing = evaluate(expression, subject, _values.listed)
        if missing:
            self.found.gaps[gap] = with_advice(missing)
        return items or []

    def _time(self, block: Block, subject: Any, outer: datetime | None) -> datetime | None:
        time, missing = evaluate(block.time, subject, _values.moment) if block.time else Found(None)
        if missing:
            self.found.gaps["timing"] = with_advice(missing)
        return time or outer


def _fact(section: Section, subject: Any, time: datetime | None, event: object | None) -> Fact:
    fact = Fact(section.kind, {}, {}, time, event)
    for name, expression in section.fields.items():
        spec = SECTIONS[section.kind][name]
        value, missing = evaluate(expression, subject, spec.read)
        if spec.required and (value is None or missing):
            problem = missing or f"{expression.where}: {expression.text!r} is empty"
            raise HeelerError(f"{problem}, and {section.kind} needs `{name}`")
        if missing:
            fact.missing[name] = missing
        # `!success` is true if the field is missing, so such a flag counts as unknown.
        fact.values[name] = None if missing and name in ("error", "ok", "approved") else value
    for key, expression in section.metadata.items():
        if (value := expression.search(subject).value) is not None:
            fact.values.setdefault("metadata", {})[key] = value
    return fact
