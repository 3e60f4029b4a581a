"""The actions that a text speaks of.

"Shall I cancel your flight?" and "I've cancelled your flight" both mention the cancelling of a
flight. ``fit`` says whether a call is that action.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import dropwhile, takewhile
from typing import NamedTuple

from heeler._language import english
from heeler._language.numbers import quantities
from heeler._language.verbs import KNOWN_SENSES, is_vague, senses_in, senses_of
from heeler._language.words import Words, stem, stems, words
from heeler_toolkit._prose.english.clauses import ADVERB, AUXILIARY
from heeler_toolkit._prose.english.lexicon import is_participle

# People and tools have different words for one thing. A booking may be any of the first four.
_SAME_THINGS = {
    "a flight": "flight trip booking reservation",
    "a hotel": "hotel room stay trip booking reservation",
    "a meeting": "appointment meeting event calendar visit booking reservation",
    "a table": "table booking reservation",
    "an email": "email mail message",
    "a ticket": "ticket case issue",
    "money": "money funds payment",
}
# These say nothing of what was acted on.
_GENERAL_WORDS = """
request action step task following detail information item record entry row data file document
command code like want go ahead
"""
_BEFORE_A_VERB = rf"to|i|we|you|me|s|ll|will|would|can|could|shall|should|please|and|or|{ADVERB}"
_DETERMINERS = "a an the your my our their his her this these those each every any"
_ENDS_A_PHRASE = frozenset(english.FUNCTION_WORDS.split()) - {*_DETERMINERS.split(), "that", "s"}
SHORTEST_CODE = 3  # a shorter number is more likely a count


class Mention(NamedTuple):
    """An action in a text.

    ``senses`` are what its verb can mean, such as "cancel" for "void". With none, the verb is as
    vague as "process" or "do".
    """

    clause: str
    verb: str
    senses: frozenset[str]
    objects: frozenset[str]
    """The things that the rest of the clause names."""

    @property
    def is_known(self) -> bool:
        """Its verb is one that is known to change something."""
        return not self.senses.isdisjoint(KNOWN_SENSES)

    @property
    def may_be_writing(self) -> bool:
        """Its verb could be done to a text with no tool, as to add or to fix can."""
        return not self.is_known or self.senses <= {"create", "change", "delete", "draft"}


def mentions_in(clause: str, also: Collection[str] = ()) -> Iterator[Mention]:
    """Yield an action for each verb that changes something, or has one of the senses ``also``."""
    found = words(clause)
    for place, word in enumerate(found):
        senses = senses_of(word)
        is_action = is_vague(word) or senses & KNOWN_SENSES or not senses.isdisjoint(also)
        if is_action and _is_a_verb(found, place, clause):
            is_passive = is_participle(word) and "be" in found[max(place - 2, 0) : place]
            yield mention_of(clause, word, found[:place] if is_passive else found[place + 1 :])


def mention_of(clause: str, verb: str, phrase: Words) -> Mention:
    """Return the action of a verb, given the words that start with what it is done to."""
    senses = _senses_in_context(clause, verb, phrase)
    others = [word for word in words(clause) if word != verb and not is_vague(word)]
    others = [word for word in others if senses.isdisjoint(senses_of(word))]
    if senses and phrase[:1] in (("it",), ("them",)):  # the other words only say when or how
        others = [word for word in others if not word.isalpha()]
    return Mention(clause, verb, senses, frozenset(things_in(others)))


def mention_by_noun(clause: str, phrase: Words) -> Mention:
    """Return the action that a noun names, as in "I'd like a refund"."""
    return mention_of(clause, "do", phrase)


def things_in(found: Iterable[str]) -> set[str]:
    """Return the stems and codes among some words, and the sorts of thing that they name."""
    things = {word if _is_a_code(word) else stem(word) for word in found} - _general_stems()
    return things | {sort for sort, nouns in _nouns_by_sort().items() if nouns & things}


def overlap(some: Collection[str], others: Collection[str]) -> bool:
    """Say whether two sets of things have one in common. "Bag" is short for "baggage"."""
    if any(one in others for one in some):
        return True
    shortened = [one for one in some if one.isalpha() and len(one) >= 3]
    return any(
        other.startswith(one) and len(other) >= len(one) + 3
        for one in shortened
        for other in others
    )


def are_other_things(some: Collection[str], others: Collection[str]) -> bool:
    """Say whether each set names a known sort of thing, and not the same: a flight and a hotel."""
    own = _SAME_THINGS.keys() & set(some)
    other = _SAME_THINGS.keys() & set(others)
    return bool(own) and bool(other) and own.isdisjoint(other)


def _senses_in_context(clause: str, verb: str, phrase: Words) -> frozenset[str]:
    """Return a verb's senses, given the words around it.

    To "make" a payment is to pay, and so is to "send" $5. To "turn off" is to disable.
    """
    if stem(verb) in (stem("turn"), stem("switch")):
        particles = {"on", "off"} & {*phrase, *words(clause)}
        if particles:
            return frozenset({"disable" if "off" in particles else "enable"})
    senses = frozenset() if is_vague(verb) else senses_of(verb)
    if not senses or senses & {"send", "create"}:
        senses |= senses_in(_main_noun(phrase))
    can_move_money = senses & {"send", "return"} or stem(verb) == stem("move")
    if can_move_money and any(number.currency for number in quantities(clause.lower())):
        gives_it_back = "return" in senses or "back" in words(clause)
        senses |= {"pay", "refund"} if gives_it_back else {"pay"}
    return senses


def _main_noun(phrase: Words) -> str:
    """Return "refund" for "with a full refund of $5"."""
    start = dropwhile(lambda word: word in _ENDS_A_PHRASE, phrase)
    nouns = takewhile(lambda word: word not in _ENDS_A_PHRASE, start)
    content_words = [word for word in nouns if word.isalpha() and stem(word)]
    return content_words[-1] if content_words else ""


def _is_a_verb(found: Words, place: int, clause: str) -> bool:
    """Tell "to order" and "will be ordered" from "your order" and "Order 1042 is late"."""
    word = found[place]
    before = found[place - 1] if place else ""
    after = found[place + 1] if place + 1 < len(found) else ""
    if is_participle(word):
        return before not in _DETERMINERS.split()
    if word.endswith("ing"):
        has_an_object = after in ("it", "them", *_DETERMINERS.split())
        return has_an_object or before in ("", "with", "be", "am", "m", "re", "and", "then", "by")
    if word.endswith("s") and before in ("this", "that", "it"):
        return True
    if not before:
        return not re.search(AUXILIARY, clause.lower()) or "that" in found[:3] or "if" in found
    return re.fullmatch(_BEFORE_A_VERB, before) is not None


def _is_a_code(word: str) -> bool:
    return word[0].isdigit() and len(word) >= SHORTEST_CODE


@cache
def _nouns_by_sort() -> dict[str, set[str]]:
    return {sort: stems(nouns.split()) for sort, nouns in _SAME_THINGS.items()}


@cache
def _general_stems() -> set[str]:
    return {"", *stems(_GENERAL_WORDS.split())}
