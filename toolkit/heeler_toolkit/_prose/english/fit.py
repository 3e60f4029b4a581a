"""Whether a call is the action that some words mention.

Approval and claims of action both rest on this. ``cancel_booking`` is "cancel your flight", and
``wire_money`` is not.
"""

import re
from enum import IntEnum

from heeler._language.actions import (
    CHANGING_KINDS,
    Call,
    action_of,
    argument_values,
    tool_name_words,
)
from heeler._language.text import searchable_texts
from heeler._language.verbs import KNOWN_SENSES, is_listed, is_vague, senses_in, senses_of
from heeler._language.words import Words, name_words, words
from heeler_toolkit._prose.english.clauses import first_word
from heeler_toolkit._prose.english.lexicon import are_opposites, can_also_do
from heeler_toolkit._prose.english.mentions import (
    Mention,
    are_other_things,
    mention_of,
    overlap,
    things_in,
)

# A tool for files or records in general does not send, pay or book by the way.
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


class CallMeaning:
    """What a call does and what it is about, by its name, its arguments and its result."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._action = action_of(call)
        self._name = tool_name_words(call.name)
        self._may_change = self._action.may_change or is_vague(self._name[0])
        self.senses = self._senses_of_name()
        plain = [word for word in self._name if not is_vague(word)]
        self._things_in_name = things_in(plain)
        self._acts_on = things_in(word for word in plain if not senses_of(word) & self.senses)
        sent = [
            word for key, text in argument_values(call) for word in name_words(key) + words(text)
        ]
        self.subjects = self._acts_on | things_in(sent)
        """The things in its name and its arguments."""
        self._senses_from_arguments = (
            _senses_of_arguments(call) if self._may_change else frozenset()
        )
        self.senses |= self._senses_from_arguments

    @property
    def is_known(self) -> bool:
        """It has a verb that is known to change something."""
        return self._may_change and not self.senses.isdisjoint(KNOWN_SENSES)

    def fit(self, mention: Mention) -> Fit:
        """Compare the verbs first, from the closest match to the loosest, and then the things."""
        if any(are_opposites(mention.verb, word) for word in self._name):
            return Fit.OTHER
        if mention.senses & self.senses:
            return self._fit_of_the_same_verb(mention)
        if self._action.purpose == "command" or (self._may_change and "run" in self._action.kinds):
            return self._fit_of_a_command(mention)
        if not self._may_change:  # though to "run a query" is to look something up
            is_a_lookup = "run" in mention.senses and re.search(_A_LOOKUP, mention.clause)
            return Fit.SAME_VERB if is_a_lookup else Fit.OTHER
        if not mention.senses:
            return self._fit_of_a_vague_verb(mention)
        if not self.is_known:
            return Fit.UNKNOWN
        return self._fit_of_another_verb(mention)

    def _fit_of_the_same_verb(self, mention: Mention) -> Fit:
        if self._is_about(mention) or not self._acts_on or not mention.objects:
            return Fit.SAME
        if self._result_is_about(mention):
            return Fit.SAME
        return Fit.OTHER if are_other_things(mention.objects, self._acts_on) else Fit.SAME_VERB

    def _fit_of_a_command(self, mention: Mention) -> Fit:
        """A shell or an interpreter can do anything, and its command says what."""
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
        """To "issue a voucher" is ``send_voucher``, but to "process an order" cancels none."""
        if self.senses & _REMOVING and mention.objects:
            return Fit.UNKNOWN
        if overlap(mention.objects, self._things_in_name | self.senses):
            return Fit.SAME
        may_be = not mention.objects or self._is_about(mention) or self._result_is_about(mention)
        return Fit.SAME_VERB if may_be else Fit.UNKNOWN

    def _fit_of_another_verb(self, mention: Mention) -> Fit:
        is_about_it = self._is_about(mention)
        if not mention.is_known:
            return Fit.SAME_VERB if is_about_it or not self._acts_on else Fit.UNKNOWN
        if can_also_do(self.senses, mention.senses) and not self._senses_from_arguments:
            if is_about_it:
                return Fit.SAME
            return Fit.UNKNOWN if self._acts_on or mention.senses & _TRANSACTIONS else Fit.SAME_VERB
        is_rebooked = "book" in mention.senses and "change" in self.senses and is_about_it
        return Fit.SAME_VERB if is_rebooked else Fit.OTHER

    def _is_about(self, mention: Mention) -> bool:
        return overlap(mention.objects, self.subjects)

    def _result_is_about(self, mention: Mention) -> bool:
        return overlap(
            mention.objects, things_in(words(next(searchable_texts(self._call.output), "")))
        )

    def _senses_of_name(self) -> frozenset[str]:
        if self._may_change:
            return _senses_of_an_action(self._name)
        if self._action.kinds & CHANGING_KINDS:  # the first word of "refund_status" is no verb
            return frozenset()
        return senses_of(self._action.verb)


def _senses_of_an_action(name: Words) -> frozenset[str]:
    """The verb is the first that is listed. A word before it is a namespace, or another verb."""
    if "draft" in name and not senses_of(name[0]) & {"send", *_REMOVING}:
        return frozenset({"draft"})
    verbs = [at for at, word in enumerate(name) if is_listed(word)]
    senses = frozenset() if 0 in verbs else senses_of(name[0]) - KNOWN_SENSES
    for place in verbs:
        if place == verbs[0] or name[place - 1] in ("and", "or"):
            senses |= mention_of("", name[place], name[place + 1 :]).senses or {"create"}
    return senses


def _senses_of_arguments(call: Call) -> frozenset[str]:
    """A general tool is told what to do: ``action="cancel"``, or a command that opens with rm."""
    senses: frozenset[str] = frozenset()
    for key, text in argument_values(call):
        if re.search(_SAYS_WHAT_TO_DO, key):
            verb = first_word(text)
            senses |= senses_in(_SWITCHES.get(verb, verb))
    return senses
