"""The citation checks, one by one and all at once."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from heeler._errors import BadArgumentError
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers.content import AnswerScorer
from heeler._scorers.citations.claims import Preset, check_claims
from heeler._scorers.citations.quotes import check_quotes
from heeler._scorers.citations.reading import Findings, Reading
from heeler._scorers.citations.resolution import check_references
from heeler._scorers.citations.sources import KnownSources
from heeler._scorers.parameters import Regexes
from heeler._scorers.result import Evidence, ScoreResult, failed, inconclusive, passed
from heeler._text import counted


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

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        sound, faults, doubts, why = self._findings(self._read(trace))
        total = len(sound) + len(faults) + len(doubts)
        among = f"of {counted(total, self._noun)}"
        if faults:
            return failed(f"{self._fault} {len(faults)} {among}", faults, 1 - len(faults) / total)
        if doubts:
            return inconclusive(f"{len(doubts)} {among} could not be checked: {why}", doubts)
        reason = f"{self._sound} {total} {among}" if total else f"the answer has no {self._noun}"
        return passed(reason, sound)

    def _read(self, trace: AgentTrace) -> Reading:
        return Reading(trace, self.known_sources, self.citation_patterns)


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
    if trace.output is None:
        return GroundingReport([], [], [], [Evidence("answer", claims.score(trace).reason)])
    reading = claims._read(trace)
    found = claims._findings(reading), check_references(reading), check_quotes(reading)
    unchecked = [
        doubt._replace(text=f"{doubt.text}: {findings.why_in_doubt}")
        for findings in found
        for doubt in findings.doubts
    ]
    return GroundingReport(found[0].faults, found[1].faults, found[2].faults, unchecked)
