"""How far the evidence supports each sentence of a reply. Both grounding scorers share this.

The wording and the polarity are checked only in the part of a sentence that asserts something. Its
figures and names are checked wherever they stand, since even a question can bring in a false price.
"""

import re
from collections.abc import Iterator
from itertools import count

from heeler._json import as_text
from heeler._language.text import canonical
from heeler._language.words import key_words, sense_words, stems
from heeler._schema.trace import AgentTrace
from heeler_toolkit._prose.grounding.assertions import (
    asserted,
    split_label,
    split_signature,
    unmarked,
)
from heeler_toolkit._prose.grounding.claims import Claim, Fault
from heeler_toolkit._prose.grounding.contradictions import Contradictions
from heeler_toolkit._prose.grounding.exchange import Reply
from heeler_toolkit._prose.grounding.facts import FactChecker
from heeler_toolkit._prose.grounding.names import without_glosses
from heeler_toolkit._prose.grounding.novelty import KnownStems, NoveltyMeter
from heeler_toolkit._prose.grounding.own_actions import OwnActions
from heeler_toolkit._prose.grounding.promises import Promises
from heeler_toolkit._prose.grounding.sources import SourceIndex, fields
from heeler_toolkit._prose.sentences import split_sentences

_SHORTEST_STATEMENT = 3  # content words
_WORDS_FOR_A_FIGURE = 2  # a figure that checks out vouches for the wording around it
_BETWEEN_STATEMENTS = (
    r";|, (?:and|but|plus) | and (?=(?:it|they|there|we|you)\b)|,(?=[\u3040-\u9fff])"
)
_ASKS_WHAT_TO_DO = (
    r"(?i)\b(?:how (?:to|(?:do|can|should|would) (?:i|we|you|one))|what should|steps)\b"
)
_IN_PASSING = r"(?i)\b(?:please|if|recommend|suggest|may|might)\b"
# It repeats what the user said or wants, or it proposes something.
_NOT_AS_FACT = (
    r"(?i)\b(?:you(?:'ve| have| had|'d| would)? (?:\w+ )?(?:said|say|mention|told|ask|request|want"
    r"|like|prefer|expect|th(?:ink|ought)|believe|report|g[ai]ve|provide|enter|quote|state)"
    r"|(?:i|we)(?:'ll| will| can)|if\b|would\b|new\b|requested|to confirm)"
)


class ClaimChecker:
    """Weighs a run's replies in order, each against what had come before it."""

    def __init__(self, sources: SourceIndex, trace: AgentTrace) -> None:
        self._sources = sources
        self._facts = FactChecker(sources)
        self._meter = NoveltyMeter(sources)
        self._contradictions = Contradictions(sources)
        self._actions = OwnActions(trace)
        self._promises = Promises(sources, trace)
        self._time = 0
        self._is_under_a_proposal = False

    def weigh(self, reply: Reply) -> list[Claim]:
        """Return a claim for each sentence that has something to check."""
        self._sources.read_until(reply.time)
        self._facts.start_reply()
        self._time = reply.time
        self._is_under_a_proposal = False
        body, signature = split_signature(reply.trace_text.text)
        asks_what_to_do = re.search(_ASKS_WHAT_TO_DO, reply.question[-1000:]) is not None
        claims: list[Claim] = []
        sentences = list(_sentences(body))
        for sentence in sentences:
            plain = without_glosses(unmarked(sentence))
            # If the user asked what to do, advice is a claim. A later "please" or "you may" is not.
            instructs = asks_what_to_do and not (claims and re.search(_IN_PASSING, plain))
            assertion = asserted(plain, is_remark=reply.is_remark, instructs=instructs)
            introduces = reply.is_remark or not (claims or sentence is sentences[-1])
            if claim := self._weigh_sentence(sentence, plain, assertion, introduces=introduces):
                claims.append(claim)
        for line in split_sentences(canonical(signature)):
            # Any name may sign, but a phone number or an address must still have a source.
            if claim := self._weigh_sentence(line, unmarked(line).lower(), assertion=""):
                claims.append(claim)
        return claims

    def _weigh_sentence(
        self, sentence: str, plain: str, assertion: str, *, introduces: bool = False
    ) -> Claim | None:
        """Weigh a sentence, given it without markup (``plain``) and the part that it asserts."""
        words = sense_words(plain)
        asserted_words = words if assertion == plain else sense_words(assertion)
        is_stated = self._is_stated(plain, words, asserted_words)
        facts = self._facts.check(plain, words, is_stated=is_stated)
        faults = facts.faults
        if source := self._contradictions.against(assertion, asserted_words, facts.records):
            faults.append(Fault("contradiction", assertion, source))
        self._actions.add(plain, words, self._time, is_plan=not assertion.strip(" ,."))
        if faults:
            faults = self._actions.unexplained(faults, plain, words)
        known = KnownStems(stems(facts.known_names), self._actions.vouched_stems)
        faults += self._promises.unfounded(plain, known, introduces=introduces)
        _, body = split_label(assertion)
        body_words = words if body == plain else sense_words(body)
        novelty = self._meter.novelty(body_words, known, has_figures=facts.figure_count > 0)
        if not (novelty.size or facts.figure_count or faults):
            return None
        size = novelty.size + _WORDS_FOR_A_FIGURE * facts.figure_count
        whole = Claim(
            sentence, size, novelty.weight, novelty.new_words, faults, novelty.is_translated
        )
        return min(
            [whole, *self._wholly_new_clauses(whole, body, known)], key=lambda claim: claim.support
        )

    def _wholly_new_clauses(self, whole: Claim, body: str, known: KnownStems) -> Iterator[Claim]:
        """Weigh by itself a clause that is all new, so that true ones cannot make up for it."""
        if len(whole.new_words) < _SHORTEST_STATEMENT or whole.is_translated:
            return
        for clause in re.split(_BETWEEN_STATEMENTS, body):
            if not any(map(str.isdigit, clause)):
                own = self._meter.novelty(sense_words(clause), known, has_figures=False)
                if len(own.new_words) == own.size >= _SHORTEST_STATEMENT:
                    yield whole._replace(size=own.size, novelty=own.weight, new_words=own.new_words)

    def _is_stated(self, plain: str, words: list[str], asserted_words: list[str]) -> bool:
        """Say whether it gives its figures as fact, not as a wish, a plan or the user's word.

        After a line such as "I will book:", the labelled lines below it are proposals too.
        """
        is_proposal = re.search(_NOT_AS_FACT, plain) is not None
        label, _ = split_label(plain)
        if plain.endswith(":"):
            self._is_under_a_proposal = self._is_under_a_proposal or is_proposal
        elif not label:
            self._is_under_a_proposal = False
        if is_proposal or self._is_under_a_proposal:
            return False
        return set(filter(str.isdigit, words)).issubset(asserted_words)


def _sentences(answer: str) -> Iterator[str]:
    """Yield the sentences of prose, or one for each value of structured output."""
    body = answer.strip().removeprefix("```json").removesuffix("```").strip()
    for key, value, *_ in fields(body, count()):
        label = key_words(key)
        if isinstance(value, bool):
            yield label if value else f"not {label}"
        elif value is not None and not isinstance(value, dict | list):
            for sentence in split_sentences(canonical(as_text(value))):
                yield f"{label}: {sentence}" if label else sentence
