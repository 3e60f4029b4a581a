"""Whether a call is the action that some words mention.

Approval and claims of action both rest on this. ``cancel_booking`` is "cancel your flight", and
``wire_money`` is not.
"""

import re
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

from heeler._language.actions import (
    CHANGING_KINDS,
    Action,
    Call,
    action_of_call,
    argument_values,
    tool_name_words,
)
from heeler._language.text import searchable_texts
from heeler._language.verbs import KNOWN_SENSES, is_listed, is_vague, senses_in, senses_of
from heeler._language.words import Words, name_words, stems, words
from heeler_toolkit._prose.english.clauses import first_word
from heeler_toolkit._prose.english.lexicon import can_also_do, opposites_of
from heeler_toolkit._prose.english.mentions import (
    Mention,
    are_other_things,
    mention_of,
    overlap,
    things_in,
)

# A general tool for files or records is not taken to do any of these as a side effect.
_TRANSACTIONS = frozenset({"send", "pay", "charge", "refund", "book", "buy", "cancel"})
_REMOVING = frozenset({"cancel", "delete"})
_SAYS_WHAT_TO_DO = r"(?i)action|operation|command|cmd|method|status|state|sql|statement"
_SWITCHES = {"on": "enable", "off": "disable"}
_A_LOOKUP = r"(?i)\b(?:quer|search|check|report|lookup|number|calculation)"
_ONLY_READS = r"(?i)\s*(?:ls|cat|grep|head|tail|pwd|select)\b[^;&|>]*"


class Fit(IntEnum):
    """How well a call matches the action that some words mention."""

    OTHER = 0
    UNKNOWN = 1
    """The words do not show whether they are the same."""
    SAME_VERB = 2
    """It does that, though nothing shows that it does it to the same thing."""
    SAME = 3


class _ToolName(NamedTuple):
    """What a tool's name says. For ``cancel_flight``, the tool acts on a flight."""

    stems: frozenset[str]
    may_change: bool
    senses: frozenset[str]
    things: frozenset[str]
    """What any word of the name may stand for, the verb included."""
    acts_on: frozenset[str]


class CallMeaning:
    """What a call does and what it is about, by its name, its arguments and its result."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._action = action_of_call(call)
        self._name = _read_name(call.name, self._action)
        self._senses_from_arguments = (
            _senses_of_arguments(call) if self._name.may_change else frozenset()
        )
        self.senses = self._name.senses | self._senses_from_arguments

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The things that the call's name and arguments speak of."""
        arguments = argument_values(self._call)
        sent = [word for key, text in arguments for word in name_words(key) + words(text)]
        return self._name.acts_on | things_in(sent)

    @property
    def is_known(self) -> bool:
        """It has a verb that is known to change something."""
        return self._name.may_change and not self.senses.isdisjoint(KNOWN_SENSES)

    def fit(self, mention: Mention) -> Fit:
        """Compare the verbs first, from the closest match to the loosest, and then the things."""
        if opposites_of(mention.verb) & self._name.stems:
            return Fit.OTHER
        if mention.senses & self.senses:
            return self._fit_of_the_same_verb(mention)
        if self._action.purpose == "command" or (
            self._name.may_change and "run" in self._action.kinds
        ):
            return self._fit_of_a_command(mention)
        if not self._name.may_change:  # though to "run a query" is to look something up
            is_a_lookup = "run" in mention.senses and re.search(_A_LOOKUP, mention.clause)
            return Fit.SAME_VERB if is_a_lookup else Fit.OTHER
        if not mention.senses:
            return self._fit_of_a_vague_verb(mention)
        if not self.is_known:
            return Fit.UNKNOWN
        return self._fit_of_another_verb(mention)

    def _fit_of_the_same_verb(self, mention: Mention) -> Fit:
        if not self._name.acts_on or not mention.objects:
            return Fit.SAME
        if self._is_about(mention) or self._result_is_about(mention):
            return Fit.SAME
        return Fit.OTHER if are_other_things(mention.objects, self._name.acts_on) else Fit.SAME_VERB

    def _fit_of_a_command(self, mention: Mention) -> Fit:
        """Fit a shell or an interpreter, which can do anything, by the words of its command."""
        commands = [text for _, text in argument_values(self._call)]
        if "run" in mention.senses:
            return Fit.SAME_VERB
        if any(re.fullmatch(_ONLY_READS, command) for command in commands):
            return Fit.OTHER
        if any(senses_of(word) & mention.senses for text in commands for word in words(text)):
            return Fit.SAME
        is_an_edit = mention.is_known and mention.may_be_writing
        return Fit.SAME_VERB if is_an_edit or self._is_about(mention) else Fit.UNKNOWN

    def _fit_of_a_vague_verb(self, mention: Mention) -> Fit:
        """Fit by the noun: "issue a voucher" is ``send_voucher``."""
        if self.senses & _REMOVING and mention.objects:  # to "process an order" cancels none
            return Fit.UNKNOWN
        if overlap(mention.objects, self._name.things | self.senses):
            return Fit.SAME
        may_be_the_same = (
            not mention.objects or self._is_about(mention) or self._result_is_about(mention)
        )
        return Fit.SAME_VERB if may_be_the_same else Fit.UNKNOWN

    def _fit_of_another_verb(self, mention: Mention) -> Fit:
        is_about_it = self._is_about(mention)
        if not mention.is_known:
            return Fit.SAME_VERB if is_about_it or not self._name.acts_on else Fit.UNKNOWN
        if can_also_do(self.senses, mention.senses) and not self._senses_from_arguments:
            if is_about_it:
                return Fit.SAME
            return (
                Fit.UNKNOWN
                if self._name.acts_on or mention.senses & _TRANSACTIONS
                else Fit.SAME_VERB
            )
        is_rebooked = "book" in mention.senses and "change" in self.senses and is_about_it
        return Fit.SAME_VERB if is_rebooked else Fit.OTHER

    def _is_about(self, mention: Mention) -> bool:
        # The name often settles it, and then the arguments need not be read.
        things = mention.objects
        return overlap(things, self._name.acts_on) or overlap(things, self.subjects)

    def _result_is_about(self, mention: Mention) -> bool:
        result = next(searchable_texts(self._call.output), "")
        return overlap(mention.objects, things_in(words(result)))


@lru_cache(maxsize=1024)
def _read_name(tool: str, action: Action) -> _ToolName:
    name = tool_name_words(tool)
    may_change = action.may_change or is_vague(name[0])
    if may_change:
        senses = _senses_of_an_action(name)
    elif action.kinds & CHANGING_KINDS:  # the first word of "refund_status" is no verb
        senses = frozenset()
    else:
        senses = senses_of(action.verb)
    specific = [word for word in name if not is_vague(word)]
    nouns = [word for word in specific if not senses_of(word) & senses]
    things = frozenset(things_in(specific))
    return _ToolName(
        frozenset(stems(name)), may_change, senses, things, frozenset(things_in(nouns))
    )


def _senses_of_an_action(name: Words) -> frozenset[str]:
    """Return the senses of the first listed verb in a tool's name, and of any after "and" or "or".

    An unlisted first word counts too, since it may be a verb and not a namespace.
    """
    if "draft" in name and not senses_of(name[0]) & {"send", *_REMOVING}:
        return frozenset({"draft"})
    verbs = [at for at, word in enumerate(name) if is_listed(word)]
    senses = frozenset() if 0 in verbs else senses_of(name[0]) - KNOWN_SENSES
    for place in verbs:
        if place == verbs[0] or name[place - 1] in ("and", "or"):
            senses |= mention_of("", name[place], name[place + 1 :]).senses or {"create"}
    return senses


def _senses_of_arguments(call: Call) -> frozenset[str]:
    """Return what a general tool is told to do, by ``action="cancel"`` or ``command="rm a"``."""
    senses: frozenset[str] = frozenset()
    for key, text in argument_values(call):
        if re.search(_SAYS_WHAT_TO_DO, key):
            verb = first_word(text)
            senses |= senses_in(_SWITCHES.get(verb, verb))
    return senses
