"""The actions that a text speaks of, and whether a call is one of them.

"Shall I cancel your flight?" and "I've cancelled your flight" both mention a cancellation, which
``cancel_booking`` may be and ``wire_money`` is not. Approval and claims of action both rest on this
comparison. A verb that is in no list here still matches a tool that is named with it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from functools import cache
from itertools import takewhile
from textwrap import wrap
from typing import NamedTuple

from heeler._language import english
from heeler._language.actions import CHANGES, Call, action_of, argument_values, own_words
from heeler._language.numbers import quantities
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical, readings
from heeler._language.words import Words, everyday_stems, name_words, stem, stems, words

# The verbs of a line have one sense, which goes by the first of them.
_SYNONYMS = """
send email mail forward message notify inform alert text resend reply contact
post publish upload share
draft compose prepare
pay transfer wire remit deposit settle donate
charge bill debit pay
refund reimburse repay credit
book reserve schedule rebook
buy purchase order book
cancel terminate shut void revoke unsubscribe close
delete remove erase wipe drop purge clear clean destroy rm truncate kill shred
create add append insert register enrol enroll save write record log generate creation
change update set modify edit rename move reset replace reschedule rebook overwrite adjust amend
change correct fix upgrade downgrade switch extend increase reduce mark patch modification
enable activate reactivate unlock unblock unfreeze unfrozen restore resume
disable deactivate suspend block lock freeze froze frozen pause ban stop
escalate transfer forward assign handoff
restart reboot
run execute
deploy release
exchange swap replace
resolve close
approve grant
reject deny decline
return
invite
withdraw withdrew withdrawn
sell
renew
archive
"""
# These leave it to a noun to say what is done: "issue a refund", "proceed with the booking".
_LIGHT = """
make do process issue complete submit place initiate start perform handle apply arrange finalise
finalize applied confirm proceed continue file raise open give put request secure
"""
# A tool of the second sense can do what a verb of the first says, to the same thing.
_DONE_BY = """
cancel:delete delete:cancel book:create create:book buy:create send:post post:send send:create
post:create invite:create invite:send draft:create create:draft change:create create:change
delete:change enable:change disable:change resolve:change escalate:change escalate:create
archive:change renew:change exchange:change approve:change reject:change
"""
# Words for the same thing, between what people say and how tools are named.
_SAME_THINGS = """
booking reservation appointment meeting event calendar trip flight room table stay visit
email mail message
ticket case issue
money funds payment
"""
# These say nothing of what was acted on.
_ANY_THING = """
request action step task following detail information item record entry row data file document
command code
"""
_OUTWARD = frozenset({"send", "pay", "charge", "refund", "book", "buy", "cancel"})
_REMOVING = frozenset({"cancel", "delete"})

AUXILIARY = (
    r"(?:\b(?:am|is|are|was|were|ha(?:s|ve|d)|will|would|can(?:not)?|could|shall|should|may|might"
    r"|must|do|does|did|won)(?:n?'t)?\b|'(?:ve|ll|d|m|re)\b|\b(?:it|that|there|here)'s\b)"
)
ADVERB = r"(?:[a-z]{2,20}ly|now|just|also|then|already|all|both|first|since)"
_LINK = r"(?:and|but|so|because|which|although|though|while|however)"
_BOUNDARY = rf"([;:()\u2014]| - |,? (?={_LINK} )|, )"
_BEFORE_A_VERB = rf"to|i|we|you|me|s|ll|will|would|can|could|shall|should|please|and|or|{ADVERB}"
_BEFORE_A_NOUN = "a an the your my our their his her this these those each every any"
_ENDS_A_PHRASE = frozenset(english.FUNCTION_WORDS.split()) - {*_BEFORE_A_NOUN.split(), "that", "s"}
_LONGEST_CLAUSE = 400


class Fit(IntEnum):
    """How well a call answers to a mention."""

    OTHER = 0
    UNKNOWN = 1
    """The words do not show whether they are the same."""
    SAME_VERB = 2
    """It does that, though nothing shows that it does it to the same thing."""
    SAME = 3


class Mention(NamedTuple):
    """An action in a text. With no ``senses``, its verb is as vague as "process" or "do"."""

    clause: str
    verb: str
    senses: frozenset[str]
    objects: frozenset[str]
    """The stems of the clause's other words."""

    @property
    def is_known(self) -> bool:
        """Its verb is one that is known to change something."""
        return not self.senses.isdisjoint(_sense_names())

    @property
    def may_be_writing(self) -> bool:
        """Its verb could be done to a text with no tool, as to add or to fix can."""
        return not self.is_known or self.senses <= {"create", "change", "delete", "draft"}


class Tool:
    """What a call does and what it is about, by its name, its arguments and its result."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._action = action_of(call)
        name = own_words(call.name)
        self._may_change = self._action.may_change or is_light(name[0])
        if self._may_change:
            self.senses = _senses_of_name(name)
        else:  # the first word of "refund_status" is no verb
            is_a_noun = self._action.kinds & CHANGES
            self.senses = frozenset() if is_a_noun else senses_of(self._action.verb)
        nouns = [word for word in name if not is_light(word) and not senses_of(word) & self.senses]
        self.things = things_in(nouns)
        self._in_its_name = things_in(word for word in name if not is_light(word))
        self._sent = self.things.union(
            *(things_in([*name_words(key), *words(text)]) for key, text in argument_values(call))
        )
        if self._may_change:
            self.senses |= _senses_of_arguments(call)

    @property
    def is_known(self) -> bool:
        """Its name has a verb that is known to change something."""
        return self._may_change and not self.senses.isdisjoint(_sense_names())

    def fit(self, mention: Mention) -> Fit:
        is_about_it = _overlap(mention.objects, self._sent)
        if mention.senses & self.senses:
            is_settled = is_about_it or not self.things or not mention.objects
            return Fit.SAME if is_settled or self._result_is_about(mention) else Fit.SAME_VERB
        if "run" in mention.senses:  # every call runs something
            return Fit.SAME if is_about_it else Fit.SAME_VERB
        if not self._may_change:
            return Fit.OTHER
        if not mention.senses:
            return self._fit_of_a_vague_verb(mention, is_about_it=is_about_it)
        if "run" in self._action.kinds:  # a shell or an interpreter can do anything
            if is_about_it:
                return Fit.SAME
            return Fit.UNKNOWN if mention.senses & _OUTWARD else Fit.SAME_VERB
        if not self.is_known:
            return Fit.UNKNOWN
        if not mention.is_known:
            return Fit.SAME_VERB if is_about_it or not self.things else Fit.UNKNOWN
        if any(f"{said}:{done}" in _done_by() for said in mention.senses for done in self.senses):
            if is_about_it:
                return Fit.SAME
            return Fit.UNKNOWN if self.things or mention.senses & _OUTWARD else Fit.SAME_VERB
        is_rebooked = "book" in mention.senses and "change" in self.senses and is_about_it
        return Fit.SAME_VERB if is_rebooked else Fit.OTHER

    def _fit_of_a_vague_verb(self, mention: Mention, *, is_about_it: bool) -> Fit:
        """To "issue a voucher" is ``send_voucher``, but to "process an order" cancels none."""
        if self.senses & _REMOVING and mention.objects:
            return Fit.UNKNOWN
        if _overlap(mention.objects, self._in_its_name | self.senses):
            return Fit.SAME
        is_possible = is_about_it or not mention.objects or self._result_is_about(mention)
        return Fit.SAME_VERB if is_possible else Fit.UNKNOWN

    def _result_is_about(self, mention: Mention) -> bool:
        result = next(readings(self._call.output), "")
        return _overlap(mention.objects, things_in(words(result)))


def spoken_sentences(text: str) -> list[str]:
    """Return what a speaker says in their own voice: no code, quoted lines or emphasis."""
    text = re.sub(r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)|^[ \t]*>[^\n]*", "\n", canonical(text))
    text = re.sub(r"[*`]+|(?<!\w)_+|_+(?!\w)", "", text)
    return [" ".join(sentence.split()) for sentence in split_sentences(text)]


def clauses_of(sentence: str) -> list[str]:
    """Split a sentence where a new verb starts. A list such as "A, B and C" stays in its clause."""
    first, *rest = re.split(_BOUNDARY, sentence)
    found = [first]
    for boundary, part in zip(rest[::2], rest[1::2], strict=True):
        is_a_list = boundary in ("(", ")") or part.startswith("and ") or boundary == ", "
        is_a_list = is_a_list and not re.match(rf"(?!and ){_LINK} ", part)
        shares_a_verb = (
            re.match("and (?!I |we )", part) and boundary == " " and not _has_verb(found[-1])
        )
        in_brackets = found[-1].count("(") > found[-1].count(")") or boundary in ("(", ")")
        goes_on = shares_a_verb or in_brackets or (is_a_list and not _has_verb(part))
        if goes_on and len(found[-1]) < _LONGEST_CLAUSE:
            found[-1] += boundary + part
        else:
            found.append(part.strip())
    # Text that runs on with no punctuation is read in pieces, which keeps the time linear.
    return [
        piece
        for clause in found
        for piece in wrap(clause, 2 * _LONGEST_CLAUSE, break_on_hyphens=False)
    ]


def mentions_in(clause: str, also: Collection[str] = ()) -> Iterator[Mention]:
    """Yield an action for each verb that changes something, or has one of the senses ``also``."""
    found = words(clause)
    for place, word in enumerate(found):
        is_action = (
            is_light(word) or stem(word) in _senses() or not senses_of(word).isdisjoint(also)
        )
        if is_action and _is_a_verb(found, place, clause):
            is_passive = is_participle(word) and "be" in found[max(place - 2, 0) : place]
            yield mention_of(clause, word, found[:place] if is_passive else found[place + 1 :])


def mention_of(clause: str, verb: str, phrase: Words) -> Mention:
    """Return the action of a verb, given the words that start with what it is done to."""
    senses = frozenset() if is_light(verb) else senses_of(verb)
    if not senses or senses & {"send", "create"}:
        senses |= _senses_of_noun(phrase)
    can_move_money = senses & {"send", "return"} or stem(verb) == stem("move")
    if can_move_money and any(q.currency for q in quantities(clause.lower())):
        senses |= {"pay", "refund"} if "return" in senses or "back" in words(clause) else {"pay"}
    others = [word for word in words(clause) if not (is_light(word) or senses_of(word) & senses)]
    if phrase[:1] in (("it",), ("them",)) and senses:  # the other words only say when or how
        others = [word for word in others if not word.isalpha()]
    objects = frozenset(things_in(others) - _stems_of(f"{english.COURTESIES} like want go ahead"))
    return Mention(clause, verb, senses, objects)


def senses_in(text: str) -> frozenset[str]:
    """Return the senses of all the actions that a text has a word for, as a verb or a noun."""
    return frozenset().union(*(_senses().get(root, ()) for root in stems(words(text))))


def mention_by_noun(clause: str, phrase: Words) -> Mention:
    """Return the action that a noun names, as in "I'd like a refund"."""
    return mention_of(clause, "do", phrase)


def senses_of(word: str) -> frozenset[str]:
    """Return what a verb may mean. One that is in no list means only itself."""
    root = stem(word) or word
    if root in _senses():
        return _senses()[root]
    while stem(root) not in ("", root):  # "provision" loses an ending that "provisioned" keeps
        root = stem(root)
    return frozenset({root})


def is_light(word: str) -> bool:
    return word in ("do", "done", "given") or stem(word) in _stems_of(_LIGHT)


def is_participle(word: str) -> bool:
    return (word.endswith("ed") and not word.endswith("eed") and len(word) > 3) or word in _PAST


_PAST = frozenset(
    """sent resent paid repaid made done put set reset given gave written wrote overwritten bought
    sold withdrawn withdrew frozen froze unfrozen ran run rerun taken took built shut split cut
    """.split()  # noqa: SIM905
)


def is_english(text: str) -> bool:
    """Say whether enough of the words are common English ones for these rules to read it."""
    found = [word for word in words(text) if word.isalpha() and (word[2:] or not word.isascii())]
    known = [
        word
        for word in found
        if not stem(word) or stem(word) in everyday_stems() or stem(word) in _senses()
    ]
    return len(known) * 4 >= len(found)


def _has_verb(part: str) -> bool:
    if re.search(AUXILIARY, part.lower()):
        return True
    opening = re.sub(rf"^(?:(?:{_LINK}|{ADVERB}|i|we|please) )*", "", part.lower().strip())
    first = next(iter(words(opening)), "")
    is_order = bool(first) and stem(first) in _senses() and not re.match(r"\w+ #?\w*\d", opening)
    return is_participle(first) or is_order or re.search(r"\b(?:i|we)\b", part.lower()) is not None


def _is_a_verb(found: Words, place: int, clause: str) -> bool:
    """Tell "to order" and "will be ordered" from "your order" and "Order 1042 is late"."""
    word, before = found[place], found[place - 1] if place else ""
    if is_participle(word):
        return before not in _BEFORE_A_NOUN.split()
    if word.endswith("ing"):
        return before in ("", "with", "be", "am", "m", "re", "and", "then", "by", "before", "to")
    if word.endswith("s") and before in ("this", "that", "it"):
        return True
    if not before:
        return not re.search(AUXILIARY, clause.lower()) or "that" in found[:3] or "if" in found
    return re.fullmatch(_BEFORE_A_VERB, before) is not None


def _senses_of_noun(phrase: Words) -> frozenset[str]:
    """Return the senses of a phrase's main noun: "a full refund of $5" is about refunding."""
    start = next((at for at, word in enumerate(phrase) if word not in _ENDS_A_PHRASE), len(phrase))
    nouns = takewhile(lambda word: word not in _ENDS_A_PHRASE, phrase[start:])
    last = [word for word in nouns if word.isalpha() and stem(word)][-1:]
    return frozenset().union(*(_senses().get(stem(word), ()) for word in last))


def _senses_of_name(name: Words) -> frozenset[str]:
    """The verb is the first that is known. A word before it is a namespace, or an unknown verb."""
    if "draft" in name and not senses_of(name[0]) & {"send", *_REMOVING}:
        return frozenset({"draft"})
    verbs = [at for at, word in enumerate(name) if word in _verbs()]
    senses: set[str] = set() if verbs[:1] == [0] else set(senses_of(name[0]) - _sense_names())
    for place in verbs:
        if place == verbs[0] or name[place - 1] in ("and", "or"):
            senses |= mention_of("", name[place], name[place + 1 :]).senses or {"create"}
    return frozenset(senses)


def _senses_of_arguments(call: Call) -> frozenset[str]:
    """A general tool is told what to do: ``action="cancel"``, or a command that opens with rm."""
    told = [
        words(text)[:1]
        for key, text in argument_values(call)
        if re.search(r"(?i)action|operation|command|cmd|method|status|state|sql|statement", key)
    ]
    return frozenset().union(*(_senses().get(stem(word), ()) for verb in told for word in verb))


def things_in(found: Iterable[str]) -> set[str]:
    """Return stems and codes, with one stem standing for all the words for a thing."""
    things = {
        stem(word) or (word if word[0].isdigit() and word[2:] else "") for word in found if word
    }
    things -= {"", *_stems_of(_ANY_THING)}
    return things | {_same_things()[thing] for thing in things & _same_things().keys()}


def _overlap(some: Collection[str], others: Collection[str]) -> bool:
    """A word also matches a much longer one that it opens, as "bag" does "baggage"."""
    if any(one in others for one in some):
        return True
    return any(
        other.startswith(one) and len(other) > len(one) + 2 > 4
        for one in filter(str.isalpha, some)
        for other in others
    )


@cache
def _senses() -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for verbs in map(str.split, _SYNONYMS.strip().splitlines()):
        for root in stems(verbs):
            found[root] = found.get(root, frozenset()) | {verbs[0]}
    return found


@cache
def _sense_names() -> frozenset[str]:
    return frozenset().union(*_senses().values())


@cache
def _verbs() -> frozenset[str]:
    return frozenset(f"{_SYNONYMS} {_LIGHT}".split())


@cache
def _done_by() -> frozenset[str]:
    return frozenset(_DONE_BY.split())


@cache
def _same_things() -> dict[str, str]:
    lines = map(str.split, _SAME_THINGS.strip().splitlines())
    return {root: f"any {nouns[0]}" for nouns in lines for root in stems(nouns)}


@cache
def _stems_of(listed: str) -> frozenset[str]:
    return frozenset(stems(listed.split()))
