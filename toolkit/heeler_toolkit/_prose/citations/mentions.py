"""Whether the answer names a source. Whether the source bears it out is another question."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from heeler._language.text import around, canonical
from heeler._patterns import UserPattern
from heeler._schema.trace import AgentTrace
from heeler._scorers.answers import AnswerScorer
from heeler._scorers.evidence import answer_of, at_answer
from heeler._scorers.parameters import Regexes
from heeler._scorers.result import ScoreResult, failed, passed
from heeler._text import quote

_NOTHING = (
    r"(?!\W*(?i:no|none|nothing|nobody|unknown|unavailable|n/a|(?:(?:were|was|are|is) )?not|"
    r"needed|missing|my|your|me|what)\b)"
)
_NUMBERED = r"\[\^?[A-Za-z]{0,3}[1-9]\d{0,2}(?:[,-] ?\d{1,3})*\]"
_MARKERS = (
    rf"(?<!\w){_NUMBERED}|{_NUMBERED}(?=[.,;\[]|$)",  # but not items[1] in mid-sentence
    rf"(?i:[\[(]\s*sources?\b){_NOTHING}[^\])]{{0,200}}[\])]",
    rf"(?im:(?:^|(?<=[.!?] ))[*_#> ]{{0,6}}(?:sources?|references?)[*_]{{0,2}}:){_NOTHING}\W*\w",
    r"https?://\w\S+",
)
_ATTRIBUTION = (
    rf"(?i:\b(?:according to|as stated in|per(?= the)|based on)) {_NOTHING}([^,;:!?\n]{{1,80}})"
)
_NAMES_A_SOURCE = (
    r"(?i:\b(?:article|context|contract|database|docs?|document|documentation|faq|file|filing|"
    r"guide|guidelines?|handbook|knowledge base|manual|page|paper|passage|polic(?:y|ies)|record|"
    r"report|search result|section|source|study|survey|terms|website)s?\b)"
    r"|^(?:the )?[A-Z]\w|\w\.[a-z]{2,4}\b"
)


@dataclass(eq=False, repr=False)
class CitedSource(AnswerScorer):
    """The answer has a citation: a marker such as ``[1]``, a link, or words that name a source.

    "According to the refund policy" counts; "based on nothing" and "based on my experience" do
    not. ``custom_patterns`` are regular expressions for more kinds of marker.
    """

    custom_patterns: Regexes | None = None

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        if trace.citations:
            place = answer_of(trace)._replace(where="citation")
            cited = [place.evidence(quote(c.source or c.id or c.quote)) for c in trace.citations]
            return passed("the provider recorded a citation", cited)
        text = canonical(answer)
        if span := next(self._citations(text, trace), None):
            return passed("the answer cites a source", [at_answer(trace, around(text, *span))])
        return failed("expected the answer to cite a source", [at_answer(trace)])

    def _citations(self, text: str, trace: AgentTrace) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each."""
        for pattern in self.custom_patterns or ():
            own = UserPattern(pattern, re.IGNORECASE).finditer(text)
            yield from (match.span() for match in own if match[0])
        for marker in _MARKERS:
            yield from (match.span() for match in re.finditer(marker, text))
        for match in re.finditer(_ATTRIBUTION, text):
            if re.search(_NAMES_A_SOURCE, " ".join(match[1].split()[:5])):
                yield match.span()
        for document in trace.documents:
            if document.id:
                name = re.escape(document.id)
                named = rf"\[{name}\]|\({name}\)|(?<=according to ){name}\b"
                yield from (match.span() for match in re.finditer(named, text, re.IGNORECASE))
