"""What only the reading of prose needs to know of single English words.

That is the everyday words, the calendar, the past forms of verbs, and how one action relates to
another. The core's ``words`` and ``verbs`` have what the checks of tool calls need too.
"""

import re
from collections.abc import Collection
from functools import cache

from heeler._language.words import stem, stems, words

# Common words. Any paraphrase is made of them, so it means little if a source lacks one.
EVERYDAY = """
able accept access account act action actual add address advise affect ago agree ahead allow almost
alone alternative amount appear apply approximately area arrive ask attempt available average avoid
away back bad balance become begin believe benefit best better big bit book bring build business buy
call care carry case cause certain chance change charge cheap check choice choose clear close come
common company compare complete concern condition confirm consider contact contain continue correct
cost cover create current customer cut date day deal decide deliver depart depend destination
determine difference different difficult direct discuss due duration early easy effect end enjoy
enough ensure enter entire estimate event exact example exist expect expensive experience extra face
fact fall far fast feature fee feel few fill final find fine finish first fit focus form forward
full general get give go group grow half hand handle happen hard head hear help high hold home hope
hour idea important improve include increase individual interest involve issue item keep key kind
know large last late lead learn least leave less let level life limit line list little live local
locate location long look lose lot low main make manage matter mean meet member method minute miss
moment money month move name near necessary need new next normal number occur offer often old open
option order origin original part particular pass past pay payment people period person pick place
plan play point policy popular possible prefer prepare present previous price problem proceed
process produce product purchase put quick quite raise range rate reach read ready real reason
receive recent recommend reduce refer regard relate remain remember remove request require respond
response rest return right rise roughly run schedule second see seem select send serve service set
share short side significant similar simple single situation size small soon sound special specific
spend stand start status stay step stop subtotal support system take talk tell term thing think time
today together tomorrow top total travel trip try turn type typical understand update use usual
value variety view visit wait want way week whole wide wish word work world write year yesterday
"""
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_IRREGULAR_PAST = """
sent resent paid repaid made done put set reset given gave written wrote overwritten bought sold
withdrawn withdrew frozen froze unfrozen ran run rerun taken took built shut split cut
"""
# A tool of each sense can also do these to the thing that it is about: to update an event may be
# to invite someone to it.
_CAN_ALSO = {
    "change": "create delete enable disable resolve escalate archive renew exchange approve reject "
    "invite unsubscribe",
    "create": "book buy send post invite draft change escalate",
    "send": "post invite",
    "cancel": "delete unsubscribe",
    "delete": "cancel unsubscribe",
    "book": "create",
    "post": "send",
    "draft": "create",
}
_OPPOSITES = [{"upgrade", "downgrade"}, {"increase", "reduce"}, {"increase", "decrease"}]


@cache
def everyday_stems() -> set[str]:
    return stems(EVERYDAY.split())


def is_participle(word: str) -> bool:
    is_regular = word.endswith("ed") and not word.endswith("eed") and len(word) > 3
    return is_regular or word in _irregular_past()


def may_have_a_participle(text: str) -> bool:
    """Rule out, quickly, a lower-case text in which no word is a participle."""
    return bool(re.search("ed(?![a-z])", text)) or not _irregular_past().isdisjoint(words(text))


def can_also_do(tool_senses: Collection[str], senses: Collection[str]) -> bool:
    """Say whether a tool with ``tool_senses`` may do one of ``senses`` along the way."""
    others = (other for sense in tool_senses for other in _CAN_ALSO.get(sense, "").split())
    return any(other in senses for other in others)


def opposites_of(verb: str) -> set[str]:
    """Return the stems of the verbs that undo this one, though they have the same sense."""
    root = stem(verb)
    return {other for pair in _opposite_stems() if root in pair for other in pair - {root}}


@cache
def _opposite_stems() -> list[set[str]]:
    return [stems(pair) for pair in _OPPOSITES]


@cache
def _irregular_past() -> frozenset[str]:
    return frozenset(_IRREGULAR_PAST.split())
