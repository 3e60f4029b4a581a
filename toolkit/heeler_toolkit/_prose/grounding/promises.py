"""Things that a reply promises the user, and that nothing in the run speaks of.

A plan asserts nothing, and one new word does not sink a sentence. But "I'll send you a voucher" and
"it comes with a warranty" each commit the business to a thing, so the thing needs a source.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from heeler._language.verbs import is_vague
from heeler._language.words import negates, stem, stems, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.english.clauses import ADVERB
from heeler_toolkit._prose.english.fit import CallMeaning, Fit
from heeler_toolkit._prose.english.lexicon import everyday_stems
from heeler_toolkit._prose.english.mentions import things_in
from heeler_toolkit._prose.english.reported import reported_actions
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.novelty import KnownStems, NoveltyMeter
from heeler_toolkit._prose.grounding.sources import SourceIndex, first_and_last

_LONGEST_SENTENCE = 400  # characters
# "I'll send you a …"
_WILL = (
    rf"\b(?:i|we)(?:'ll| will) (?:{ADVERB} )?(?P<verb>[a-z]+) (?P<you>you )?(?P<article>an?|the) "
)
# "You will get a …", or "it comes with a …".
_GETS = (
    rf"\b(?:you(?:'ll| will)(?: {ADVERB})? (?:get|receive|be (?:given|sent))|comes? with"
    r"|entitled to) an? "
)
# An offer, a condition or a question, which promises nothing yet.
_IF_WANTED = r"^\W*(?:if|once|when|after|as soon as|should)\b|\bif you(?:'d)? (?:like|want|wish)|\?"


class Promises:
    """Finds the unfounded promises in a run's replies."""

    def __init__(self, sources: SourceIndex, trace: AgentTrace) -> None:
        self._meter = NoveltyMeter(sources)
        self._trace = trace

    def unfounded(self, sentence: str, known: KnownStems, *, introduces: bool) -> Iterator[Fault]:
        """Yield a fault for each promised thing that is in no source and is not ``known``.

        A sentence that ``introduces`` the rest of its reply may promise that rest.
        """
        text = sentence[:_LONGEST_SENTENCE].lower()
        if not any(word in text for word in ("ll ", "come", "entitled")):  # far quicker to look for
            return
        for found in re.finditer(f"{_WILL}|{_GETS}", text):
            if re.search(_IF_WANTED, text) or negates(text[: found.start()].rpartition(",")[2]):
                continue
            phrase = re.split(r"[^\w -]", text[found.end() :], maxsplit=1)[0]
            thing = list(takewhile(stem, words(phrase)))
            if not self._is_new(thing, known):
                continue
            rest = " ".join(words(phrase)[len(thing) :])
            if found["verb"]:  # "I'll send you a…", and not "you will get a…"
                action = text[found.start("verb") :]
                is_a_gift = _is_for_the_user(found, thing, rest)
                if not (is_a_gift and self._commits(action, introduces=introduces)):
                    continue
            yield Fault("name", " ".join(thing))

    def _is_new(self, thing: list[str], known: KnownStems) -> bool:
        """Say whether no source has any word of a promised thing.

        A message, a ticket or a booking never counts, since those are the agent's means of working.
        """
        is_a_means = things_in(thing[-1:]) != stems(thing[-1:])
        if is_a_means or stems(thing) <= everyday_stems() | vocabulary.REPORTING_STEMS:
            return False
        novelty = self._meter.novelty(thing, known, has_figures=False)
        return len(novelty.new_words) == novelty.size > 0

    def _commits(self, action: str, *, introduces: bool) -> bool:
        """Say whether a promised action would change something that no tool of the run could."""
        # Put into the past, the promise can be read as any report of an action is.
        report = next(reported_actions(f"I managed to {action}"), None)
        if report is None or report.points_at_the_reply:
            return False
        if introduces and report.mention.may_be_writing:
            return False
        return all(tool.fit(report.mention) < Fit.SAME_VERB for tool in self._tools)

    @cached_property
    def _tools(self) -> list[CallMeaning]:
        offered = [ToolCall(name) for name in self._trace.tools_offered or ()]
        return [
            CallMeaning(call) for call in (*first_and_last(list(self._trace.tool_calls)), *offered)
        ]


def _is_for_the_user(promise: re.Match[str], thing: list[str], rest: str) -> bool:
    """Tell "arrange a taxi for you" and "waive the fee" from "keep an eye on it"."""
    if promise["article"] == "the":
        return thing[-1] in vocabulary.PRICES.split()
    is_given_to_them = promise["you"] or re.match(r"(?:to|for) your?\b", rest)
    return bool(is_given_to_them) or (is_vague(promise["verb"]) and not rest)
