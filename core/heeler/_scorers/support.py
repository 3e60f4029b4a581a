"""How far the evidence supports a sentence. Both grounding scorers share this.

Support is the share of a sentence's content words that the evidence has. It falls to a tenth if
the sentence has a number with no source, or denies what the evidence affirms (or the reverse), and
to a quarter for a name with no source. This is word overlap: it cannot see a false statement that
is made of true parts.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler._json import parse_json
from heeler._schema.trace import AgentTrace
from heeler._scorers.evidence import received
from heeler._scorers.quantities import KnownNumbers, quantities
from heeler._scorers.text import canonical, leaves
from heeler._text import listing, quote

_CONTRADICTED, _UNKNOWN_NAME = 0.1, 0.25
_FUNCTION_WORDS = """
a about above after again all also am an and any are as at be because been before being below
between both but by can could did do does each either for from further had has have he her here
hers him his how however i if in into is it its just ll may me might more most much must my of off
on once only or other our out over own per re s shall she should so some such t than that the their
them then there these they this those through to too under until up us ve very was we were what when
where which while who whom why will with would you your d m
"""
_COURTESIES = """
anything assist certainly course done else feel free glad great happy hello help hi know let ok okay
please question questions sorry sure thank thanks welcome yes
"""
_NEGATIONS = frozenset(["no", "not", "never", "cannot", "without", "neither", "nor", "none"])
_IGNORED = frozenset(_FUNCTION_WORDS.split()) | _NEGATIONS
_SMALL_TALK = frozenset(_COURTESIES.split())
_CALENDAR = frozenset(
    [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
        "sunday",
        "am",
        "pm",
    ]
)
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_SENTENCE_END = r"(?<=[.!?])(?<!\b[A-Z]\.)(?<![DM]r\.)\s+|(?<=。)|\n"
_MARKUP = r"^\W{0,8}\d{1,2}[.)] (?= *\S)| ?\[\^?\d{1,2}(?:[,-] ?\d{1,2})*\]"


class Claim(NamedTuple):
    """One sentence of an answer, weighed."""

    sentence: str
    words: int
    known_words: int
    penalty: float
    fault: str

    @property
    def support(self) -> float:
        return self.penalty * (self.known_words / self.words if self.words else 1.0)


class _Clause(NamedTuple):
    text: str
    stems: frozenset[str]
    negated: bool


class Sources:
    """What an agent had to go on: documents, tool results, the system prompt and the user."""

    def __init__(self, trace: AgentTrace) -> None:
        stated = [passage.text for passage in received(trace)]
        stated += [m.content for m in trace.messages if m.role == "system" and m.content]
        self.beyond_the_user = bool(stated)
        asked = [trace.input, *(m.content for m in trace.messages if m.role == "user")]
        labels = [call.name for call in trace.tool_calls if call.status == "ok"]
        labels += [f"{d.id or ''} {' '.join(leaves(d.metadata))}" for d in trace.documents]

        self._statements = [canonical(line) for text in stated for line in _prose(text)]
        texts = [*self._statements, *(canonical(t) for t in (*asked, *labels) if t)]
        words = {word for text in texts for word in _words(text)}
        self._stems = set(map(_stem, words))
        self._numbers = KnownNumbers(texts, words)
        self._clauses: dict[str, list[_Clause]] = {}
        clauses = (clause for text in self._statements for clause in _clauses(text))
        for clause in {(c.stems, c.negated): c for c in clauses}.values():
            for stem in clause.stems:
                self._clauses.setdefault(stem, []).append(clause)

    def weigh(self, answer: str) -> list[Claim]:
        """Weigh each sentence that claims something. Questions and courtesies do not."""
        lines = (
            re.sub(_MARKUP, "", canonical(text), flags=re.M) for text in _prose(answer, keys=False)
        )
        sentences = (
            sentence.strip() for line in lines for sentence in re.split(_SENTENCE_END, line)
        )
        return [claim for sentence in sentences if (claim := self._weigh(sentence))]

    def _weigh(self, sentence: str) -> Claim | None:
        numbers = list(quantities(sentence))
        unsourced = [number.text for number in numbers if not self._numbers.support(number)]
        words = [
            w for w in dict.fromkeys(_words(sentence)) if w not in _IGNORED and not w[0].isdigit()
        ]
        if sentence.endswith("?") or _SMALL_TALK.issuperset(words):
            words = []
        if not words and not numbers:
            return None
        unknown = [word for word in words if _stem(word) not in self._stems]
        total = len(words) + len(numbers)
        known = total - len(unknown) - len(unsourced)
        if unsourced:
            penalty, fault = _CONTRADICTED, f"no source has {listing(unsourced)}"
        elif words and (opposite := self._contradiction(sentence)):
            penalty, fault = _CONTRADICTED, f"the source says {quote(opposite, 100)}"
        elif names := _names_among(unknown, sentence):
            penalty, fault = _UNKNOWN_NAME, f"no source has {listing(names)}"
        else:
            penalty, fault = 1.0, f"no source has {listing(unknown)}" if unknown else ""
        return Claim(sentence, total, known, penalty, fault)

    def _contradiction(self, sentence: str) -> str | None:
        """Find a clause that the evidence has in the same words, but only ever the other way up."""
        for claimed in _clauses(sentence):
            if not claimed.stems or not claimed.stems <= self._clauses.keys():
                continue
            rarest = min((self._clauses[stem] for stem in claimed.stems), key=len)
            same = [clause for clause in rarest if claimed.stems <= clause.stems]
            close = [clause for clause in same if len(clause.stems) <= 2 * len(claimed.stems) + 1]
            if close and all(clause.negated != claimed.negated for clause in same):
                return close[0].text
        return None


def _prose(text: str, *, keys: bool = True) -> Iterator[str]:
    """Yield a text whole or, if it is JSON, a line for each of its values."""
    stack: list[tuple[str, Any]] = [("", text)]
    while stack:
        key, value = stack.pop()
        value = parse_json(value)
        if isinstance(value, dict):
            stack.extend(reversed([(str(name), item) for name, item in value.items()]))
            value = ""
        elif isinstance(value, list):
            stack.extend((key, item) for item in reversed(value))
            continue
        elif isinstance(value, bool):  # its key is all that it says
            yield f"{_spaced(key)}{'' if value else ' not'}"
            continue
        elif value is None:
            value = "not" if keys else ""
        yield f"{_spaced(key)} {value}".strip() if keys else str(value)


def _spaced(key: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", key)


def _words(text: str) -> list[str]:
    text = text.casefold().replace("can't", "cannot").replace("won't", "will not")
    return re.findall(_WORD, text.replace("n't", " not"))


def _stem(word: str) -> str:
    """Strip the commonest English endings, so that "booked" is "book" and "fares" is "fare"."""
    if len(word) > 3 and word.isalpha():
        word = re.sub(r"(?<=\w{3})(?:ies|ied|ings?|ed|es|ly|(?<!s)s|e|y)$", "", word)
        return word[:-1] if word[-1] == word[-2] else word
    return word


def _clauses(text: str) -> Iterator[_Clause]:
    for sentence in re.split(_SENTENCE_END, text):
        for clause in re.split(r"[;,]\s|\s(?:but|and|although|while|unless|if)\s", sentence):
            words = _words(clause)
            stems = frozenset(_stem(word) for word in words if word not in _IGNORED)
            yield _Clause(clause.strip(), stems, not _NEGATIONS.isdisjoint(words))


def _names_among(unknown: list[str], sentence: str) -> list[str]:
    """Return the unknown words that are codes, or have a capital where prose would not."""
    marked = re.findall(r"(?<=[a-z,] )[A-Z]\w+|\b[A-Z]+\d\w*", sentence)
    wanted = set(unknown) - _CALENDAR
    return [name for name in dict.fromkeys(marked) if name.casefold() in wanted]
