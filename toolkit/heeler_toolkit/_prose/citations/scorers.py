"""The citation checks, one by one and all at once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from heeler._errors import BadArgumentError
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import AnswerScorer
from heeler._scorers.evidence import Passage, answer_of, replies
from heeler._scorers.masked_values import unless_masked
from heeler._scorers.parameters import Regexes
from heeler._scorers.result import Evidence, ScoreResult, failed, inconclusive, passed
from heeler._scorers.secrets.masking import Masker
from heeler._text import counted
from heeler_toolkit._prose.citations.claims import Preset, check_claims
from heeler_toolkit._prose.citations.quotes import check_quotes
from heeler_toolkit._prose.citations.reading import Findings, Reading
from heeler_toolkit._prose.citations.resolution import check_references
from heeler_toolkit._prose.citations.sources import KnownSources, Sources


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


def _ends_a_turn(trace: AgentTrace, reply: Passage) -> bool:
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
