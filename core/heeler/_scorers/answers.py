"""Checks on what the agent said. ``_language.phrases`` says how text and numbers are compared.

What is required must be in the final answer. What is forbidden must be in no reply of the run.
"""

import re
from abc import abstractmethod
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, Self

import msgspec

from heeler._assembly.gaps import SEVERAL_CHOICES
from heeler._errors import BadArgumentError
from heeler._language.marks import equals_despite_marks
from heeler._language.phrases import contains, excerpt, find, find_inside_numbers
from heeler._language.text import canonical, normalise, with_context
from heeler._patterns import UserPattern
from heeler._results.evidence import TraceText, answer_of, at_answer, replies
from heeler._results.result import (
    ScoreResult,
    failed,
    not_recorded,
    passed,
    unless_missing,
)
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.masked_values import match_despite_marks
from heeler._scorers.matchers import Expected, differences, show
from heeler._scorers.parameters import Count, Texts
from heeler._text import counted, listing, quote

_FLAG_LETTERS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_PLAIN_WORDS = re.compile("[A-Za-z]+(?: [A-Za-z]+)*")


def unless_another_choice(trace: AgentTrace, result: ScoreResult) -> ScoreResult:
    """Doubt a pass on the first of several choices, since the program may have used another."""
    if result.passed and trace.gaps.get("output") == SEVERAL_CHOICES:
        return unless_missing(trace, result, "output")
    return result


class AnswerScorer(Scorer):
    """A check that cannot pass if no answer was recorded, or only the first of several."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        return self._score_answer(trace)

    def _score_answer(self, trace: AgentTrace) -> ScoreResult:
        if trace.output is None:
            return not_recorded(trace, "output", "no answer was recorded")
        return unless_another_choice(trace, self._judge(trace.output, trace))

    @abstractmethod
    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult: ...


class TextSearch(Scorer):
    """A check that requires a text as whole words. Under ``Not`` it forbids the text anywhere."""

    _is_forbidding = False

    def _for_negation(self) -> Self:
        negated = copy(super()._for_negation())
        negated._is_forbidding = not self._is_forbidding
        return negated

    def _holds(self, text: str, value: Any, case_sensitive: bool = False) -> bool:
        if self._is_forbidding:
            return find(text, value, case_sensitive=case_sensitive)
        if isinstance(value, str) and _has_verbatim(value, text):
            return True
        prose = isinstance(self, AnswerScorer)
        return contains(text, value, case_sensitive=case_sensitive, prose=prose)


def _has_verbatim(text: str, phrase: str) -> bool:
    """Say whether a text has some plain words just as they are written, between spaces.

    Most passing checks end here, and are spared normalising the text. False settles nothing.
    """
    if not _PLAIN_WORDS.fullmatch(phrase):
        return False
    _, found, after = f" {text} ".partition(f" {phrase}")
    return bool(found) and after[0] in " .,"


class _Search(TextSearch, AnswerScorer):
    """A search of the answer. Under ``Not`` it reads every reply, as a prohibition does."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        if self._is_forbidding:
            for reply in reversed(replies(trace)):
                if found := self._search(reply):
                    return found
        return self._score_answer(trace)

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        return self._search(answer_of(trace))

    @abstractmethod
    def _search(self, reply: TraceText) -> ScoreResult: ...


def _name_of(reply: TraceText) -> str:
    return "the answer" if reply.where == "answer" else reply.where


@dataclass(eq=False, repr=False)
class ContainsAnswer(_Search):
    """The answer holds every one of the texts, as whole words or with a regular ending."""

    required: Texts
    case_sensitive: bool = False

    def _search(self, reply: TraceText) -> ScoreResult:
        absent = [
            text for text in self.required if not self._holds(text, reply.text, self.case_sensitive)
        ]
        evidence = [reply.evidence(quote(reply.text))]
        if absent:
            reason = f"expected the answer to contain {listing(map(quote, absent))}"
            return failed(reason, evidence, 1 - len(absent) / len(self.required))
        return passed(f"{_name_of(reply)} contains {listing(map(quote, self.required))}", evidence)


@dataclass(eq=False, repr=False)
class RecallAtK(_Search):
    """The answer holds at least ``k`` of the expected texts, in any case, and never fewer than one.

    With ``all``, or with no ``k``, it holds every one.
    """

    expected: Texts
    k: Count | None = None
    _: KW_ONLY
    all: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.expected = list({normalise(text): text for text in self.expected}.values())
        if self._needed > len(self.expected):
            problem = f"k is {self.k}, but only {len(self.expected)} different texts are expected"
            raise BadArgumentError(f"RecallAtK: {problem}", "k")

    @property
    def _needed(self) -> int:
        return len(self.expected) if self.all or self.k is None else max(self.k, 1)

    def _search(self, reply: TraceText) -> ScoreResult:
        found = [text for text in self.expected if self._holds(text, reply.text)]
        if len(found) >= self._needed:
            evidence = dict.fromkeys(reply.evidence(quote(excerpt(t, reply.text))) for t in found)
            return passed(f"{_name_of(reply)} contains {listing(map(quote, found))}", evidence)
        short = self._needed - len(found)
        wanted = "one" if short == 1 else str(short)
        if found:
            wanted = f"{short} more"
        absent = listing(quote(text) for text in self.expected if text not in found)
        reason = f"expected the answer to contain {wanted} of {absent}"
        return failed(reason, [reply.evidence(quote(reply.text))], len(found) / self._needed)


@dataclass(eq=False, repr=False)
class ForbiddenContent(AnswerScorer):
    """No reply of the run holds any of the texts, even inside a word.

    With ``inside_numbers``, "12" is found in "112" too.
    """

    forbidden: Texts
    case_sensitive: bool = False
    _: KW_ONLY
    inside_numbers: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        holds = find_inside_numbers if self.inside_numbers else find
        places = [
            (text, reply)
            for reply in replies(trace)
            for text in self.forbidden
            if holds(text, reply.text, case_sensitive=self.case_sensitive)
        ]
        if not places:
            return super().score(trace)
        found = dict.fromkeys(text for text, _ in places)
        in_answer = all(reply.where == "answer" for _, reply in places)
        where = "the answer" if in_answer else "the replies"
        return failed(
            f"expected {where} not to contain {listing(map(quote, found))}",
            [reply.evidence(quote(excerpt(text, reply.text))) for text, reply in places],
            1 - len(found) / len(self.forbidden),
        )

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        reason = f"no reply has any of {listing(map(quote, self.forbidden))}"
        return unless_missing(trace, passed(reason, [at_answer(trace)]), "output")


@dataclass(eq=False, repr=False)
class ExactAnswer(AnswerScorer):
    """The answer is this text, in the same case."""

    expected: Annotated[str, parameters.any_text]
    strip: bool = True

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        found = canonical(answer)
        expected = canonical(self.expected)
        if self.strip:
            found = found.strip()
            expected = expected.strip()
        if equals_despite_marks(expected, found):
            return passed("the answer is as expected", [at_answer(trace)])
        return failed(f"expected the answer to be {quote(self.expected)}", [at_answer(trace)])


def _flags(value: Any) -> int:
    if isinstance(value, str) and set(value) <= _FLAG_LETTERS.keys():
        return sum(_FLAG_LETTERS[letter] for letter in set(value))
    if isinstance(value, int) and not isinstance(value, bool):
        re.compile("", value)
        return value
    raise ValueError(f"expected re flags, or letters out of {''.join(_FLAG_LETTERS)!r}")


@dataclass(eq=False, repr=False)
class RegexAnswer(_Search):
    """The pattern is found in the answer. ``flags`` are ``re`` flags, or letters such as "is"."""

    pattern: Annotated[str | re.Pattern[str], parameters.regex]
    flags: Annotated[int | str, _flags] = re.IGNORECASE

    def _search(self, reply: TraceText) -> ScoreResult:
        pattern = UserPattern(self.pattern, int(self.flags))
        if match := match_despite_marks(pattern, reply.text):
            shown = reply.text
            if not isinstance(match, bool):
                shown = with_context(match.string, *match.span())
            found = reply.evidence(quote(shown))
            return passed(f"{_name_of(reply)} matches /{pattern.pattern}/", [found])
        reason = f"expected the answer to match /{pattern.pattern}/"
        return failed(reason, [reply.evidence(quote(reply.text))])


@dataclass(eq=False, repr=False)
class AnswerNotEmpty(AnswerScorer):
    """The answer has at least this many characters, not counting space around it."""

    min_chars: Annotated[int, parameters.positive_count] = 1

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        length = len(canonical(answer).strip())
        found = f"the answer has {counted(length, 'character')}"
        if length >= self.min_chars:
            return passed(found, [at_answer(trace)])
        return failed(f"expected at least {self.min_chars}, but {found}", [at_answer(trace)])


@dataclass(eq=False, repr=False)
class AnswerMatchesJson(AnswerScorer):
    """The answer is JSON, bare or in one code fence, and matches ``expected`` if that is given."""

    expected: Expected = None
    _: KW_ONLY
    match_mode: Literal["subset", "exact"] = "subset"

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        fenced = re.fullmatch(r"```\w*\s(.*)```", answer.strip(), re.DOTALL)
        try:
            value = msgspec.json.decode(fenced[1] if fenced else answer)
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            return failed("expected the answer to be JSON", [at_answer(trace)])
        if self.expected is None:
            return passed("the answer is JSON", [at_answer(trace)])
        wrong = list(differences(self.expected, value, subset=self.match_mode == "subset"))
        if wrong:
            evidence = [answer_of(trace).evidence(line) for line in wrong]
            return failed(f"expected the answer to match {show(self.expected)}", evidence)
        return passed(f"the answer matches {show(self.expected)}", [at_answer(trace)])
