"""Which sentences need a citation, and whether they have one.

A claim gives a figure or appeals to research. A question, a heading and a clause that declines
claim nothing. A citation that the provider recorded apart from the text is placed by its quote.
"""

import re
from collections.abc import Sequence
from typing import Literal

from heeler._language.numbers import CURRENCIES, UNITS, quantities, with_digits
from heeler._language.text import folded
from heeler._language.words import words
from heeler._patterns import UserPattern
from heeler._text import quote
from heeler_toolkit._prose.citations.reading import LIST_MARK, CitedReply, Sentence, Tally
from heeler_toolkit._prose.citations.references import key_of
from heeler_toolkit._prose.citations.wording import tokens
from heeler_toolkit._prose.declining import without_declining

Preset = Literal["generic", "regulated"]

_VAGUE_FIGURE = r"""
    \b(?:percent|per\ cent|(?:hundred|thousand|[mb]illion|trillion)s?|doubled|tripled|halved)\b
"""
_AUTHORITY = r"""
    \b(?:stud(?:y|ies)|research(?:ers)?|surveys?|trials?|data|evidence|statistics|reports?
        |analys[ie]s|experts|scientists)\ (?:\w+\ ){0,2}
        (?:show[sn]?|showed|finds?|found|suggests?|indicates?|proves?|confirms?|agree|says?)\b
  | \b(?:proven|guarantee[sd]?)\b
"""
_OBLIGATION = r"""
    \b(?:shall|must|may\ not|require[sd]?|mandat(?:e[sd]?|ory)|prohibit(?:s|ed)?|forbid(?:s|den)?
        |obliged|obligated|exempt)\b
"""
_CLAIMS = {
    "generic": (_VAGUE_FIGURE, _AUTHORITY),
    "regulated": (_VAGUE_FIGURE, _AUTHORITY, _OBLIGATION),
}
# List marks, "step 2", tags and "here are 3 ways:", whose numbers are no claims.
_NUMBERING = (
    rf"(?i)^[>#* ]*{LIST_MARK}|\b(?:step|option) \d\d?\b|<[^<>]{{1,500}}>"
    r"|\bhere are [^.%]{0,120}:\**$"
)
_OTHER_UNITS = ("times", "pounds")
_UNPLACED = "the provider recorded citations, but not which sentences they belong to"


def check_claims(
    cited: CitedReply, preset: Preset, own_patterns: Sequence[str | re.Pattern[str]]
) -> Tally:
    """Sort a reply's claims by whether they are cited.

    If the provider recorded citations that the text does not mark, a claim that restates none of
    their quotes is only a doubt.
    """
    found = Tally(_UNPLACED)
    written = {key_of(reference.name) for reference in cited.references}
    recorded = {key_of(name) for c in cited.recorded for name in (c.id, c.source) if name}
    are_placed = written & recorded or any(key.isdecimal() for key in written)
    excerpts = [] if are_placed else [set(tokens(c.quote or "")) for c in cited.recorded]
    # A provider's web search puts its link after the paragraph that it stands behind.
    last_of_line = {sentence.line: sentence for sentence in cited.sentences}
    linked_lines = {
        line
        for line, last in last_of_line.items()
        if any("://" in link.name and key_of(link.name) in recorded for link in last.references)
    }
    for sentence in cited.sentences:
        if not _is_claim(sentence, preset, own_patterns):
            continue
        evidence = cited.reply.evidence(quote(sentence.text))
        is_cited = sentence.line in linked_lines or _is_cited(sentence, cited, preset)
        if is_cited or _restates(sentence, excerpts):
            found.sound.append(evidence)
        elif excerpts:
            found.doubts.append(evidence)
        else:
            found.faults.append(evidence)
    return found


def _is_claim(
    sentence: Sentence, preset: Preset, own_patterns: Sequence[str | re.Pattern[str]]
) -> bool:
    if sentence.words.rstrip("\"')* ").endswith("?") or re.match(r"#+ ", sentence.text):
        return False
    if any(UserPattern(pattern).search(sentence.text) for pattern in own_patterns):
        return True
    if preset == "regulated" and any(ref.regulation for ref in sentence.references):
        return True
    said = folded(without_declining(re.sub(_NUMBERING, "", sentence.words)))
    return _has_figure(said) or any(re.search(claim, said, re.VERBOSE) for claim in _CLAIMS[preset])


def _has_figure(text: str) -> bool:
    """Say whether a text gives a figure. "#41" and "KB-7" are labels, and "two" needs a unit."""
    text = with_digits(text)
    for number in quantities(text):
        if not number.is_spelled:
            if not re.search(r"#\Z|[a-z]-\Z", number.before):
                return True
        elif number.value > 1:
            after = words(text[number.start + len(number.text) :][:40])[:2]
            if any(word in UNITS or word in CURRENCIES or word in _OTHER_UNITS for word in after):
                return True
    return False


def _is_cited(sentence: Sentence, cited: CitedReply, preset: Preset) -> bool:
    """Say whether a sentence, or the line that introduces it, carries a citation.

    A doubtful citation counts only if it resolves to a source. With the ``regulated`` preset, so
    does the name of a regulation, which may come from the model's memory.
    """
    inherited = sentence.introduction.references if sentence.introduction else ()
    return any(
        not (reference.is_doubtful or (reference.regulation and preset == "regulated"))
        or cited.resolve(reference)
        for references in (sentence.references, inherited)
        for reference in references
    )


def _restates(sentence: Sentence, excerpts: list[set[str]]) -> bool:
    """Say whether an excerpt has all of a sentence's figures, and half of its words."""
    said = set(tokens(sentence.words))
    figures = {word for word in said if word[-1].isdecimal()}
    return any(figures <= quoted and 2 * len(said & quoted) >= len(said) for quoted in excerpts)
