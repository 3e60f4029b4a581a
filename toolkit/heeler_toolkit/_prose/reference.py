"""How far the answer's wording overlaps with reference answers.

Both libraries expect spaces between words, and rouge-score drops every letter outside ASCII, so
the text is split here. On ASCII text, the scores are the libraries' own.
"""

import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from heeler._errors import BadArgumentError, how_to_install
from heeler._language.scripts import is_unspaced
from heeler._language.text import canonical
from heeler._language.words import words
from heeler._results.evidence import at_answer
from heeler._results.result import Evidence, ScoreResult, broken, failed, passed
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import AnswerScorer
from heeler._scorers.masked_values import unless_masked
from heeler._text import quote


def _one_or_more(value: Any) -> list[str]:
    several = isinstance(value, list | tuple)
    return list(parameters.list_of(parameters.text)(value if several else [value]))


@dataclass(eq=False, repr=False)
class _Overlap(AnswerScorer):
    """A measure of overlap with the references, which must reach the threshold."""

    references: Annotated[str | Sequence[str], _one_or_more]
    _: KW_ONLY
    threshold: Annotated[float, parameters.positive_share] = 0.5

    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        try:
            name, score = self._measure(answer)
        except ModuleNotFoundError as error:
            return broken(f"{error.name} is missing; {how_to_install('reference')}")
        score = round(score, 12)  # a perfect match can come out a hair off 1
        references = enumerate(self.references, 1)
        evidence = [
            at_answer(trace),
            *(Evidence(f"reference {number}", quote(text)) for number, text in references),
        ]
        if score >= self.threshold:
            return unless_masked(passed(f"{name} is {score:.3f}", evidence, score), answer)
        reason = f"expected {name} of at least {self.threshold:g}, but it is {score:.3f}"
        return unless_masked(failed(reason, evidence, score), answer)

    @abstractmethod
    def _measure(self, answer: str) -> tuple[str, float]:
        """Return the measure's name, and its value from 0 to 1."""


@dataclass(eq=False, repr=False, kw_only=True)
class Bleu(_Overlap):
    """The answer's sentence BLEU, against all the references together, reaches the threshold."""

    case_sensitive: bool = True

    def _measure(self, answer: str) -> tuple[str, float]:
        from sacrebleu.metrics.bleu import BLEU

        metric = BLEU(lowercase=not self.case_sensitive, effective_order=True)
        references = [_spaced(text) for text in self.references]
        return "BLEU", metric.sentence_score(_spaced(answer), references).score / 100


@dataclass(eq=False, repr=False, kw_only=True)
class Rouge(_Overlap):
    """The answer's ROUGE, against the reference that suits it best, reaches the threshold."""

    variant: Literal["rouge1", "rouge2", "rougeL", "rougeLsum"] = "rougeL"
    measure: Literal["f1", "precision", "recall"] = "f1"

    def __post_init__(self) -> None:
        super().__post_init__()
        for text in self.references:
            if len(_words(text)) < (2 if self.variant == "rouge2" else 1):
                problem = f"{quote(text)} has too few words for {self.variant} to match"
                raise BadArgumentError(f"Rouge: references: {problem}", "references")

    def _measure(self, answer: str) -> tuple[str, float]:
        from rouge_score.rouge_scorer import RougeScorer

        metric = RougeScorer([self.variant], tokenizer=SimpleNamespace(tokenize=_words))
        scores = [metric.score(text, answer)[self.variant] for text in self.references]
        field = "fmeasure" if self.measure == "f1" else self.measure
        return f"{self.variant} {self.measure}", max(getattr(score, field) for score in scores)


def _words(text: str) -> list[str]:
    """Split as ROUGE does, in lower case and without punctuation, but in every script."""
    found: list[str] = []
    for piece in _spaced(text).split():
        is_symbol = not piece.isascii() and unicodedata.category(piece[0])[0] == "S"
        found += [piece] if is_symbol else words(piece)
    return found


def _spaced(text: str) -> str:
    """Put spaces around each symbol outside ASCII, and each character of an unspaced script."""
    return "".join(f" {c} " if _stands_alone(c) else c for c in canonical(text))


@lru_cache(maxsize=4096)
def _stands_alone(character: str) -> bool:
    if character.isascii():
        return False
    return unicodedata.category(character)[0] in "PS" or is_unspaced(character)
