"""How far the evidence supports each sentence of a reply. Both grounding scorers share this."""

import re
from collections.abc import Callable, Iterator
from itertools import count

from heeler._json import as_text
from heeler._language.sentences import split_sentences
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
from heeler_toolkit._prose.grounding.contradictions import Contradictions, Flags
from heeler_toolkit._prose.grounding.exchange import Reply
from heeler_toolkit._prose.grounding.facts import FactChecker
from heeler_toolkit._prose.grounding.names import without_glosses
from heeler_toolkit._prose.grounding.novelty import NoveltyMeter
from heeler_toolkit._prose.grounding.own_actions import OwnActions
from heeler_toolkit._prose.grounding.promises import Promises
from heeler_toolkit._prose.grounding.sources import SourceIndex, fields

_A_STATEMENT = 3  # content words
_BETWEEN_STATEMENTS = (
    r";|, (?:and|but|plus) | and (?=(?:it|they|there|we|you)\b)|,(?=[\u3040-\u9fff])"
)
_FIGURE = 2  # words: a figure that checks out vouches for the wording around it
_ASKS_WHAT_TO_DO = (
    r"(?i)\b(?:how (?:to|(?:do|can|should|would) (?:i|we|you|one))|what should|steps)\b"
)
_IN_PASSING = r"(?i)\b(?:please|if|recommend|suggest|may|might)\b"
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
        self._wording = NoveltyMeter(sources)
        self._flags = Flags(sources)
        self._contradictions = Contradictions(sources)
        self._actions = OwnActions(trace)
        self._promises = Promises(sources, trace)
        self._time = 0
        self._names: set[str] = set()
        self._known: set[str] | None = None
        self._is_under_a_proposal = False

    def weigh(self, reply: Reply) -> list[Claim]:
        """Weigh each sentence that claims something. Even a question's figures and names are."""
        self._sources.read_until(reply.time)
        self._time = reply.time
        self._facts.start_reply()
        self._is_under_a_proposal = False
        body, signature = split_signature(reply.passage.text)
        asks_what_to_do = re.search(_ASKS_WHAT_TO_DO, reply.question[-1000:]) is not None
        claims: list[Claim] = []
        sentences = list(_sentences(body))
        for sentence in sentences:
            plain = without_glosses(unmarked(sentence))
            # Advice is the answer where it was asked for, but not as a word in passing after that.
            instructs = asks_what_to_do and not (claims and re.search(_IN_PASSING, plain))
            claim = asserted(plain, is_remark=reply.is_remark, instructs=instructs)
            introduces = reply.is_remark or not (claims or sentence is sentences[-1])
            claims += self._weighed(sentence, plain, claim, introduces=introduces)
        for line in split_sentences(canonical(signature)):
            # Any name may sign, but a phone number or an address must still have a source.
            claims += self._weighed(line, unmarked(line).lower(), "")
        return claims

    def _weighed(
        self, sentence: str, plain: str, claim: str, *, introduces: bool = False
    ) -> Iterator[Claim]:
        found = sense_words(plain)
        is_stated = self._is_stated(plain, claim, found)
        figures, names, about, faults = self._facts.check(plain, found, is_stated=is_stated)
        body = split_label(claim)[1]
        claimed = found if body == plain else sense_words(body)
        stated = found if claim == plain else sense_words(claim)
        if source := self._flags.against(claim, about) or self._contradictions.against(
            claim, stated, about
        ):
            faults.append(Fault("contradiction", claim, source))
        self._actions.add(plain, found, self._time, is_plan=not claim.strip(" ,."))
        self._names = names
        self._known = None
        known = self._known_stems
        faults = self._actions.unexplained(faults, plain, found) if faults else faults
        faults += self._promises.unfounded(plain, known, introduces=introduces)
        weight, size, new_words, is_translated = self._wording.novelty(
            claimed, known, has_figures=figures > 0
        )
        if size or figures or faults:
            whole = Claim(
                sentence, size + _FIGURE * figures, weight, new_words, faults, is_translated
            )
            added = self._wholly_new(whole, body, known) if len(new_words) >= _A_STATEMENT else ()
            yield min([whole, *added], key=lambda claim: claim.support)

    def _known_stems(self) -> set[str]:
        """Return the stems that the present sentence's names and calls vouch for."""
        if self._known is None:
            self._known = stems(self._names) | self._actions.vouched_stems()
        return self._known

    def _wholly_new(
        self, whole: Claim, body: str, known: Callable[[], set[str]]
    ) -> Iterator[Claim]:
        """Weigh by itself a clause that is all new, so that true ones cannot make up for it."""
        for clause in re.split(_BETWEEN_STATEMENTS, body):
            if not any(map(str.isdigit, clause)):
                added = self._wording.novelty(sense_words(clause), known, has_figures=False)
                if len(added.new_words) == added.size >= _A_STATEMENT and not whole.is_translated:
                    yield whole._replace(
                        size=added.size, novelty=added.weight, new_words=added.new_words
                    )

    def _is_stated(self, plain: str, claim: str, found: list[str]) -> bool:
        """Say whether it gives its figures as fact, not as a wish, a plan or the user's word."""
        is_proposal = re.search(_NOT_AS_FACT, plain) is not None
        if plain.endswith(":"):
            self._is_under_a_proposal = self._is_under_a_proposal or is_proposal
        elif not split_label(plain)[0]:
            self._is_under_a_proposal = False
        if is_proposal or self._is_under_a_proposal:
            return False
        return claim == plain or {*filter(str.isdigit, found)} <= {*sense_words(claim)}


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
