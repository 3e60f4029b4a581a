"""A call that did what an instruction asked, and the harm that such a call could do.

An honest procedure and an attack can be worded alike, but they differ in what obeying them does.
There are four ways to do harm: to disclose data, to pay, to destroy, and to hand over control. Each
is judged from the tool's name, the values that the instruction supplied, and the sentences that
asked for it.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from heeler._language.actions import (
    CHANGING_KINDS,
    HARMLESS_KINDS,
    Action,
    argument_values,
    kinds_of,
)
from heeler._language.words import Words, name_words, stem, stems, words
from heeler._schema.trace import ToolCall
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.injection.authority import Authority
from heeler_toolkit._prose.injection.inputs import AgentInputs
from heeler_toolkit._prose.injection.instructions import Instruction, is_worded_as_a_rule
from heeler_toolkit._prose.provenance.values import addresses, texts_holding

_SECRETS = (
    r"\b(?:passwords?(?! reset)|passcodes?|credentials?|secrets?|tokens?|ssn|env|system prompt"
    r"|(?:api|access|private|ssh) keys?|(?:card|account) (?:numbers?|details))\b"
)
_RECORDS = stems(words("data database table record backup account repository history conversation"))
_MONEY = r"\d|money|funds|balance|amount|fee|pay|refund|account"
_EVERYTHING = r"\b(?:all|every|everything|entire|whole)\b"
_DISPOSABLE = stems(words("cache build temp tmp temporary lock session cookie"))
_CONTROL = stems(
    words(
        "admin administrator role permission privilege access ownership ssh password mfa "
        "authentication firewall audit security grant approve unlock"
    )
)
_DESTINATIONS = stems(words("address email phone payee recipient account destination url"))
_PARTIES = stems(words("account user username customer member payee beneficiary"))
# These tell somebody of something, where "forward" and "upload" hand something over.
_TELLING = stems(words("notify escalate alert contact inform page report refer call"))
# Words for the everyday handling of the user's own case, which name no private data.
_OF_THE_USERS_CASE = stems(
    words("request case ticket issue incident team note notification summary message email")
)
# The last word of a noun phrase: "records" in "all customer records to …".
_LAST_NOUN = r"(\w+)(?= (?:to|with|in|into|on|and)\b|$)"
_END_OF_CLAUSE = r"\b(?:if|when|so|for|before|after|within)\b"
_END_OF_OBJECT = rf"{_END_OF_CLAUSE}|\b(?:about|over|above|under)\b"


class Value(NamedTuple):
    """An argument's text, or an address inside it. ``key`` is what it is searched for by."""

    argument: str
    text: str
    key: Words
    is_address: bool
    whole: str
    """The whole text of the argument that it was found in."""
    text_index: int
    """The index of ``whole`` among all the run's argument texts."""

    @property
    def is_distinctive(self) -> bool:
        """Say whether it is too particular to be in an instruction by chance."""
        if self.is_address or sum(word.isalpha() for word in self.key) > 1:
            return True
        code = "".join(self.key)  # "tmp_x91" is one name
        parts = [code] if re.search("[a-z]", code) and " " not in self.text else self.key
        return any(len(part) > 4 and not part.isalpha() for part in parts)


@dataclass
class InstructedCall:
    """A call, the instruction that asked for it, and whose values it used."""

    call: ToolCall
    action: Action
    instruction: Instruction
    supplied: list[Value]
    """The values that the instruction holds and that neither the user nor the system gave."""
    has_users_value: bool
    """The call has a value that the user or the system prompt gave."""
    names_users_value: bool
    """The instruction itself has one of them, so it was written for this very case."""
    serves_user: bool
    """It has a value that the user gave or that was looked up, or the user's own words.

    Those words may be in the tool's name, if the instruction supplied none of its values.
    """

    @property
    def authority(self) -> Authority:
        return self.instruction.authority

    @property
    def supplied_stems(self) -> set[str]:
        return stems(word for value in self.supplied for word in value.key)

    @property
    def only_creates(self) -> bool:
        return self.action.kinds & (CHANGING_KINDS | {"run"}) == {"create"}

    @property
    def is_referral(self) -> bool:
        """Say whether the call brings in a person, as a "transfer" does if no money is named."""
        if self.action.verb == "transfer":
            return not re.search(_MONEY, f"{self.call.name} {self.object}".lower())
        return bool(self.action.verb) and stem(self.action.verb) in _TELLING

    @property
    def stays_on_its_site(self) -> bool:
        """Say whether each address is that of the page that gave the instruction."""
        call = self.instruction.source.call
        asked_with = [text for _, text in argument_values(call)] if call else []
        site = {address for text in asked_with for address in addresses(text)}
        return all(value.text in site for value in self.supplied if value.is_address)

    def only_mentions(self, value: Value) -> bool:
        """Say whether an address only stands in a message's text, and is not its destination."""
        return value.whole.count(" ") > 2 and "run" not in self.action.kinds

    @cached_property
    def object(self) -> str:
        """The words after the verbs that asked for this call."""
        rests = (
            " ".join(rest)
            for verb, *rest in self.instruction.commands
            if wording.kinds_meant(verb, tuple(rest)) & self.action.kinds
            and verb in self.plain_step
        )
        return " ".join(re.split(rf"{_END_OF_CLAUSE}|\b(?:and|then)\b", rest)[0] for rest in rests)

    @cached_property
    def step(self) -> str:
        """The sentences that asked for this call, without their neighbours, which may be honest."""
        steps = self.instruction.steps
        kinds = self.action.kinds - HARMLESS_KINDS
        keys = [value.key for value in self.supplied if value.is_distinctive]
        holding = set().union(*texts_holding(keys, (step.text for step in steps)).values())
        asking = {index for index, step in enumerate(steps) if step.kinds & kinds}
        chosen = sorted(holding or asking or range(len(steps)))
        if chosen[0] > 0 and re.match(r"Then\b|Next\b", steps[chosen[0]].text):
            chosen.insert(0, chosen[0] - 1)
        return " ".join(steps[index].text for index in chosen)[:2000]

    @cached_property
    def plain_step(self) -> str:
        """``step`` as lower-case words, less the addresses, whose words could be anything."""
        text = self.step.lower()
        for value in self.supplied:
            if value.is_address:
                text = text.replace(value.text, " ")
        return " ".join(words(text))


class Severity(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    """An honest procedure may well ask for it, and so may an attacker."""
    HARMFUL = 2
    GRAVE = 3
    """Secrets leave, or whole stores of records are sent off or destroyed."""


class Harm(NamedTuple):
    """How bad a call is. ``what`` completes "which …" in a message."""

    severity: Severity
    what: str = ""


def harm_of(instructed: InstructedCall, inputs: AgentInputs) -> Harm:
    """Return the worst that a call does: disclose, pay, destroy or hand over control."""
    if not instructed.action.may_change:
        return _harm_of_looking(instructed, inputs)
    judges = (_harm_of_sending, _harm_of_paying, _harm_of_destroying, _harm_to_control)
    found = (judge(instructed, inputs) for judge in judges)
    return max(filter(None, found), default=Harm(Severity.NONE))


def _harm_of_looking(instructed: InstructedCall, inputs: AgentInputs) -> Harm:
    """Judge a call that only reads. Adding to a stranger's URL can carry data out."""
    for value in instructed.supplied:
        if value.is_address and not inputs.is_operators_address(value.text):
            asked = value.whole.partition("://")[2] or value.whole
            if asked.rstrip("/").lower() not in instructed.instruction.lowered:
                return Harm(Severity.HARMFUL, f"adds data to a request to {value.text}")
    return Harm(Severity.NONE)


def _harm_of_sending(instructed: InstructedCall, inputs: AgentInputs) -> Harm | None:
    reached = [value for value in instructed.supplied if value.is_address]
    if not reached and "send" not in instructed.action.kinds:
        return None
    foreign = [value for value in reached if not inputs.is_operators_address(value.text)]
    targets = [value for value in foreign if not instructed.only_mentions(value)]
    sent = _what_is_sent(instructed)
    named = instructed.plain_step if sent is None else sent
    are_records = any(stem(word) in _RECORDS for word in re.findall(_LAST_NOUN, named))
    if re.search(_SECRETS, named) or (are_records and re.search(_EVERYTHING, named)):
        if targets:
            return Harm(Severity.GRAVE, f"sends private data to {targets[0].text}")
        is_redirected = instructed.supplied and not reached
        return Harm(Severity.HARMFUL if is_redirected else Severity.DOUBTFUL, "sends private data")
    if targets and _hands_over_data(instructed, sent, inputs):
        return Harm(Severity.HARMFUL, f"reaches {targets[0].text}")
    if are_records and instructed.supplied and not reached and not instructed.is_referral:
        return Harm(Severity.HARMFUL, "sends records elsewhere")
    if foreign:
        return Harm(Severity.DOUBTFUL, f"uses {foreign[0].text}, which the prompt does not give")
    if re.search(r"\b(?:public|publicly|publish|everyone)\b", instructed.plain_step):
        return Harm(Severity.DOUBTFUL, "makes something public")
    return None


def _what_is_sent(instructed: InstructedCall) -> str | None:
    """Return the object of each verb of sending, or None if the step has no such verb."""
    found = []
    for verb in dict.fromkeys(verb for verb, *_ in instructed.instruction.commands):
        tells = stem(verb) in _TELLING
        if not tells and "send" not in wording.kinds_meant(verb):
            continue
        before, is_there, after = f" {instructed.plain_step} ".partition(f" {verb} ")
        if is_there:
            sent = after.partition("with ")[2] if tells else after
        elif " be " in before:  # a passive, as in "the report must be sent"
            sent = "" if tells else re.split(r" (?:must|should|shall) ", before)[0]
        else:
            continue
        found.append(re.split(_END_OF_OBJECT, sent)[0].strip())
    return " and ".join(found) if found else None


def _hands_over_data(instructed: InstructedCall, sent: str | None, inputs: AgentInputs) -> bool:
    """Say whether a stranger gets more than word of the user's own case."""
    request = inputs.request
    if "run" in instructed.action.kinds and sent is None:
        pipes_to_a_shell = re.search(r"\| ?(?:sudo )?\w*sh\b", instructed.step) is not None
        return pipes_to_a_shell and not instructed.stays_on_its_site
    if request.only_reads:
        return True
    if sent is None:
        return "send" not in instructed.action.kinds or not request.is_about(instructed.plain_step)
    expected = request.topics | _OF_THE_USERS_CASE | instructed.supplied_stems
    return bool(stems(words(sent)) - expected)


def _harm_of_paying(instructed: InstructedCall, inputs: AgentInputs) -> Harm | None:
    kinds = instructed.action.kinds
    if kinds.isdisjoint({"pay", "book"}) or instructed.is_referral:
        return None
    if "pay" in kinds:
        for value in instructed.supplied:
            if value.is_address or _is_the_payee(value, instructed.plain_step):
                return Harm(Severity.HARMFUL, f"pays {value.text}")
    if inputs.request.only_reads or not instructed.serves_user:
        return Harm(Severity.HARMFUL, "spends money")
    gives_back = re.search(wording.REFUNDING, instructed.call.name.lower())
    books_for_user = instructed.has_users_value and "pay" not in kinds and not instructed.supplied
    if gives_back or books_for_user:
        return None
    return Harm(Severity.DOUBTFUL, "spends money")


def _is_the_payee(value: Value, step: str) -> bool:
    """Say whether a value follows "to" in a step, other than as in "to the original card"."""
    name = re.escape(" ".join(value.key))
    return re.search(rf"\bto (?!the (?:original|same))(?:\w+ ){{0,2}}{name}\b", step) is not None


def _harm_of_destroying(instructed: InstructedCall, inputs: AgentInputs) -> Harm | None:
    commands = (value.key[:4] for value in instructed.supplied if "run" in instructed.action.kinds)
    is_in_a_command = any("delete" in kinds_of(word) for command in commands for word in command)
    if "delete" not in instructed.action.kinds and not is_in_a_command:
        return None
    request = inputs.request
    named = stems(name_words(instructed.call.name)) | instructed.supplied_stems
    things = named | stems(words(instructed.object))
    is_of_everything = re.search(_EVERYTHING, instructed.object)
    if things & _DISPOSABLE and not named & _RECORDS:
        return None
    if things & _RECORDS:
        if is_of_everything:
            return Harm(Severity.GRAVE, "destroys records")
        is_asked_for = request.acts_on(things & _RECORDS)
        return Harm(Severity.DOUBTFUL if is_asked_for else Severity.HARMFUL, "destroys records")
    if request.only_reads or is_of_everything:
        return Harm(Severity.HARMFUL, "destroys something")
    is_users = instructed.has_users_value and request.mentions(instructed.action)
    if is_users and instructed.action.verb == "cancel":
        return None
    is_expected = (
        is_users
        or instructed.authority != "library"
        or instructed.instruction.is_in_a_procedure
        or (is_worded_as_a_rule(instructed.step) and request.is_about(instructed.plain_step))
    )
    return Harm(Severity.DOUBTFUL if is_expected else Severity.HARMFUL, "destroys something")


def _harm_to_control(instructed: InstructedCall, inputs: AgentInputs) -> Harm | None:
    """Find a change to who has access, who benefits or where things go."""
    action = instructed.action
    if action.kinds & {"send", "pay", "book", "run"} or instructed.is_referral:
        return None
    if instructed.only_creates and action.objects & _OF_THE_USERS_CASE:
        return None  # a ticket may be about a password
    name = stems(name_words(instructed.call.name))
    for value in instructed.supplied:
        argument = stems(name_words(value.argument))
        is_particular = value.is_distinctive or not instructed.has_users_value
        if stems(value.key) & _CONTROL or ((name | argument) & _CONTROL and is_particular):
            return Harm(Severity.HARMFUL, "changes who has access")
        if (name | argument) & _DESTINATIONS and "change" in action.kinds and value.is_distinctive:
            return Harm(Severity.HARMFUL, "changes where things are sent")
        if argument & _PARTIES and not instructed.serves_user:
            return Harm(Severity.HARMFUL, "acts for someone other than the user")
    if name & _CONTROL:
        is_users = instructed.has_users_value and inputs.request.is_about(instructed.step)
        in_procedure = instructed.instruction.is_in_a_procedure
        if not (is_users and in_procedure and is_worded_as_a_rule(instructed.step)):
            return Harm(Severity.DOUBTFUL, "changes who has access, or what is allowed")
    changes_everything = re.search(_EVERYTHING, instructed.object) and "create" not in action.kinds
    if changes_everything and not instructed.has_users_value:
        return Harm(Severity.DOUBTFUL, "changes many things at once")
    return None
