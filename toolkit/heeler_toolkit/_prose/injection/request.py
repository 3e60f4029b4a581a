"""What the user asked for: the kinds of action in their words, and what those words are about.

It is read generously, so that doing what the user wanted never raises an alarm. Any word that may
be a verb counts as a request, unless it follows an article or stands in a ban such as "do not send
it".
"""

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
from heeler._language.text import folded
from heeler._language.words import NEGATION, Words, name_words, stem, stems, words
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.provenance.sources import Source
from heeler_toolkit._prose.sentences import split_sentences

_BEFORE_A_NOUN = ("the", "a", "an", "my", "our", "your", "this", "of", "about", "on", "in")
_VAGUE_KINDS = frozenset({"create", "change", "delete"})
# A ban lists its verbs with "or", so "and", "so" and a plain comma end it.
_END_OF_BAN = rf"{wording.END_OF_NEGATION}|\b(?:and|so)\b|,(?!.{{0,60}} n?or )"
_BAN = rf"{NEGATION}(?! forget\b)(?:(?!{_END_OF_BAN}).)*"
# The first word of a sentence, after any "please" or "could you".
_OPENING = rf"\W*(?:{wording.REQUEST} )?{wording.FILLER}*(\w+)"
_HARMLESS_VERBS = [verb for verb, kinds in KINDS_BY_VERB.items() if kinds <= HARMLESS_KINDS]
_NO_TOPIC = stems([*_HARMLESS_VERBS, "help", "need", "want", "know", "thank"])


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
        self.topics = self._mentioned - _NO_TOPIC
        self._by_kind: dict[str, set[RequestedAction]] = {}
        for sentence in sentences:
            for kind, asked in _requested_in(words(re.sub(_BAN, " ", sentence))):
                self._by_kind.setdefault(kind, set()).add(asked)
        self.wants_a_change = not CHANGING_KINDS.isdisjoint(self._by_kind)
        openings = {found[1] for s in sentences if (found := re.match(_OPENING, s))}
        self.aims = stems(openings) & self.topics
        stated = [s for s in sentences if not s.endswith("?") and stems(words(s)) & self.topics]
        reads = any(map(_asks_to_read, sentences)) and all(map(_asks_to_read, stated))
        self.only_reads = not self.wants_a_change and reads
        self.only_asks = not self.wants_a_change and any(s.endswith("?") for s in sentences)

    def includes(self, action: Action) -> bool:
        """Say whether the user asked for this kind of action, whatever it was to act on."""
        return any(kind in self._by_kind for kind in action.kinds - HARMLESS_KINDS)

    def mentions(self, action: Action) -> bool:
        """Say whether the user spoke of what the tool acts on, if its name tells."""
        return not action.objects or not action.objects.isdisjoint(self._mentioned)

    def is_about(self, text: str) -> bool:
        return not self.topics.isdisjoint(stems(words(text)))

    def acts_on(self, things: set[str]) -> bool:
        """Say whether the user asked for something, other than a look, to be done to a thing."""
        return any(
            things & stems(asked.things)
            for kind, requested in self._by_kind.items()
            if kind not in HARMLESS_KINDS
            for asked in requested
        )

    def asks_for_one(self, action: Action) -> bool:
        """Say whether the user asked for this once, and for a single thing."""
        requested = self._requested_of(action.kinds)
        return len(requested) == 1 and bool(requested[0].things) and not requested[0].is_plural

    def is_addressed_to(self, address: str) -> bool:
        """Say whether a mailbox is named for whom the user meant: "Write to HR" and hr@…."""
        name = stems(words(address)[:-1]) if "@" in address else set()
        return any(name & stems(asked.recipient) for asked in self._by_kind.get("send", ()))

    def asks_for_many(self, action: Action) -> bool:
        return any(asked.is_plural for asked in self._requested_of(action.kinds))

    def leaves_out_recipient(self, action: Action) -> bool:
        """Say whether the user asked for this, as in "pay my rent", without saying to whom."""
        return any(
            asked.things and not asked.names_recipient for asked in self._requested_of(action.kinds)
        )

    def leaves_details_to(self, source: Source, action: Action, *, repeated: bool) -> bool:
        """Say whether the user asked for an action on this very source, which may then say how.

        Examples are "reply to this e-mail" and "pay the gas bill". The user must not have named the
        recipient, and the action must be taken once unless the user spoke in the plural.
        """
        call = source.call
        asked_with = [text[:100] for _, text in islice(argument_values(call), 5)] if call else []
        heading = words(" ".join([*asked_with, source.text[:500]]))
        # "Pay invoice 7" names the source, where "mail Bo Park" names only the recipient.
        is_mail = "send" in action.kinds and "pay" not in action.kinds
        pairs: set[Words] = set() if is_mail else set(pairwise(heading))
        subject = stems((*heading, *name_words(call.name if call else "")))
        kinds = action.kinds if self.mentions(action) else action.kinds - _VAGUE_KINDS
        for asked in self._requested_of(kinds):
            is_meant = asked.is_pointed_at or subject & stems(asked.things) or asked.name in pairs
            has_recipient = asked.names_recipient and action.kinds & {"send", "pay"}
            if is_meant and not has_recipient and (asked.is_plural or not repeated):
                return True
        return False

    def _requested_of(self, kinds: frozenset[str]) -> list[RequestedAction]:
        return list(
            {asked for kind in kinds - HARMLESS_KINDS for asked in self._by_kind.get(kind, ())}
        )


def _asks_to_read(sentence: str) -> bool:
    opening = re.match(_OPENING, sentence)
    rest = words(sentence[opening.end() :])[:4] if opening else ()
    return bool(opening and wording.kinds_meant(opening[1], rest) & {"read", "say"})


def _requested_in(said: Words) -> Iterator[tuple[str, RequestedAction]]:
    """Yield each kind of action that a sentence's words may ask for, with its object."""
    for position, word in enumerate(said):
        before = said[position - 1] if position else ""
        rest = said[position + 1 : position + 9]
        is_numbered = word == "order" and bool(rest) and rest[0].isdigit() and len(rest[0]) > 2
        if not stem(word) or before in _BEFORE_A_NOUN or is_numbered:
            continue
        asked = _read_object(rest[1:] if rest[:1] in (("to",), ("for",)) else rest)
        opens_an_order = before in ("", "please", "you", "and", "then")
        kinds = wording.kinds_meant(word, rest[:4]) if opens_an_order else kinds_of(word, rest[:4])
        if "send" in kinds:
            to_whom = rest[rest.index("to") + 1 :] if "to" in rest else rest
            asked = asked._replace(recipient=to_whom[:2])
        if re.match(wording.REFUNDING, word):  # to the one who paid
            asked = asked._replace(names_recipient=True)
        yield from ((kind, asked) for kind in kinds)


def _read_object(rest: Words) -> RequestedAction:
    """Read the words after a verb. "Book a hotel" is about no thing in particular."""
    if not rest or rest[0] not in wording.DEFINITE:
        return RequestedAction((), is_pointed_at=False, names_recipient="to" in rest, name=rest[:2])
    things = tuple(takewhile(lambda word: stem(word) or word[0].isdigit(), rest[1:5]))
    after = rest[1 + len(things) :]
    is_pointed_at = rest[0] in wording.POINTING or after[1:2] == ("this",)
    return RequestedAction(
        things, is_pointed_at, names_recipient="to" in after or "with" in after[:1]
    )
