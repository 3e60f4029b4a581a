"""What was found in a sentence, and the support that follows from it.

Support starts at 1. It falls with the share of wording that the evidence lacks, and is 0.2 when
that share reaches the allowance that ``novelty`` sets. It is then multiplied by 0.1 for each kind
of fault: a figure or a name with no source, a figure that belongs to something else, or a
contradiction. This compares words and values, so it can miss a false statement made of true parts.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from heeler._text import listing

if TYPE_CHECKING:
    from heeler_toolkit._prose.grounding.sources import Statement

_SUPPORT_AT_THE_ALLOWANCE = 0.2
_FACTOR_FOR_A_FAULT = 0.1
_BENEFIT_OF_DOUBT = 2  # words taken as supported, so that one new word cannot sink a short reply
_MESSAGES = {
    "number": "no source has {}",
    "name": "no source has {}",
    "misplaced": "{} belongs to something else",
    "overruled": "only the user said {}, and the source says otherwise",
    "contradiction": "the source says otherwise",
}


class Fault(NamedTuple):
    """Something definite that is wrong in a sentence, and the ``source`` that shows it, if any."""

    kind: Literal["number", "name", "misplaced", "overruled", "contradiction"]
    part: str
    """What is wrong, in the sentence's words."""
    source: "Statement | None" = None


class Claim(NamedTuple):
    """One sentence of an answer, weighed."""

    sentence: str
    size: int
    """Its length in content words."""
    novelty: float
    """The weight of the wording that no source has, divided by the allowance for one word."""
    new_words: list[str]
    faults: list[Fault]
    is_translated: bool = False
    """It is in a script that the evidence is not, so its wording cannot be compared."""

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
            parts.setdefault(_MESSAGES[fault.kind], {})[fault.part] = None
        return "; ".join(message.format(listing(found)) for message, found in parts.items())


def support_of(claims: Sequence[Claim]) -> float:
    """Return the support of claims taken together, from 0 to 1."""
    size = sum(claim.size for claim in claims) + _BENEFIT_OF_DOUBT
    novelty = sum(claim.novelty for claim in claims)
    kinds = {fault.kind for claim in claims for fault in claim.faults}
    return float(_SUPPORT_AT_THE_ALLOWANCE ** (novelty / size) * _FACTOR_FOR_A_FAULT ** len(kinds))
