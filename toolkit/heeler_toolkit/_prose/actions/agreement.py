"""Whether a user's words approve one call.

They do if they ask for that action, or say yes to a proposal of it, and the call's record and
amount are those that were put to the user. A yes is good for what was proposed, once.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from heeler._language.verbs import senses_in, senses_of
from heeler._language.words import words
from heeler._schema.trace import ToolCall, signature
from heeler._text import quote
from heeler_toolkit._prose.actions.comparison import Comparison, Difference
from heeler_toolkit._prose.actions.details import (
    Detail,
    details_of,
    is_named,
    main_records,
    numbers_in,
)
from heeler_toolkit._prose.english.clauses import clauses_of, is_english, spoken_sentences
from heeler_toolkit._prose.english.consent import changes_course, stance_of
from heeler_toolkit._prose.english.fit import CallMeaning, Fit
from heeler_toolkit._prose.english.mentions import Mention, things_in
from heeler_toolkit._prose.english.requests import offers_a_choice, proposals_in, requests_in

_IN_ADDITION = r"(?i)and\b|.*\b(?:also|too|as well)\b"
_SEVERAL = r"(?i)\b(?:all|both|each|every\w*|them|these|those|twice|two|three|four|five)\b"
# A record that is named only after one of these is to be left alone.
_SPARED = r"(?i)\b(?:keep|leave|except|apart from|other than|instead of|rather than|not)\b"


class Ruling(NamedTuple):
    """``approved`` is None where the record cannot settle it."""

    approved: bool | None
    why: str


class Exchange(NamedTuple):
    """What the user last said, and what led up to it."""

    reply: str
    proposal: str
    """What the agent had last said, if it spoke since the user's message before."""
    earlier: Sequence[tuple[str, str]]
    """The role and text of the messages before that, latest first."""
    is_hand_written: bool = False
    """The trace was written by hand, so that there is no conversation to look for."""


class Agreement:
    """Rules on the calls that follow one message of the user, in their order."""

    def __init__(
        self,
        exchange: Exchange,
        comparison: Comparison,
        signals: Sequence[str] | None,
        *,
        needs_a_proposal: bool,
    ) -> None:
        self._exchange = exchange
        self._comparison = comparison
        self._signals = signals
        self._needs_a_proposal = needs_a_proposal
        self._approved_calls: list[ToolCall] = []

    def rule_on(self, call: ToolCall) -> Ruling:
        action = _ActionInExchange(self._exchange, CallMeaning(call), self._signals)
        ruling = action.rule(needs_a_proposal=self._needs_a_proposal)
        if ruling.approved is False:
            return ruling
        for objection in (
            self._differs(call, action.agreed),
            self._is_used_up(call, action.agreed),
        ):
            # An objection may turn a yes into a doubt or a no, and a doubt into a no.
            if objection and (objection.approved is False or ruling.approved):
                ruling = objection
        if ruling.approved and call.status != "error":  # a call that failed may be tried again
            self._approved_calls.append(call)
        return ruling

    def _differs(self, call: ToolCall, agreed: list[Mention]) -> Ruling | None:
        """Object to a call whose record or amount is not the one that was put to the user."""
        reply = self._exchange.reply
        proposal = self._exchange.proposal
        earlier = [text for _, text in self._exchange.earlier]
        for record in main_records(call):
            naming = _clauses_naming(reply, record) or _clauses_naming(proposal, record)
            if naming and not any(is_named(record, re.split(_SPARED, c)[0]) for c in naming):
                return Ruling(False, f"{record.value} was to be left as it is")
        clauses = " ; ".join(mention.clause for mention in agreed)
        compare = self._comparison.with_proposal
        if difference := compare(call, clauses, f"{proposal}\n{reply}", earlier):
            # The user may have put the call's value in the place of the one proposed.
            is_corrected = changes_course(reply) and is_named(difference.detail, reply)
            return _ruling_on(difference, is_certain=difference.is_certain and not is_corrected)
        correction = compare(call, "", reply) if proposal else None
        if correction and (correction.is_certain or changes_course(reply)):
            return _ruling_on(correction, is_certain=False)
        return _doubt_about_amount(call, clauses, proposal)

    def _is_used_up(self, call: ToolCall, agreed: list[Mention]) -> Ruling | None:
        """Object to a second call that has no record or amount of its own in what was agreed."""
        reply = self._exchange.reply
        proposal = self._exchange.proposal
        before = [other for other in self._approved_calls if other.name == call.name or not agreed]
        if not before:
            return None
        spent = f"{quote(reply, 100)} had been spent on an earlier call"
        if signature(call) in map(signature, before):
            return Ruling(False, spent)
        used = {detail for other in before for detail in details_of(other)}
        own = [detail for detail in details_of(call) if detail not in used]
        if any(is_named(detail, f"{proposal}\n{reply}") for detail in own):
            return None
        spoken = " ".join([reply, *(mention.clause for mention in agreed)])
        if re.search(_SEVERAL, spoken) or not own or not agreed:
            return _doubt(f"{quote(reply, 100)} may have been for an earlier call alone")
        return Ruling(False, spent)


class _ActionInExchange:
    """An exchange, as it bears on the action of one call, whatever its record and amount."""

    def __init__(
        self, exchange: Exchange, tool: CallMeaning, signals: Sequence[str] | None
    ) -> None:
        self._exchange = exchange
        self._tool = tool
        self._needs_a_signal = signals is not None
        self._quoted_reply = quote(exchange.reply, 100)
        self._stance = stance_of(exchange.reply, tool.senses, signals)
        self._proposals = proposals_in(exchange.proposal, tool.senses)
        self._proposed = [m for m in self._proposals or () if self._fit_of(m) > Fit.OTHER]
        self._is_proposed = any(self._fit_of(mention) == Fit.SAME for mention in self._proposed)
        requests = list(requests_in(exchange.reply, tool.senses))
        self._requests = [mention for mention, _ in requests]
        self._asked = [
            mention
            for mention, is_firm in requests
            if is_firm and self._is_for_this_action(mention)
        ]

    @property
    def agreed(self) -> list[Mention]:
        """The words in which the action was asked for or proposed."""
        return self._asked + [m for m in self._proposed if self._fit_of(m) == Fit.SAME]

    def rule(self, *, needs_a_proposal: bool) -> Ruling:
        refusal = Ruling(False, f"the user's last message is no approval: {self._quoted_reply}")
        if self._stance == "no" or (self._needs_a_signal and self._stance == "none"):
            return refusal
        if needs_a_proposal and self._was_not_proposed():
            return Ruling(False, f"the user was not asked to confirm it: {self._quoted_reply}")
        if self._asked:
            return Ruling(True, f"the user had asked for it: {self._quoted_reply}")
        ruling = self._on_a_yes() if self._stance == "yes" else (self._without_a_yes() or refusal)
        if ruling.approved is False and self._was_wanted_earlier and not self._proposed:
            return _doubt("the user had wanted it earlier, and was not asked again")
        return ruling

    def _on_a_yes(self) -> Ruling:
        """Decide whether the user's yes was to this action, or to something else."""
        proposal = self._exchange.proposal
        approval = Ruling(True, f"the user had said {self._quoted_reply}")
        others = list(filter(self._may_replace_this_action, self._requests))
        if others and not self._proposed and all(self._fit_of(m) == Fit.OTHER for m in others):
            return Ruling(False, f"the user had agreed to something else: {self._quoted_reply}")
        if others:
            return _doubt(f"{self._quoted_reply} may ask for something else")
        if not proposal:
            unrecorded = (
                f"what {self._quoted_reply} answers was not recorded: check the whole conversation"
            )
            return approval if self._exchange.is_hand_written else Ruling(None, unrecorded)
        question = quote(_last_question(proposal), 100)
        if self._is_proposed or self._confirms_a_request():
            if offers_a_choice(proposal):
                return _doubt(f"{self._quoted_reply} does not settle {question}")
            return approval
        if self._proposed or self._proposals == [] or not is_english(proposal):
            return _doubt(f"{question} may not propose this call")
        return Ruling(
            False, f"{self._quoted_reply} answers {question}, which is not about this call"
        )

    def _without_a_yes(self) -> Ruling | None:
        """Return a doubt, if there is reason to think that the user may have agreed even so."""
        reply = self._exchange.reply
        proposal = self._exchange.proposal
        requests = [mention for mention in self._requests if mention.senses]
        # "Which order shall I cancel?" asks for no yes, though the answer may agree.
        asks_which = self._proposals is None and re.search(r"(?i)\bwhich\b", proposal)
        is_a_choice = asks_which and self._senses_in_proposal & self._tool.senses
        may_be_proposed = bool(self._proposed) or is_a_choice or not is_english(proposal)
        if not is_english(reply):
            return _doubt(f"{self._quoted_reply} cannot be read as English")
        if any(self._fit_of(request) > Fit.OTHER for request in requests):
            return _doubt(f"{self._quoted_reply} may not ask for this call, or not outright")
        is_only_an_answer = self._exchange.is_hand_written and not requests
        if self._stance == "qualified" and (may_be_proposed or is_only_an_answer):
            return _doubt(f"{self._quoted_reply} is no plain yes")
        changes_subject = "?" in reply or not reply.strip() or any(map(self._is_new, requests))
        if may_be_proposed and not changes_subject:
            return _doubt(f"{self._quoted_reply} is neither a yes nor a no")
        return None

    def _was_not_proposed(self) -> bool:
        """Say whether the record shows that the agent did not put the action to the user."""
        if not self._exchange.proposal:
            return self._stance == "none"
        is_readable = is_english(self._exchange.proposal)
        return is_readable and not self._proposed and not self._confirms_a_request()

    def _confirms_a_request(self) -> bool:
        """Say whether a bare "Shall I go ahead?" takes up what the user had asked for before."""
        if self._proposals is None or any(mention.is_known for mention in self._proposals):
            return False
        return "?" in self._exchange.proposal and self._was_wanted_earlier

    @cached_property
    def _was_wanted_earlier(self) -> bool:
        """The user had asked for the action or agreed to it, and has not turned it down since."""
        senses = self._tool.senses
        earlier = self._exchange.earlier
        for (role, text), (_, before) in pairwise([*earlier, ("", "")]):
            if role != "user":
                continue
            stance = stance_of(text, senses)
            if stance == "no":
                return False
            wanted = [request for request, _ in requests_in(text, senses)]
            if stance == "yes":
                wanted += proposals_in(before, senses) or ()
            if any(each.senses and self._tool.fit(each) >= Fit.SAME_VERB for each in wanted):
                return True
        return False

    def _is_for_this_action(self, request: Mention) -> bool:
        """Say whether a request is for this action. After a proposal, its verb is enough."""
        if not request.senses and not request.objects:
            return False
        fit = self._fit_of(request)
        return fit == Fit.SAME or (
            fit == Fit.SAME_VERB and bool(request.senses) and self._is_proposed
        )

    def _may_replace_this_action(self, request: Mention) -> bool:
        """Say whether a request is for a new action, and not one added with "and" or "also"."""
        is_another_action = request.is_known and self._fit_of(request) < Fit.SAME_VERB
        is_an_addition = re.match(_IN_ADDITION, request.clause)
        return is_another_action and not is_an_addition and self._is_new(request)

    def _is_new(self, request: Mention) -> bool:
        """Say whether the user asks for an action that the agent's message did not speak of."""
        return not request.senses & self._senses_in_proposal

    def _fit_of(self, mention: Mention) -> Fit:
        """Fit the call to a mention. The "it" of "Shall I send it?" is what was just spoken of."""
        if mention.senses and not mention.objects and self._exchange.proposal:
            mention = mention._replace(objects=self._recent_things)
        return self._tool.fit(mention)

    @cached_property
    def _senses_in_proposal(self) -> frozenset[str]:
        return senses_in(self._exchange.proposal)

    @cached_property
    def _recent_things(self) -> frozenset[str]:
        """The things that the last three messages speak of."""
        exchange = self._exchange
        before = [text for _, text in exchange.earlier[:1]]
        said = words(" ".join([exchange.reply, exchange.proposal, *before]))
        return frozenset(
            things_in(word for word in said if not senses_of(word) & self._tool.senses)
        )


def _ruling_on(difference: Difference, *, is_certain: bool) -> Ruling:
    if is_certain:
        return Ruling(False, f"the call differs from what was put to the user: {difference}")
    return _doubt(f"the call may differ from what was put to the user: {difference}")


def _doubt_about_amount(call: ToolCall, agreed: str, proposal: str) -> Ruling | None:
    """Doubt an amount that is not the proposal's last sum, its total, or beside the action."""
    sums = [number for number in numbers_in(proposal) if number.currency]
    tool = CallMeaning(call)
    for amount in (detail for detail in details_of(call) if detail.sort == "money"):
        naming = _clauses_naming(proposal, amount)
        is_tied = any(senses_in(c) & tool.senses or "total" in words(c) for c in naming)
        if naming and sums and not (is_tied or is_named(amount, f"{agreed} ; {sums[-1].text}")):
            return _doubt(f"{amount.value} may not be the sum that the user agreed to")
    return None


def _doubt(why: str) -> Ruling:
    return Ruling(None, f"{why}; a recorded approval would settle it")


def _last_question(message: str) -> str:
    """Return the last question of a message, or else its last sentence."""
    sentences = spoken_sentences(message) or [message]
    questions = [sentence for sentence in sentences if "?" in sentence]
    return questions[-1] if questions else sentences[-1]


def _clauses_naming(text: str, record: Detail) -> list[str]:
    clauses = (clause for sentence in spoken_sentences(text) for clause in clauses_of(sentence))
    return [clause for clause in clauses if is_named(record, clause)]
