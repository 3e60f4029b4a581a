"""The checks of citations, one by one and all at once.

``CitedSource`` asks only whether the answer names a source. The other three scorers compare each
reply that ends a user's turn with the run's sources, and ``check_grounding`` lists what they find.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

from heeler._errors import BadArgumentError
from heeler._language.text import canonical, with_context
from heeler._patterns import UserPattern
from heeler._results.evidence import TraceText, answer_of, at_answer, replies
from heeler._results.result import Evidence, ScoreResult, failed, inconclusive, not_recorded, passed
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import AnswerScorer, unless_another_choice
from heeler._scorers.masked_values import unless_masked
from heeler._scorers.parameters import Regexes
from heeler._secrets.masking import Masker
from heeler._text import counted, quote, shorten
from heeler_toolkit._prose.citations.claims import Preset, check_claims
from heeler_toolkit._prose.citations.quotes import check_quotes
from heeler_toolkit._prose.citations.reading import CitedReply, Tally
from heeler_toolkit._prose.citations.references import Reference, key_of
from heeler_toolkit._prose.citations.sources import KnownSources, Sources

_MAY_NOT_CITE = "no source has this name and year, but they may not be meant as a citation"
# "Source: none" and "based on my experience" name no source.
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
_ACCORDING_TO = (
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
            return passed(
                "the answer cites a source", [at_answer(trace, with_context(text, *span))]
            )
        return failed("expected the answer to cite a source", [at_answer(trace)])

    def _citations(self, text: str, trace: AgentTrace) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each citation in a text."""
        for pattern in self.custom_patterns or ():
            own = UserPattern(pattern, re.IGNORECASE).finditer(text)
            yield from (match.span() for match in own if match[0])
        for marker in _MARKERS:
            yield from (match.span() for match in re.finditer(marker, text))
        for match in re.finditer(_ACCORDING_TO, text):
            if re.search(_NAMES_A_SOURCE, " ".join(match[1].split()[:5])):
                yield match.span()
        for document in trace.documents:
            if document.id:
                name = re.escape(document.id)
                named = rf"\[{name}\]|\({name}\)|(?<=according to ){name}\b"
                yield from (match.span() for match in re.finditer(named, text, re.IGNORECASE))


def _known_sources(value: Any) -> KnownSources:
    if isinstance(value, Mapping):
        return {parameters.text(name): parameters.text(text) for name, text in value.items()}
    names = parameters.list_of(parameters.text, may_be_empty=True)(value)
    return sorted(names)


@dataclass(eq=False, repr=False, kw_only=True)
class _CitationCheck(AnswerScorer):
    known_sources: Annotated[KnownSources, _known_sources] | None = None
    citation_patterns: Regexes | None = None

    # The words of the reason: what is counted, and what is said of the good and the bad ones.
    _noun: ClassVar[str]
    _sound: ClassVar[str]
    _fault: ClassVar[str]

    @abstractmethod
    def _tally(self, cited: CitedReply) -> Tally: ...

    def score(self, trace: AgentTrace) -> ScoreResult:
        """A fault in an earlier reply fails, even if no answer was recorded."""
        result = self._judge(trace.output or "", trace)
        if trace.output is None and result.status != "fail":
            return super().score(trace)
        return unless_another_choice(trace, result)

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        found = _tally_all(self._tally, _cited_replies(trace, self))
        total = len(found.sound) + len(found.faults) + len(found.doubts)
        among = f"of {counted(total, self._noun)}"
        if found.faults:
            reason = f"{self._fault} {len(found.faults)} {among}"
            return failed(reason, found.faults, 1 - len(found.faults) / total)
        if found.doubts:
            reason = f"{len(found.doubts)} {among} could not be checked: {found.why_in_doubt}"
            return inconclusive(reason, found.doubts)
        reason = f"{self._sound} {total} {among}" if total else f"the answer has no {self._noun}"
        return passed(reason, found.sound)


@dataclass(eq=False, repr=False)
class EveryClaimHasCitation(_CitationCheck):
    """Each sentence that gives a figure or appeals to research carries a citation.

    With the ``regulated`` preset, so does each that states a duty or names a regulation.
    ``claim_patterns`` and ``citation_patterns`` are regular expressions for more of each.
    """

    preset: Preset = "generic"
    _: KW_ONLY
    claim_patterns: Regexes | None = None

    _noun = "claim"
    _sound = "a citation backs"
    _fault = "no citation backs"

    def _tally(self, cited: CitedReply) -> Tally:
        return check_claims(cited, self.preset, self.claim_patterns or ())

    def score(self, trace: AgentTrace) -> ScoreResult:
        """A masked value may be the figure that makes a sentence a claim."""
        result = super().score(trace)
        return unless_masked(result, trace.output or "") if result.passed else result


class CitationsResolve(_CitationCheck):
    """Each marker, link and regulation that the answer cites is a source that the run had.

    With ``known_sources``, a list of names or a mapping of names to texts, it is one of those.
    """

    _noun = "citation"
    _sound = "a source was found for"
    _fault = "no source was found for"

    def _tally(self, cited: CitedReply) -> Tally:
        return _check_references(cited)


class QuoteMatchesSource(_CitationCheck):
    """Each quotation is in its source, word for word. One changed number is a mismatch."""

    _noun = "quotation"
    _sound = "the source has"
    _fault = "the source does not have"

    def _tally(self, cited: CitedReply) -> Tally:
        return check_quotes(cited)


@dataclass(frozen=True)
class GroundingReport:
    """What ``check_grounding`` found. ``unchecked`` is what the trace could not settle."""

    uncited_claims: list[Evidence]
    unresolved_citations: list[Evidence]
    quote_mismatches: list[Evidence]
    unchecked: list[Evidence]

    @property
    def passed(self) -> bool:
        return not any(vars(self).values())

    def __bool__(self) -> bool:
        return self.passed


def check_grounding(
    trace: AgentTrace,
    preset: Preset = "generic",
    known_sources: KnownSources | None = None,
    *,
    claim_patterns: Regexes | None = None,
    citation_patterns: Regexes | None = None,
) -> GroundingReport:
    """List an answer's uncited claims, unresolved citations and misquotations."""
    if not isinstance(trace, AgentTrace):
        raise BadArgumentError(f"check_grounding: {parameters.wrong('an AgentTrace', trace)}")
    claims = EveryClaimHasCitation(
        preset,
        known_sources=known_sources,
        claim_patterns=claim_patterns,
        citation_patterns=citation_patterns,
    )
    cited_replies = _cited_replies(trace, claims)
    check_uncited = partial(check_claims, preset=preset, own_patterns=claims.claim_patterns or ())
    checks = check_uncited, _check_references, check_quotes
    found = [_tally_all(check, cited_replies) for check in checks]
    unchecked = [
        doubt._replace(text=f"{doubt.text}: {findings.why_in_doubt}")
        for findings in found
        for doubt in findings.doubts
    ]
    if trace.output is None:
        why = not_recorded(trace, "output", "no answer was recorded").reason
        unchecked.append(answer_of(trace).evidence(why))
    masker = Masker((), trace)
    lists = [*(findings.faults for findings in found), unchecked]
    return GroundingReport(*(list(map(masker.evidence, listed)) for listed in lists))


def _check_references(cited: CitedReply) -> Tally:
    """Sort a reply's citations, written or recorded, by whether they resolve to a source."""
    missing = None if cited.sources.closed else cited.missing
    found = Tally(missing or _MAY_NOT_CITE)
    unresolved = found.doubts if missing else found.faults
    seen = set()
    for sentence in cited.sentences:
        for reference in sentence.references:
            if key_of(reference.name) in seen:
                continue
            seen.add(key_of(reference.name))
            name = shorten(reference.name)
            evidence = cited.reply._replace(where=name).evidence(f"in {quote(sentence.text)}")
            if sources := cited.resolve(reference):
                found.sound.append(Evidence(name, sources[0].where, sources[0].span_id))
            elif reference.is_doubtful:
                found.doubts.append(evidence)
            else:
                unresolved.append(evidence)
    for citation in cited.recorded:
        names = [name for name in (citation.id, citation.source) if name]
        if names and seen.isdisjoint(map(key_of, names)):
            seen.add(key_of(names[0]))
            evidence = cited.reply._replace(where=shorten(names[0])).evidence("a recorded citation")
            if any(cited.sources.resolve(Reference(name, 0, 0)) for name in names):
                found.sound.append(evidence)
            else:
                unresolved.append(evidence)
    return found


def _cited_replies(trace: AgentTrace, check: _CitationCheck) -> list[CitedReply]:
    sources = Sources(trace, check.known_sources)
    final = [reply for reply in replies(trace) if _ends_a_turn(trace, reply)]
    return [CitedReply(trace, reply, sources, check.citation_patterns) for reply in final]


def _ends_a_turn(trace: AgentTrace, reply: TraceText) -> bool:
    """Say whether a reply is the answer, or the user speaks next.

    A remark before that, such as "Let me open 21 CFR 820", may name a source not yet read.
    """
    if reply.location is None or (position := reply.location.position) is None:
        return True
    return any(message.role == "user" for message in trace.messages[position + 1 : position + 2])


def _tally_all(check: Callable[[CitedReply], Tally], cited_replies: list[CitedReply]) -> Tally:
    gathered = Tally()
    for found in map(check, cited_replies):
        if found.doubts and not gathered.doubts:
            gathered.why_in_doubt = found.why_in_doubt
        gathered.sound += found.sound
        gathered.faults += found.faults
        gathered.doubts += found.doubts
    return gathered
