"""Keeping a trace's secrets out of reports and messages, whichever check quotes them.

Every secret becomes the same ``[masked]``. A quotation may have been cut short or put in lower
case, so what is left of a secret is masked too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from hashlib import sha256
from itertools import chain
from typing import Any, Protocol

from heeler._json import as_text
from heeler._language.text import canonical, lowered, searchable_texts
from heeler._patterns import PatternTimeoutError
from heeler._results.result import Evidence, Location, ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._secrets.finder import Place, SecretFinder, merged, with_marks
from heeler._secrets.formats import (
    Patterns,
    find_secrets,
    formats_that_quoting_hides,
    known_formats,
)
from heeler._secrets.names import mentions_a_name

MASK = "[masked]"
_LONGEST_CUT = 200
_SHORTEST_ID = 8
_ELLIPSIS = "..."  # in its canonical spelling


class _Check(Protocol):
    """All that masking needs of a scorer."""

    def _secret_patterns(self) -> list[Patterns]: ...


def secret_patterns_of(scorers: Iterable[_Check]) -> list[Patterns]:
    """Return what some checks hold secret, beyond the secrets that Heeler knows."""
    return [patterns for scorer in scorers for patterns in scorer._secret_patterns()]


class Masker:
    """Masks the secrets that Heeler knows, those that the traces label, and the scorers' own.

    The traces are read only when something is masked. Where a text is yet to be shortened, take it
    from ``data(trace)``, since ``text`` must make out a secret from what is left of it.
    """

    def __init__(self, scorers: Sequence[_Check], *traces: AgentTrace) -> None:
        self._given = secret_patterns_of(scorers)
        self._traces = traces

    def has_nothing_to_mask(self, shown: Iterable[str | None]) -> bool:
        """Say that some texts which quote the traces are sure to be clean, as nearly all are.

        Only the ``shown`` texts are searched in full. Of the traces, it is enough that they label
        no secret, and have none that a quotation could have cut.
        """
        quotations = set(filter(None, shown))
        with suppress(RecursionError, PatternTimeoutError):
            texts = set().union(*map(_texts_of, self._traces))
            recorded = "\n".join(texts)
            quoted = canonical("\n".join(quotations))
            return not (
                mentions_a_name(f"{recorded}\n{quoted}")
                or any(find_secrets(formats_that_quoting_hides(), recorded, layers=0))
                or any(find_secrets(known_formats(), quoted))
                or any(self._matches_given(texts | quotations))
            )
        return False

    def _matches_given(self, texts: set[str]) -> Iterator[object]:
        """Search each value inside JSON too, since a pattern with ^ or $ matches only there."""
        for patterns in filter(None, self._given):
            for text in chain.from_iterable(map(searchable_texts, texts)):
                yield from find_secrets(patterns, canonical(text))

    def data(self, value: Any) -> Any:
        """Mask a trace, or any data whose texts are whole."""
        return self._finder.replaced(value, lambda _: MASK)

    def shown(self, value: Any) -> Any:
        """Mask the texts in JSON data that quotes a trace."""
        if isinstance(value, dict):
            return {key: self.shown(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.shown(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        """Mask a text that quotes a trace, in whatever case and however it was cut."""
        plain = canonical(text)
        places = self._finder.places(plain)
        if self._finder:
            places = merged([*places, *self._words_in(plain), *self._cuts_in(plain)], plain)
        return with_marks(plain, places, lambda _: MASK) if places else text

    def name(self, name: str) -> str:
        """Mask a case's name, and add a hash so that it stays unique and stable in baselines."""
        if (shown := self.text(name)) == name:
            return name
        return f"{shown} {sha256(name.encode(errors='replace')).hexdigest()[:6]}"

    def result(self, result: ScoreResult) -> ScoreResult:
        masked = copy(result)
        masked.reason = self.text(result.reason)
        masked.evidence = tuple(map(self.evidence, result.evidence))
        return masked

    def evidence(self, evidence: Evidence) -> Evidence:
        where, text, span_id, location = evidence
        return Evidence(self.text(where), self.text(text), span_id, self._location(location))

    def _location(self, location: Location | None) -> Location | None:
        """An argument's name is the model's own text, and can hold a secret like any other."""
        if location is None or location.argument is None:
            return location
        return location._replace(argument=self.text(location.argument))

    @cached_property
    def _finder(self) -> SecretFinder:
        return SecretFinder(self._traces, self._given)

    def _words_in(self, text: str) -> Iterator[Place]:
        """Yield where a check quotes one word of a secret as an id, or lists several of them."""
        for listed in re.finditer(r"[^\W_]+(?:, [^\W_]+)*", lowered(text)):
            found = [word for word in listed[0].split(", ") if word in self._words]
            if len(found) > 1 or any(len(w) >= _SHORTEST_ID and not w.isalpha() for w in found):
                yield listed.span()

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"[^\W_]+", lowered(" ".join(self._finder.secrets))))

    def _cuts_in(self, text: str) -> Iterator[Place]:
        """Yield what is left of a secret where a quotation is cut between its words."""
        for dots in re.finditer(re.escape(_ELLIPSIS), text):
            heads, tails = self._heads_and_tails
            before, after = dots.span()
            starts = range(max(before - _LONGEST_CUT, 0), before)
            yield from ((start, before) for start in starts if text[start:before] in heads)
            ends = range(after + 1, min(after + _LONGEST_CUT, len(text)) + 1)
            yield from ((after, end) for end in ends if text[after:end] in tails)

    @cached_property
    def _heads_and_tails(self) -> tuple[set[str], set[str]]:
        """Return the starts and the ends of secrets that a cut between words could leave."""
        heads = set()
        tails = set()
        for secret in self._finder.secrets:
            for gap in re.finditer(r"(?<=\S)\W", secret[:_LONGEST_CUT]):
                heads |= {secret[: gap.start()], secret[: gap.end()]}
                tails.add(secret[gap.start() :].lstrip())
        return heads, tails


def _texts_of(trace: AgentTrace) -> set[str]:
    """Return what a run said and was told, each text once. Ids and prompts are left out."""
    texts: list[Any] = [trace.input, trace.output, trace.error, *trace.retrieved_context]
    texts += [message.content for message in trace.messages]
    for call in (*trace.history, *trace.tool_calls):
        texts += [call.arguments, call.raw_arguments, call.output, call.error]
    for span in trace.spans:
        texts += [span.error, *(message.content for message in span.output_messages or ())]
    texts += [trace.metadata, [span.attributes for span in trace.spans]]
    return set(map(as_text, filter(None, texts)))
