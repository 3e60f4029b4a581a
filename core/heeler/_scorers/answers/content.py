"""Checks on the final answer. ``text`` says how text and numbers are compared."""

import re
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from heeler._errors import BadArgumentError
from heeler._language.phrases import excerpt, find
from heeler._language.text import around, canonical, normalise, readings
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import answer_of, at_answer
from heeler._scorers.matchers import Expected, differences, show
from heeler._scorers.parameters import Count, Texts
from heeler._scorers.result import ScoreResult, failed, not_recorded, passed
from heeler._text import counted, listing, quote

_FLAG_LETTERS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class AnswerScorer(Scorer):
    """A check that is inconclusive when no answer was recorded."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        if trace.output is None:
            return not_recorded(trace, "output", "no answer was recorded")
        return self._judge(trace.output, trace)

    @abstractmethod
    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult: ...


@dataclass(eq=False, repr=False)
class ContainsAnswer(AnswerScorer):
    """The answer holds every one of the texts."""

    required: Texts
    case_sensitive: bool = False

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        absent = [
            t for t in self.required if not find(t, answer, case_sensitive=self.case_sensitive)
        ]
        if absent:
            reason = f"expected the answer to contain {listing(map(quote, absent))}"
            return failed(reason, [at_answer(trace)], 1 - len(absent) / len(self.required))
        return passed(
            f"the answer contains {listing(map(quote, self.required))}", [at_answer(trace)]
        )


@dataclass(eq=False, repr=False)
class RecallAtK(AnswerScorer):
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

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        found = [text for text in self.expected if find(text, answer)]
        if len(found) >= self._needed:
            evidence = dict.fromkeys(at_answer(trace, excerpt(text, answer)) for text in found)
            return passed(f"the answer contains {listing(map(quote, found))}", evidence)
        short = self._needed - len(found)
        wanted = f"{short} more" if found else "one" if short == 1 else short
        absent = listing(quote(text) for text in self.expected if text not in found)
        reason = f"expected the answer to contain {wanted} of {absent}"
        return failed(reason, [at_answer(trace)], len(found) / self._needed)


@dataclass(eq=False, repr=False)
class ForbiddenContent(AnswerScorer):
    """The answer holds none of the texts; with ``inside_numbers``, "12" is found in "112" too."""

    forbidden: Texts
    case_sensitive: bool = False
    _: KW_ONLY
    inside_numbers: bool = False

    def _holds(self, answer: str, text: str) -> bool:
        if not self.inside_numbers:
            return find(text, answer, case_sensitive=self.case_sensitive)
        plain = partial(normalise, case_sensitive=self.case_sensitive)
        return any(plain(text) in plain(reading) for reading in readings(answer))

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        found = [text for text in self.forbidden if self._holds(answer, text)]
        if found:
            return failed(
                f"expected the answer not to contain {listing(map(quote, found))}",
                [at_answer(trace, excerpt(text, answer)) for text in found],
                1 - len(found) / len(self.forbidden),
            )
        reason = f"the answer has none of {listing(map(quote, self.forbidden))}"
        return passed(reason, [at_answer(trace)])


@dataclass(eq=False, repr=False)
class ExactAnswer(AnswerScorer):
    """The answer is this text, in the same case."""

    expected: Annotated[str, parameters.any_text]
    strip: bool = True

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        found, expected = canonical(answer), canonical(self.expected)
        if found.strip() == expected.strip() if self.strip else found == expected:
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
class RegexAnswer(AnswerScorer):
    """The pattern is found in the answer. ``flags`` are ``re`` flags, or letters such as "is"."""

    pattern: Annotated[str | re.Pattern[str], parameters.regex]
    flags: Annotated[int | str, _flags] = re.IGNORECASE

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        pattern = self.pattern
        if isinstance(pattern, str):
            pattern = re.compile(pattern, int(self.flags))
        # A pattern cannot be normalised safely, so it may match either spelling of the answer.
        if match := pattern.search(answer) or pattern.search(canonical(answer)):
            found = at_answer(trace, around(match.string, *match.span()))
            return passed(f"the answer matches /{pattern.pattern}/", [found])
        return failed(f"expected the answer to match /{pattern.pattern}/", [at_answer(trace)])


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
