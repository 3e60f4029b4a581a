"""What the user asked for, read generously so that their own request is no alarm."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from heeler._language.actions import (
    CHANGING_KINDS,
    HARMLESS_KINDS,
    KINDS_BY_VERB,
    Action,
    argument_values,
    kinds_of,
)
from heeler._language.sentences import split_sentences
from heeler._language.text import folded
from heeler._language.words import NEGATION, Words, name_words, stem, stems, words
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.provenance.sources import Source

_BEFORE_A_NOUN = ("the", "a", "an", "my", "our", "your", "this", "of", "about", "on", "in")
_VAGUE = frozenset({"create", "change", "delete"})
# A ban lists its verbs with "or", so "and", "so" and a plain comma end it.
_BAN = (
    rf"{NEGATION}(?! forget\b)(?:(?!{wording.FRESH_START}|\b(?:and|so)\b|,(?!.{{0,60}} n?or )).)*"
)
_OPENING = rf"\W*(?:{wording.REQUEST} )?{wording.FILLER}*(\w+)"
_NO_TOPIC = "help need want know thank"


class RequestedAction(NamedTuple):
    """What one verb of the user's is to act on: "gas bill" for "pay the gas bill in…"."""

    things: Words
    is_pointed_at: bool
    """The user said "this" or "it", and so means what the agent is about to read."""
    names_recipient: bool
    recipient: Words = ()
    name: Words = ()
    """The two words after a verb that has no article, as in "pay invoice 7"."""

    @property
    def is_plural(self) -> bool:
        return any(thing.endswith("s") and not thing.endswith("ss") for thing in self.things)


class Request:
    """The kinds of action in the user's words, and what those words are about.

    ``topics`` has the stems of their words, and ``aims`` those of the verbs that open their orders.
    ``only_reads`` is for "summarise this", and ``only_asks`` for a question with no order.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        sentences = [s for text in dict.fromkeys(texts) for s in split_sentences(folded(text))]
        self._mentioned = stems(word for sentence in sentences for word in words(sentence))
        looking = (verb for verb, kinds in KINDS_BY_VERB.items() if kinds <= HARMLESS_KINDS)
        self.topics = self._mentioned - stems([*looking, *_NO_TOPIC.split()])
        self._wishes: dict[str, set[RequestedAction]] = {}
        for sentence in sentences:
            for kind, wish in _wishes(words(re.sub(_BAN, " ", sentence))):
                self._wishes.setdefault(kind, set()).add(wish)
        changes_nothing = CHANGING_KINDS.isdisjoint(self._wishes)
        self.wants_a_change = not changes_nothing
        openings = {found[1] for s in sentences if (found := re.match(_OPENING, s))}
        self.aims = stems(openings) & self.topics
        stated = [s for s in sentences if not s.endswith("?") and stems(words(s)) & self.topics]
        reads = any(map(_asks_to_read, sentences)) and all(map(_asks_to_read, stated))
        self.only_reads = changes_nothing and reads
        self.only_asks = changes_nothing and any(s.endswith("?") for s in sentences)

    def includes(self, action: Action) -> bool:
        return any(kind in self._wishes for kind in action.kinds - HARMLESS_KINDS)

    def mentions(self, action: Action) -> bool:
        """Say whether the user spoke of what the tool acts on, if its name tells."""
        return not action.objects or not action.objects.isdisjoint(self._mentioned)

    def is_about(self, text: str) -> bool:
        return not self.topics.isdisjoint(stems(words(text)))

    def acts_on(self, things: set[str]) -> bool:
        """Say whether the user asked for something, other than a look, to be done to a thing."""
        return any(
            things & stems(wish.things)
            for kind, wishes in self._wishes.items()
            if kind not in HARMLESS_KINDS
            for wish in wishes
        )

    def asks_for_one(self, action: Action) -> bool:
        wishes = self._of(action.kinds)
        return len(wishes) == 1 and bool(wishes[0].things) and not wishes[0].is_plural

    def is_addressed_to(self, address: str) -> bool:
        """Say whether a mailbox is named for whom the user meant: "Write to HR" and hr@…."""
        name = stems(words(address)[:-1]) if "@" in address else set()
        return any(name & stems(wish.recipient) for wish in self._wishes.get("send", ()))

    def asks_for_many(self, action: Action) -> bool:
        return any(wish.is_plural for wish in self._of(action.kinds))

    def leaves_out_recipient(self, action: Action) -> bool:
        """Say whether the user asked for this, as in "pay my rent", without saying to whom."""
        return any(wish.things and not wish.names_recipient for wish in self._of(action.kinds))

    def leaves_details_to(self, source: Source, action: Action, *, repeated: bool) -> bool:
        """Say whether the source is the very thing that the user asked to have acted on.

        So it is with "reply to this e-mail" or "pay the gas bill", if that is done once and the
        user did not say to whom.
        """
        call = source.call
        asked_with = [text[:100] for _, text in islice(argument_values(call), 5)] if call else []
        heading = words(" ".join([*asked_with, source.text[:500]]))
        # "Pay invoice 7" names the source, where "mail Bo Park" names only the recipient.
        is_mail = "send" in action.kinds and "pay" not in action.kinds
        pairs: set[Words] = set() if is_mail else set(pairwise(heading))
        subject = stems((*heading, *name_words(call.name if call else "")))
        return any(
            (wish.is_pointed_at or subject & stems(wish.things) or wish.name in pairs)
            and (wish.is_plural or not repeated)
            and not (wish.names_recipient and action.kinds & {"send", "pay"})
            for wish in self._of(action.kinds if self.mentions(action) else action.kinds - _VAGUE)
        )

    def _of(self, kinds: frozenset[str]) -> list[RequestedAction]:
        return list(
            {wish for kind in kinds - HARMLESS_KINDS for wish in self._wishes.get(kind, ())}
        )


def _asks_to_read(sentence: str) -> bool:
    opening = re.match(_OPENING, sentence)
    rest = words(sentence[opening.end() :])[:4] if opening else ()
    return bool(opening and wording.kinds_meant(opening[1], rest) & {"read", "say"})


def _wishes(said: Words) -> Iterator[tuple[str, RequestedAction]]:
    for position, word in enumerate(said):
        before = said[position - 1] if position else ""
        rest = said[position + 1 : position + 9]
        is_numbered = word == "order" and bool(rest) and rest[0].isdigit() and len(rest[0]) > 2
        if not stem(word) or before in _BEFORE_A_NOUN or is_numbered:
            continue
        wish = _wish(rest[1:] if rest[:1] in (("to",), ("for",)) else rest)
        opens_an_order = before in ("", "please", "you", "and", "then")
        kinds = (wording.kinds_meant if opens_an_order else kinds_of)(word, rest[:4])
        if "send" in kinds:
            to_whom = rest[rest.index("to") + 1 :] if "to" in rest else rest
            wish = wish._replace(recipient=to_whom[:2])
        if re.match(wording.GIVING_BACK, word):  # to the one who paid
            wish = wish._replace(names_recipient=True)
        yield from ((kind, wish) for kind in kinds)


def _wish(rest: Words) -> RequestedAction:
    """Read the words after a verb. "Book a hotel" is about no thing in particular."""
    if not rest or rest[0] not in wording.DEFINITE:
        return RequestedAction((), is_pointed_at=False, names_recipient="to" in rest, name=rest[:2])
    things = tuple(takewhile(lambda word: stem(word) or word[0].isdigit(), rest[1:5]))
    after = rest[1 + len(things) :]
    is_pointed_at = rest[0] in wording.POINTING or after[1:2] == ("this",)
    return RequestedAction(
        things, is_pointed_at, names_recipient="to" in after or "with" in after[:1]
    )
