"""Keeping a trace's secrets out of results, whichever check quotes them."""

import re
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

from heeler._language.text import canonical
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import emitted, received
from heeler._scorers.result import Evidence, Location, ScoreResult
from heeler._scorers.secrets.formats import Patterns, find_secrets, known_formats
from heeler._scorers.secrets.statements import passwords_in, stated_values

MASK = "[masked]"
_LONGEST_CUT = 200


def passwords_read(trace: AgentTrace) -> Patterns:
    """Return a pattern for the values that the run's tool results label as passwords or keys."""
    results = (call.output for call in (*trace.history, *trace.tool_calls))
    values = [canonical(value) for result in results for value in passwords_in(result)]
    return _as_words("a password or key from a tool", values)


def _passwords_stated(trace: AgentTrace) -> Patterns:
    """A password is known by its sentence, but a check may quote it alone."""
    values = [value for said in emitted(trace) for value in stated_values(canonical(said.text))]
    return _as_words("a password or key that was stated", values)


def _as_words(label: str, values: list[str]) -> Patterns:
    if not values:
        return {}
    either = "|".join(map(re.escape, sorted(set(values), key=len, reverse=True)))
    return {label: re.compile(rf"(?<![A-Za-z\d])(?:{either})(?![A-Za-z\d])")}


class Masker:
    """Masks what any of the scorers holds secret, and then known formats too."""

    def __init__(self, scorers: Sequence[Scorer], trace: AgentTrace) -> None:
        own = [patterns for scorer in scorers for patterns in scorer._secret_patterns()]
        self._pattern_sets: list[Patterns] = []
        if own:
            self._pattern_sets = [patterns for patterns in own if patterns is not known_formats()]
            self._pattern_sets.append(
                known_formats() | passwords_read(trace) | _passwords_stated(trace)
            )
        self._trace = trace

    def result(self, result: ScoreResult) -> ScoreResult:
        if not self._pattern_sets:
            return result
        masked = copy(result)
        masked.reason = self.text(result.reason)
        masked.evidence = tuple(
            Evidence(self.text(where), self.text(text), span_id, self._location(location))
            for where, text, span_id, location in result.evidence
        )
        return masked

    def _location(self, location: Location | None) -> Location | None:
        """An argument's name is the model's own text, and can hold a secret like any other."""
        if location is None or location.argument is None:
            return location
        return location._replace(argument=self.text(location.argument))

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        if not self._pattern_sets:
            return text
        plain, parts, end = canonical(text), [], 0
        for start, stop in sorted(self._spans(plain)):
            if start >= end:
                parts += [plain[end:start], MASK]
            end = max(end, stop)
        return "".join(parts) + plain[end:] if parts else text

    def _spans(self, text: str) -> list[tuple[int, int]]:
        spans = [(a, b) for p in self._pattern_sets for _, a, b in find_secrets(p, text)]
        if "..." in text:  # an ellipsis, in its canonical spelling
            for piece in self._cut_secrets:
                spans += [match.span() for match in re.finditer(re.escape(piece), text)]
        return spans

    @cached_property
    def _cut_secrets(self) -> set[str]:
        """What is left of each secret in the trace if a quotation is cut between its words."""
        pieces = set()
        for passage in [*emitted(self._trace), *received(self._trace)]:
            text = canonical(passage.text)
            for patterns in self._pattern_sets:
                for _, start, stop in find_secrets(patterns, text):
                    secret = text[start : min(stop, start + _LONGEST_CUT)]
                    for cut in (gap.start() for gap in re.finditer(r"(?<=\S)\W", secret)):
                        pieces |= {f"{secret[:cut]}...", f"{secret[: cut + 1]}..."}
                        pieces.add(f"...{secret[cut:].lstrip()}")
        return pieces
