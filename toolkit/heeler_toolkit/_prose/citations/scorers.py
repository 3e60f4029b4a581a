"""WRITE THIS DOCSTRING."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from heeler._errors import BadArgumentError
from heeler._language.text import canonical, with_context
from heeler._patterns import UserPattern
from heeler._results.evidence import TraceText, answer_of, at_answer, replies
from heeler._results.result import Evidence, ScoreResult, failed, inconclusive, passed
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import AnswerScorer
from heeler._scorers.masked_values import unless_masked
from heeler._scorers.parameters import Regexes
from heeler._secrets.masking import Masker
from heeler._text import counted, quote, shorten
from heeler_toolkit._prose.citations.claims import Preset, check_claims
from heeler_toolkit._prose.citations.quotes import check_quotes
from heeler_toolkit._prose.citations.reading import Findings, Reading
from heeler_toolkit._prose.citations.references import Reference, key_of
from heeler_toolkit._prose.citations.sources import KnownSources, Sources

# FORMER MODULE resolution: Whether each citation leads to a source.

_MAY_NOT_CITE = "no source has this name and year, but they may not be meant as a citation"


def check_references(reading: Reading) -> Findings:
    """With known sources, the citations that a provider recorded must be among them too."""
    missing = None if reading.sources.closed else reading.missing
    found = Findings([], [], [], missing or _MAY_NOT_CITE)
    unresolved = found.doubts if missing else found.faults
    seen = set()
    for sentence in reading.sentences:
        for reference in sentence.references:
            if key_of(reference.name) in seen:
                continue
            seen.add(key_of(reference.name))
            name = shorten(reference.name)
            if sources := reading.resolve(reference):
                found.sound.append(Evidence(name, sources[0].where, sources[0].span_id))
            else:
                (found.doubts if reference.is_doubtful else unresolved).append(
                    reading.reply.evidence(f"in {quote(sentence.text)}")._replace(where=name)
                )
    for citation in reading.recorded:
        names = [name for name in (citation.id, citation.source) if name]
        if names and seen.isdisjoint(map(key_of, names)):
            seen.add(key_of(names[0]))
            known = any(reading.sources.resolve(Reference(name, 0, 0)) for name in names)
            recorded = reading.reply.evidence("a recorded citation")._replace(
                where=shorten(names[0])
            )
            (found.sound if known else unresolved).append(recorded)
    return found


# FORMER MODULE scorers: The citation checks, one by one and all at once.


def _known_sources(value: Any) -> KnownSources:
    if isinstance(value, Mapping):
        return {parameters.text(name): parameters.text(text) for name, text in value.items()}
    names = parameters.list_of(parameters.text, may_be_empty=True)(value)
    return sorted(names)


@dataclass(eq=False, repr=False, kw_only=True)
class _CitationCheck(AnswerScorer):
    known_sources: Annotated[KnownSources, _known_sources] | None = None
    citation_patterns: Regexes | None = None

    _noun: ClassVar[str]
    _sound: ClassVar[str]
    _fault: ClassVar[str]

    @abstractmethod
    def _findings(self, reading: Reading) -> Findings: ...

    def score(self, trace: AgentTrace) -> ScoreResult:
        """A fault in an earlier reply fails, even if no answer was recorded."""
        result = self._judge(trace.output or "", trace)
        return super().score(trace) if trace.output is None and result.status != "fail" else result

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        sound, faults, doubts, why = _gathered(self._findings, self._read(trace))
        total = len(sound) + len(faults) + len(doubts)
        among = f"of {counted(total, self._noun)}"
        if faults:
            return failed(f"{self._fault} {len(faults)} {among}", faults, 1 - len(faults) / total)
        if doubts:
            return inconclusive(f"{len(doubts)} {among} could not be checked: {why}", doubts)
        reason = f"{self._sound} {total} {among}" if total else f"the answer has no {self._noun}"
        return passed(reason, sound)

    def _read(self, trace: AgentTrace) -> list[Reading]:
        sources = Sources(trace, self.known_sources)
        said = [reply for reply in replies(trace) if _ends_a_turn(trace, reply)]
        return [Reading(trace, reply, sources, self.citation_patterns) for reply in said]


def _ends_a_turn(trace: AgentTrace, reply: TraceText) -> bool:
    """Words in mid-turn, such as "Let me open 21 CFR 820", come before their source."""
    if reply.location is None or (position := reply.location.position) is None:
        return True
    return any(message.role == "user" for message in trace.messages[position + 1 : position + 2])


def _gathered(check: Callable[[Reading], Findings], readings: list[Reading]) -> Findings:
    found = [check(reading) for reading in readings]
    return Findings(
        [item for part in found for item in part.sound],
        [item for part in found for item in part.faults],
        [item for part in found for item in part.doubts],
        next((part.why_in_doubt for part in found if part.doubts), ""),
    )


@dataclass(eq=False, repr=False)
class EveryClaimHasCitation(_CitationCheck):
    """Each sentence that gives a figure or appeals to research carries a citation.

    With the ``regulated`` preset, so does each that states a duty or names a regulation.
    ``claim_patterns`` and ``citation_patterns`` are regular expressions for more of each.
    """

    preset: Preset = "generic"
    _: KW_ONLY
    claim_patterns: Regexes | None = None

    _noun, _sound, _fault = "claim", "a citation backs", "no citation backs"

    def _findings(self, reading: Reading) -> Findings:
        return check_claims(reading, self.preset, self.claim_patterns or ())

    def score(self, trace: AgentTrace) -> ScoreResult:
        """A masked value may be the figure that makes a sentence a claim."""
        result = super().score(trace)
        return unless_masked(result, trace.output or "") if result.passed else result


class CitationsResolve(_CitationCheck):
    """Each marker, link and regulation that the answer cites is a source that the run had.

    With ``known_sources``, a list of names or a mapping of names to texts, it is one of those.
    """

    _noun, _sound, _fault = "citation", "a source was found for", "no source was found for"

    def _findings(self, reading: Reading) -> Findings:
        return check_references(reading)


class QuoteMatchesSource(_CitationCheck):
    """Each quotation is in its source, word for word. One changed number is a mismatch."""

    _noun, _sound, _fault = "quotation", "the source has", "the source does not have"

    def _findings(self, reading: Reading) -> Findings:
        return check_quotes(reading)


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
    readings = claims._read(trace)
    checks = claims._findings, check_references, check_quotes
    found = [_gathered(check, readings) for check in checks]
    unchecked = [
        doubt._replace(text=f"{doubt.text}: {findings.why_in_doubt}")
        for findings in found
        for doubt in findings.doubts
    ]
    if trace.output is None:
        unchecked.append(answer_of(trace).evidence(AnswerScorer.score(claims, trace).reason))
    masker = Masker((), trace)
    lists = [*(findings.faults for findings in found), unchecked]
    return GroundingReport(*(list(map(masker.evidence, listed)) for listed in lists))


# FORMER MODULE mentions: Whether the answer names a source. Whether the source bears it out is another question.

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
        """Yield the start and the end of each."""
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
