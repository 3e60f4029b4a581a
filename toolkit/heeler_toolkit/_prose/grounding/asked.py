"""Figures that the user only asked about.

"Is my rent $900?" does not say that it is. So "Yes, your rent is $900" needs a source, whatever the
source calls that figure. A figure in a request or a condition ("Can I take 10 days?", "Is there a
room for $90?") is the user's own, and may be repeated.
"""

import re

from heeler._language.words import negates, stem, words
from heeler_toolkit._prose.grounding.sources import Statement

_LONGEST = 300  # characters of a sentence
_ASKS_IF_SO = (
    r"^\W*(?:(?:so|and|but),? )?(?:is|are|was|were|am|do|does|did|have|has)\b.*\?"
    r"|(?:\b(?:right|correct|yes|no)|n't \w+)\?|^\W*i (?:think|thought|believe)\b"
)
_SUPPOSES = r"\b(?:if|when|since|because|can|could|may i|want|need|only)\b|\bto \w+ $"
_COPULA = ("is", "are", "was", "were", "s", "be", "have", "has")


def only_asked(
    figure: str, holders: list[Statement], sentence: str, *, is_moment: bool = False
) -> bool:
    """Say whether the sentence gives as fact a figure whose only source is a question about it."""
    if not holders or any(holder.is_told or len(holder.text) > _LONGEST for holder in holders):
        return False
    before, _, after = sentence[:_LONGEST].lower().partition(figure)
    if negates(before) or re.search(_SUPPOSES, before) or not set(words(after)).isdisjoint(_COPULA):
        return False
    leading = words(before)
    if is_moment:  # "is on 3 May", and not "is valid on 3 May"
        leading = leading[:-1] if leading[-1:] in (("on",), ("at",)) else leading
    last = leading[-1] if leading else ""
    for holder in holders:
        question = holder.text.lower()
        if not re.search(_ASKS_IF_SO, question) or re.search(_SUPPOSES, question):
            return False
        # A verb must be the question's own: "you owe $95", and not "which covers $95".
        if last not in _COPULA and (is_moment or not last or stem(last) not in holder.stems):
            return False
    return True
