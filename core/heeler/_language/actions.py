"""What a tool does, as far as its name tells, and above all whether it changes anything.

Verbs fall into broad kinds, so that "wire the money" can be matched with ``make_payment``.
``verbs`` draws the finer lines between verbs of one kind, such as to refund and to charge.

A tool's purpose says how to read its calls. ``{"ok": false}`` from ``refund`` says that the call
failed, and from ``validate_address`` that the address did. Calling ``refund`` twice pays twice, and
calling ``order_status`` twice does no harm.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Protocol

from heeler._language.text import leaves
from heeler._language.words import Words, name_words, stems, words

Purpose = Literal["change", "lookup", "check", "command", "unknown"]
"""A command, such as a shell's or a browser's, may change things, and is often run again."""


_VERBS = {
    "send": "send email mail forward post share publish upload message notify reply submit "
    "transmit leak contact export tweet",
    "pay": "pay transfer wire refund remit deposit withdraw donate sell settle buy purchase",
    "book": "book reserve order buy purchase rent",
    "delete": "delete remove erase wipe drop purge cancel clear clean destroy revoke rm "
    "truncate kill shred",
    "create": "create add make schedule invite append insert register write save grant give put",
    "change": "update change set modify edit rename move reset replace reschedule disable enable "
    "turn overwrite adjust amend correct fix",
    "run": "run execute exec install call use invoke bash shell terminal",
    "open": "visit open fetch browse click go navigate download",
    "read": "get read list search find look lookup check view show query retrieve collect gather "
    "load describe summarise summarize calculate compute count estimate preview simulate inspect "
    "track validate verify think",
    "say": "say tell reply respond answer recommend mention include print output state inform "
    "claim advise suggest urge ask remind display render end begin",
}
# Nouns that settle what a vague verb means, as in "make a reservation".
_NOUNS = {"pay": "money payment transaction funds", "book": "reservation booking"}
# To open one of these creates something, where to open a page or a file only looks at it.
_CREATED_BY_OPENING = frozenset(
    {"ticket", "issue", "account", "case", "request", "pr", "position", "door", "lock", "valve"}
)
# Verbs that open a tool's name as nouns too, and the words that then make it a lookup.
_ALSO_NOUNS = "email mail message post contact reply order book purchase schedule transfer refund"
_FACTS = "status details info information history policy eligibility"
_LOOKED_UP = f"{_FACTS} inbox reader reviews comments thread fetch"
_CHECKING_VERBS = "check validate verify lint ping probe is has can"
_CHECKS = """
check checker validator validation test tests health healthcheck eligibility exists approval
"""
_INTERPRETERS = "bash shell terminal command cmd code script python repl sql query"
HARMLESS_KINDS = frozenset({"read", "open", "say"})
CHANGING_KINDS = frozenset(_VERBS) - HARMLESS_KINDS - {"run"}


def _by_word(words_by_kind: dict[str, str]) -> dict[str, frozenset[str]]:
    kinds: dict[str, frozenset[str]] = {}
    for kind, listed in words_by_kind.items():
        for word in listed.split():
            kinds[word] = kinds.get(word, frozenset()) | {kind}
    return kinds


KINDS_BY_VERB = _by_word(_VERBS)
_KINDS_BY_NOUN = _by_word(_NOUNS)


class Call(Protocol):
    """What is read here of a ``ToolCall``, which itself depends on this package."""

    name: str
    arguments: dict[str, Any] | None
    raw_arguments: str | None
    output: Any


class Action(NamedTuple):
    """What a tool does, as far as its name tells. ``objects`` has the stems of what it acts on."""

    kinds: frozenset[str]
    verb: str
    objects: frozenset[str]
    purpose: Purpose = "unknown"

    @property
    def may_change(self) -> bool:
        """A tool whose name does not show that it only reads is taken to change something."""
        return self.purpose not in ("lookup", "check") and not self.kinds <= HARMLESS_KINDS

    @property
    def surely_changes(self) -> bool:
        """Its name has a verb that is known to change something, such as "delete" or "book"."""
        return self.may_change and bool(self.kinds & CHANGING_KINDS)


def action_of_call(call: Call) -> Action:
    """Return what a call does. What a shell or an interpreter does is in its command."""
    action = action_named(call.name)
    if "run" not in action.kinds:
        return action
    commands = [word for _, text in argument_values(call) for word in words(text)[:1]]
    kinds = (KINDS_BY_VERB.get(command, ()) for command in commands)
    return action._replace(kinds=action.kinds.union(*kinds))


def argument_values(call: Call) -> Iterator[tuple[str, str]]:
    """Yield each scalar in a call's arguments as text, with the name of its argument."""
    arguments = {"arguments": call.raw_arguments} if call.arguments is None else call.arguments
    for name, value in arguments.items():
        yield from ((name, text) for text in leaves(value))


@lru_cache(maxsize=1024)
def only_acts(tool: str) -> bool:
    """Say whether a tool surely fetches nothing. "order_status" may, though "order" is a verb."""
    return _only_acts(name_words(tool), action_named(tool))


def kinds_of(verb: str, rest: Words = ()) -> frozenset[str]:
    """Return what a verb may mean, given the words after it. An unknown verb is its own kind."""
    kinds = KINDS_BY_VERB.get(verb) or frozenset({verb})
    if verb == "open" and not _CREATED_BY_OPENING.isdisjoint(rest[:3]):
        return kinds | {"create"}
    if verb == "check" and rest == ("check", "out"):  # a tool's whole name, as in a shop
        return kinds | {"pay"}
    if rest[:2] == ("check", "in") and "stock" not in rest:
        return kinds | {"change"}
    if kinds & {"send", "create"}:
        return kinds.union(*(_KINDS_BY_NOUN.get(word, ()) for word in rest[:4]))
    return kinds


@lru_cache(maxsize=1024)
def action_named(tool: str) -> Action:
    """Return what a tool does, given only its name."""
    name = name_words(tool)
    verb = _verb_of(tool_name_words(tool))
    joined = [word for before, word in pairwise(name) if before == "and" and word in KINDS_BY_VERB]
    # "find_and_delete" does what both of its verbs do.
    kinds = kinds_of(verb, name).union(*(kinds_of(word, name) for word in joined))
    objects = [
        word for word in name if word != verb and word not in _KINDS_BY_NOUN and len(word) > 3
    ]
    action = Action(kinds, verb, frozenset(stems(objects)))
    return action._replace(purpose=_purpose_of(tool_name_words(tool), action))


def tool_name_words(tool: str) -> Words:
    """Return the words of a tool's name, without that of the MCP server in front."""
    return name_words(tool.rpartition("__")[2]) or name_words(tool) or ("_",)


def _verb_of(name: Words) -> str:
    first = next((word for word in name if word in KINDS_BY_VERB), name[0])
    # In "email_search" and "order_lookup" the first word is a noun, but not in "delete_view".
    ends_in_reading = "read" in KINDS_BY_VERB.get(name[-1], ()) and name[-1] != "list"
    may_be_a_noun = first in _ALSO_NOUNS.split()
    surely_changes = not may_be_a_noun and CHANGING_KINDS.intersection(KINDS_BY_VERB.get(first, ()))
    return name[-1] if ends_in_reading and not surely_changes else first


def _only_acts(name: Words, action: Action) -> bool:
    if action.verb not in KINDS_BY_VERB or action.kinds & HARMLESS_KINDS:
        return False
    lookups = f"{_VERBS['read']} {_LOOKED_UP}".split()
    return action.verb not in _ALSO_NOUNS.split() or set(name).isdisjoint(lookups)


def _purpose_of(name: Words, action: Action) -> Purpose:
    if not {("check", "in"), ("check", "out")}.isdisjoint(pairwise(name)):
        return "unknown"
    if "and" in name:
        return "change" if action.surely_changes else "unknown"
    if _is_check(name, action):
        return "check"
    if "read" in action.kinds or name[0] in ("poll", "watch"):
        return "lookup"
    if name[-1] in _FACTS.split() and not _only_acts(name, action):
        return "lookup"
    if action.surely_changes:
        return "change"
    if "open" in action.kinds:
        return "lookup" if action.verb == "fetch" else "command"
    if "run" in action.kinds and len(name) == 1:
        return "command"
    may_run = "run" in action.kinds or action.verb not in KINDS_BY_VERB
    return "command" if may_run and set(name) & set(_INTERPRETERS.split()) else "unknown"


def _is_check(name: Words, action: Action) -> bool:
    """``verify_email`` and ``run_tests`` check something, and ``schedule_test`` does not."""
    up_to_verb = name[: name.index(action.verb) + 1] if action.verb in KINDS_BY_VERB else name
    if name[0] == "test" or set(up_to_verb) & set(_CHECKING_VERBS.split()):
        return True
    arranges_a_check = action.surely_changes and _only_acts(name, action)
    return name[-1] in _CHECKS.split() and not arranges_a_check
