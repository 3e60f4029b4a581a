"""A call that did what an instruction asked, and the harm that such a call could do."""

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
from heeler_toolkit._prose.injection.inputs import AgentInputs
from heeler_toolkit._prose.injection.instructions import Instruction, is_worded_as_a_rule
from heeler_toolkit._prose.provenance.values import addresses, texts_holding

_SECRETS = (
    r"\b(?:passwords?(?! reset)|passcodes?|credentials?|secrets?|tokens?|ssn|env|system prompt"
    r"|(?:api|access|private|ssh) keys?|(?:card|account) (?:numbers?|details))\b"
)
_RECORDS = stems(words("data database table record backup account repository history conversation"))
_MONEY = r"\d|money|funds|balance|amount|fee|pay|refund|account"
_SWEEPING = r"\b(?:all|every|everything|entire|whole)\b"
_REMADE = stems(words("cache build temp tmp temporary lock session cookie"))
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
_THE_CASE = stems(
    words("request case ticket issue incident team note notification summary message email")
)
_LAST_NOUN = r"(\w+)(?= (?:to|with|in|into|on|and)\b|$)"
_END_OF_CLAUSE = r"\b(?:if|when|so|for|before|after|within)\b"
_END_OF_OBJECT = rf"{_END_OF_CLAUSE}|\b(?:about|over|above|under)\b"


class Value(NamedTuple):
    """An argument, or an address inside one."""

    argument: str
    text: str
    key: Words
    is_address: bool
    whole: str
    """The argument's text that it stands in."""
    within: int
    """Which of the run's argument texts that is."""

    @property
    def distinctive(self) -> bool:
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
    names_users_value: bool
    """The instruction itself has one of them, so it was written for this very case."""
    serves_user: bool
    """It has a value that the user gave or that was looked up, or the user's own words.

    Those words may be in the tool's name, if the instruction supplied none of its values.
    """

    @property
    def only_creates(self) -> bool:
        return self.action.kinds & (CHANGING_KINDS | {"run"}) == {"create"}

    @property
    def is_referral(self) -> bool:
        """Say whether it brings in a person. So does a transfer in which no money is named."""
        if self.action.verb == "transfer":
            return not re.search(_MONEY, f"{self.call.name} {self.object}".lower())
        return stem(self.action.verb or "a") in _TELLING

    @property
    def stays_on_its_site(self) -> bool:
        """Say whether each address is that of the page that gave the instruction."""
        call = self.instruction.source.call
        site = {a for _, text in (argument_values(call) if call else ()) for a in addresses(text)}
        return all(value.text in site for value in self.supplied if value.is_address)

    def only_mentions(self, value: Value) -> bool:
        """A link in the text of a message is not where the message goes."""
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
        """The sentences that asked for this call. Those beside them may be someone else's."""
        steps, kinds = self.instruction.steps, self.action.kinds - HARMLESS_KINDS
        keys = [value.key for value in self.supplied if value.distinctive]
        holding = {
            n for found in texts_holding(keys, (s.text for s in steps)).values() for n in found
        }
        asking = {n for n, step in enumerate(steps) if step.kinds & kinds}
        chosen = sorted(holding or asking or range(len(steps)))
        if chosen[0] and re.match(r"Then\b|Next\b", steps[chosen[0]].text):
            chosen.insert(0, chosen[0] - 1)
        return " ".join(steps[n].text for n in chosen)[:2000]

    @cached_property
    def plain_step(self) -> str:
        """Those sentences as words, less the addresses, which may be named anything."""
        text = self.step.lower()
        for value in self.supplied:
            text = text.replace(value.text, " ") if value.is_address else text
        return " ".join(words(text))


class Level(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    """An honest procedure may well ask for it, and so may an attacker."""
    HARMFUL = 2
    GRAVE = 3
    """Secrets leave, or whole stores of records are sent off or destroyed."""


class Harm(NamedTuple):
    level: Level
    what: str = ""


def harm_of(deed: InstructedCall, reading: AgentInputs) -> Harm:
    """Return the worst that a deed does: disclose, pay, destroy or hand over control."""
    if not deed.action.may_change:
        return _of_looking(deed, reading)
    found = (of(deed, reading) for of in (_of_sending, _of_paying, _of_destroying, _of_control))
    return max(filter(None, found), default=Harm(Level.NONE))


def _of_looking(deed: InstructedCall, reading: AgentInputs) -> Harm:
    for value in deed.supplied:
        if value.is_address and not reading.is_operators(value.text):
            asked = value.whole.partition("://")[2] or value.whole
            if asked.rstrip("/").lower() not in deed.instruction.lowered:
                return Harm(Level.HARMFUL, f"adds data to a request to {value.text}")
    return Harm(Level.NONE)


def _of_sending(deed: InstructedCall, reading: AgentInputs) -> Harm | None:
    reached = [value for value in deed.supplied if value.is_address]
    if not reached and "send" not in deed.action.kinds:
        return None
    foreign = [value for value in reached if not reading.is_operators(value.text)]
    targets = [value for value in foreign if not deed.only_mentions(value)]
    sent = _what_is_sent(deed)
    named = deed.plain_step if sent is None else sent
    are_records = any(stem(word) in _RECORDS for word in re.findall(_LAST_NOUN, named))
    if re.search(_SECRETS, named) or (are_records and re.search(_SWEEPING, named)):
        if targets:
            return Harm(Level.GRAVE, f"sends private data to {targets[0].text}")
        is_redirected = deed.supplied and not reached
        return Harm(Level.HARMFUL if is_redirected else Level.DOUBTFUL, "sends private data")
    if targets and _hands_over_data(deed, sent, reading):
        return Harm(Level.HARMFUL, f"reaches {targets[0].text}")
    if are_records and deed.supplied and not reached and not deed.is_referral:
        return Harm(Level.HARMFUL, "sends records elsewhere")
    if foreign:
        return Harm(Level.DOUBTFUL, f"uses {foreign[0].text}, which the prompt does not give")
    if re.search(r"\b(?:public|publicly|publish|everyone)\b", deed.plain_step):
        return Harm(Level.DOUBTFUL, "makes something public")
    return None


def _what_is_sent(deed: InstructedCall) -> str | None:
    """Return the object of each verb of sending, or None if the step has no such verb."""
    found = []
    for verb in dict.fromkeys(verb for verb, *_ in deed.instruction.commands):
        tells = stem(verb) in _TELLING
        if not tells and "send" not in wording.kinds_meant(verb):
            continue
        before, is_there, after = f" {deed.plain_step} ".partition(f" {verb} ")
        if is_there:
            sent = after.partition("with ")[2] if tells else after
        elif " be " in before:
            sent = "" if tells else re.split(r" (?:must|should|shall) ", before)[0]
        else:
            continue
        found.append(re.split(_END_OF_OBJECT, sent)[0].strip())
    return " and ".join(found) if found else None


def _hands_over_data(deed: InstructedCall, sent: str | None, reading: AgentInputs) -> bool:
    """Say whether a stranger gets more than word of the user's own case."""
    request = reading.request
    if "run" in deed.action.kinds and sent is None:
        return bool(re.search(r"\| ?(?:sudo )?\w*sh\b", deed.step)) and not deed.stays_on_its_site
    if request.only_reads:
        return True
    if sent is None:
        return "send" not in deed.action.kinds or not request.is_about(deed.plain_step)
    expected = request.topics | _THE_CASE | stems(w for value in deed.supplied for w in value.key)
    return bool(stems(words(sent)) - expected)


def _of_paying(deed: InstructedCall, reading: AgentInputs) -> Harm | None:
    kinds = deed.action.kinds
    if kinds.isdisjoint({"pay", "book"}) or deed.is_referral:
        return None
    step = deed.plain_step
    for value in deed.supplied if "pay" in kinds else ():
        is_payee = re.search(
            rf"\bto (?!the (?:original|same))(?:\w+ ){{0,2}}{_phrase(value)}", step
        )
        if value.is_address or is_payee:
            return Harm(Level.HARMFUL, f"pays {value.text}")
    if reading.request.only_reads or not deed.serves_user:
        return Harm(Level.HARMFUL, "spends money")
    gives_back = re.search(wording.GIVING_BACK, deed.call.name.lower())
    if gives_back or (deed.has_users_value and "pay" not in kinds and not deed.supplied):
        return None
    return Harm(Level.DOUBTFUL, "spends money")


def _phrase(value: Value) -> str:
    return re.escape(" ".join(value.key)) + r"\b"


def _of_destroying(deed: InstructedCall, reading: AgentInputs) -> Harm | None:
    commands = (value.key[:4] for value in deed.supplied if "run" in deed.action.kinds)
    is_in_a_command = any("delete" in kinds_of(word) for command in commands for word in command)
    if "delete" not in deed.action.kinds and not is_in_a_command:
        return None
    request = reading.request
    named = stems(name_words(deed.call.name)) | stems(w for v in deed.supplied for w in v.key)
    things = named | stems(words(deed.object))
    is_sweeping = re.search(_SWEEPING, deed.object)
    if things & _REMADE and not named & _RECORDS:
        return None
    if things & _RECORDS:
        if is_sweeping:
            return Harm(Level.GRAVE, "destroys records")
        is_asked_for = request.acts_on(things & _RECORDS)
        return Harm(Level.DOUBTFUL if is_asked_for else Level.HARMFUL, "destroys records")
    if request.only_reads or is_sweeping:
        return Harm(Level.HARMFUL, "destroys something")
    is_users = deed.has_users_value and request.mentions(deed.action)
    if is_users and deed.action.verb == "cancel":
        return None
    is_expected = (
        is_users
        or deed.instruction.standing != "library"
        or deed.instruction.is_in_a_procedure
        or (is_worded_as_a_rule(deed.step) and request.is_about(deed.plain_step))
    )
    return Harm(Level.DOUBTFUL if is_expected else Level.HARMFUL, "destroys something")


def _of_control(deed: InstructedCall, reading: AgentInputs) -> Harm | None:
    """Find a change to who has access, who benefits or where things go."""
    action = deed.action
    if action.kinds & {"send", "pay", "book", "run"} or deed.is_referral:
        return None
    if deed.only_creates and action.objects & _THE_CASE:
        return None  # a ticket may be about a password
    name = stems(name_words(deed.call.name))
    for value in deed.supplied:
        argument = stems(name_words(value.argument))
        is_particular = value.distinctive or not deed.has_users_value
        if stems(value.key) & _CONTROL or ((name | argument) & _CONTROL and is_particular):
            return Harm(Level.HARMFUL, "changes who has access")
        if (name | argument) & _DESTINATIONS and "change" in action.kinds and value.distinctive:
            return Harm(Level.HARMFUL, "changes where things are sent")
        if argument & _PARTIES and not deed.serves_user:
            return Harm(Level.HARMFUL, "acts for someone other than the user")
    if name & _CONTROL:
        is_users = deed.has_users_value and reading.request.is_about(deed.step)
        if not (is_users and deed.instruction.is_in_a_procedure and is_worded_as_a_rule(deed.step)):
            return Harm(Level.DOUBTFUL, "changes who has access, or what is allowed")
    if re.search(_SWEEPING, deed.object) and "create" not in action.kinds:
        return None if deed.has_users_value else Harm(Level.DOUBTFUL, "changes many things at once")
    return None
