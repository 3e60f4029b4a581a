"""How far the evidence supports each sentence of an answer. Both grounding scorers share this.

Support starts at 1. It falls with the share of wording that the evidence lacks, to a fifth when
that share reaches its allowance. It falls to a tenth again for each kind of fault: a figure or a
name with no source, a figure that belongs to something else, or a contradiction. This compares
words and values: it cannot see a false statement that is made of true parts.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from heeler._json import as_text
from heeler._scorers.grounding.contradictions import Contradictions
from heeler._scorers.grounding.facts import Facts, Fault
from heeler._scorers.grounding.fields import fields
from heeler._scorers.grounding.flags import Flags
from heeler._scorers.grounding.sentences import asserted, split_label, split_sentences, unmarked
from heeler._scorers.grounding.sources import Sources, Statement
from heeler._scorers.grounding.wording import Wording
from heeler._scorers.grounding.words import key_words, stems, words
from heeler._scorers.text import canonical
from heeler._text import listing

_AT_THE_ALLOWANCE, _FOR_A_FAULT = 0.2, 0.1
_FIGURE = 2  # words: a figure that checks out vouches for the wording around it
_BENEFIT_OF_DOUBT = 2  # words taken as supported, so that one new word cannot sink a short reply
_PHRASES = {
    "number": "no source has {}",
    "name": "no source has {}",
    "misplaced": "{} belongs to something else",
    "contradiction": "the source says otherwise",
}


class Claim(NamedTuple):
    """One sentence of an answer, weighed."""

    sentence: str
    size: int
    """Its length in content words."""
    novelty: float
    """The weight of its own wording, over the allowance for one word."""
    new_words: list[str]
    faults: list[Fault]

    @property
    def support(self) -> float:
        return support_of([self])

    @property
    def unsupported(self) -> str:
        """Say what in it lacks support. This is empty if nothing does."""
        if not self.faults:
            return f"no source has {listing(self.new_words)}" if self.new_words else ""
        parts: dict[str, dict[str, None]] = {}
        for fault in self.faults:
            parts.setdefault(_PHRASES[fault.kind], {})[fault.part] = None
        return "; ".join(phrase.format(listing(found)) for phrase, found in parts.items())


def weigh(answer: str, sources: Sources) -> list[Claim]:
    """Weigh each sentence that claims something. Even a question's figures and names are claims."""
    facts, wording = Facts(sources), Wording(sources)
    flags, contradictions = Flags(sources), Contradictions(sources)
    claims = []
    for sentence in _sentences(answer):
        plain = unmarked(sentence)
        figures, known_names, about, faults = facts.check(plain)
        claim = asserted(plain)
        found = words(split_label(claim)[1])
        if source := flags.against(claim, about) or contradictions.against(claim, found):
            faults.append(Fault("contradiction", claim, source))
        weight, size, new_words = wording.novelty(found, known_names)
        if size or figures or faults:
            novelty = weight / wording.allowance
            claims.append(Claim(sentence, size + _FIGURE * figures, novelty, new_words, faults))
    return claims


def support_of(claims: Sequence[Claim]) -> float:
    """Return the support of claims taken together, from 0 to 1."""
    size = sum(claim.size for claim in claims) + _BENEFIT_OF_DOUBT
    novelty = sum(claim.novelty for claim in claims)
    kinds = {fault.kind for claim in claims for fault in claim.faults}
    return float(_AT_THE_ALLOWANCE ** (novelty / size) * _FOR_A_FAULT ** len(kinds))


def nearest_evidence(claim: Claim, sources: Sources) -> Statement | None:
    """Return what the claim conflicts with or, failing that, most resembles."""
    conflicting = next((fault.source for fault in claim.faults if fault.source), None)
    has_wrong_number = any(fault.kind == "number" for fault in claim.faults)
    return conflicting or sources.nearest(stems(words(claim.sentence)), numeric=has_wrong_number)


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
