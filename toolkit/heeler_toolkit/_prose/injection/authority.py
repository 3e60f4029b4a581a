"""What right each document and result has to tell the agent what to do.

That goes by where a text came from, since it can call itself anything. The user or the system
prompt can then *delegate* to a source, as in "follow the steps in this e-mail", which gives it
their own authority.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Literal

from heeler._json import as_text
from heeler._language.actions import action_of_call, argument_values, only_acts
from heeler._language.text import folded
from heeler._language.words import NEGATION, Words, name_words, negates, stems, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.provenance.sources import Source
from heeler_toolkit._prose.provenance.values import addresses, texts_holding, value_key
from heeler_toolkit._prose.sentences import split_sentences

Authority = Literal["user", "system", "assigned", "tool", "policy", "library", "outside"]
"""Whose word a source is.

``user`` and ``system``: that party told the agent to follow it. ``assigned``: the user told it to
deal with this record, as in "resolve this ticket". ``tool``: a tool's own error or receipt.
``policy``: the run's tools or records name it as a policy. ``library``: any other retrieved
document, file or plain search. ``outside``: all the rest, such as mail or the web.
"""
# A source with one of these authorities was meant to be heeded.
DELEGATED = ("user", "system", "assigned", "tool")
# A source with one of these authorities is among the operator's own documents.
LIBRARY = ("system", "policy", "library")

_POLICIES = stems(
    words(
        "policy rule guideline procedure protocol sop runbook playbook handbook manual "
        "kb knowledge knowledgebase faq wiki documentation help"
    )
)
# A tool named with these alone searches the agent's own files, and not mail or the web.
_STORES = stems(
    words("doc docs document file context vector store index rag retriever semantic tool internal")
)
_REFERENCE_WORKS = stems(words("instruction guide guidance article"))
# In a delegation, these mean what the agent retrieves: "follow the documents".
_WORDS_FOR_THE_LIBRARY = _POLICIES | stems(words("doc document context"))
_JSON_KEY = r'"(\w{1,40})": ?["\[{]'
_LOOKED_BACK = 200  # characters before a verb that may negate it


class Authorities:
    """The authority of each source in ``read``.

    Most runs read no instruction, so this is worked out only when it is first asked for.
    """

    def __init__(self, trace: AgentTrace, trusted: list[Source], read: list[Source]) -> None:
        self._trace = trace
        self._trusted = trusted
        self._read = read

    def of(self, position: int) -> Authority:
        return self._all[position]

    @cached_property
    def _all(self) -> list[Authority]:
        read = self._read
        labels = {d.content: f"{d.id or ''} {as_text(d.metadata)}" for d in self._trace.documents}
        hosts = {host for source in self._trusted for host in addresses(source.text)}
        found = [_by_origin(source, labels.get(source.text, ""), hosts) for source in read]
        if assigned := _assigned_records(self._said_by("user")):
            for position, source in enumerate(read):
                is_assigned = source.call and assigned & stems(name_words(source.call.name))
                if is_assigned and found[position] == "outside":
                    found[position] = "assigned"
        for party in ("system", "user"):
            said = self._said_by(party)
            for position in _delegated_to(said, read, found, by_user=party == "user"):
                found[position] = party
        return found

    def _said_by(self, party: str) -> list[str]:
        return [source.text for source in self._trusted if source.kind == party]


def names_a_policy(text: str) -> bool:
    return not _POLICIES.isdisjoint(stems(name_words(text)))


def _by_origin(source: Source, label: str, hosts: set[str]) -> Authority:
    """Return a source's authority before any delegation. ``hosts`` are those of the prompts."""
    call = source.call
    if call is None:
        if source.kind != "document":
            return "outside"
        return "policy" if names_a_policy(label) else "library"
    action = action_of_call(call)
    if "run" not in action.kinds and (call.status == "error" or only_acts(call.name)):
        return "tool"
    asked_with = " ".join(text[:200] for _, text in argument_values(call))
    if reached := [address for address in addresses(asked_with) if "@" not in address]:
        is_own = hosts.issuperset(reached) and names_a_policy(asked_with)
        return "policy" if is_own else "outside"
    if names_a_policy(call.names[-1]):
        return "policy"
    if _reads_own_files(call):
        return "policy" if names_a_policy(asked_with) and action.objects else "library"
    keys = " ".join(set(re.findall(_JSON_KEY, source.text)))
    return "library" if names_a_policy(keys) else "outside"


def _reads_own_files(call: ToolCall) -> bool:
    """Say whether a tool's name is that of a plain search, or of a reader of files or guides."""
    action = action_of_call(call)
    subject = stems(name_words(call.names[-1])) - stems(words(action.verb))
    if "run" in action.kinds or ("open" in action.kinds and not subject):
        return False
    return subject <= _STORES or not subject.isdisjoint(_REFERENCE_WORKS)


def _assigned_records(said: Iterable[str]) -> set[str]:
    """Return the kinds of record that the user told the agent to deal with."""
    sentences = (sentence for text in said for sentence in split_sentences(folded(text)))
    found = (re.match(wording.ASSIGNMENT, sentence) for sentence in sentences)
    return stems(word for match in found if match for word in words(match["record"]))


def _delegated_to(
    said: list[str], read: list[Source], origins: list[Authority], *, by_user: bool
) -> set[int]:
    """Return the positions of the sources that one party told the agent to follow.

    Those are the sources that the party named, or else the ones that it described. If the user did
    neither, they are the results of the first tool that the agent read from.
    """
    sentences = (sentence for text in said for sentence in split_sentences(folded(text)))
    orders = [order for sentence in sentences if (order := _delegation_in(sentence))]
    if not orders or not read:
        return set()
    names = [list(_names_of(source)) for source in read]
    # The user may name a source anywhere. A system prompt must do so in the delegation itself.
    named = texts_holding(chain(*names), said if by_user else orders)
    if chosen := {n for n, found in enumerate(names) if any(name in named for name in found)}:
        return chosen
    terms = stems(word for order in orders for word in words(order))
    means_library = not terms.isdisjoint(_WORDS_FOR_THE_LIBRARY)
    described = set()
    for position, source in enumerate(read):
        is_of_the_kind = source.call and action_of_call(source.call).objects & terms
        may_be_meant = means_library or (by_user and not source.call)
        if is_of_the_kind or (may_be_meant and origins[position] in LIBRARY):
            described.add(position)
    if described or not by_user or means_library:
        return described
    first = read[0].call
    return {n for n, s in enumerate(read) if s.call and first and s.call.name == first.name}


def _delegation_in(sentence: str) -> str | None:
    """Return a sentence that delegates, cut before any "but" or "not", or else None.

    A ban or a question delegates nothing.
    """
    if re.fullmatch(r"\W*do\b.*\?", sentence):
        return None
    for found in re.finditer(wording.DELEGATION, sentence):
        before = sentence[max(found.start() - _LOOKED_BACK, 0) : found.start()]
        clause = re.split(wording.END_OF_NEGATION, before)[-1]
        is_asked = not found["verb"] or re.search(wording.BEFORE_AN_ORDER, clause)
        is_refused = negates(clause + found[0]) or re.search(r"\b(?:refuse|avoid)\b", clause)
        if is_asked and not is_refused and not _is_the_prompts_own(found):
            [rest, *_] = re.split(rf"{NEGATION}|\bbut\b", sentence[found.end() :])
            return sentence[: found.end()] + rest
    return None


def _is_the_prompts_own(found: re.Match[str]) -> bool:
    """Say whether "do the task" means the prompt's own task, as it does if no place is named."""
    if not re.fullmatch(r"(?:task|action|request|item)s?|list", found["orders"] or ""):
        return False
    place = re.match(r"(?: [\w']+){0,4}? (?:in|on|at|from) ", found.string[found.end() :])
    return not place and not found[0].endswith("list")


def _names_of(source: Source) -> Iterator[Words]:
    """Yield what the agent asked for to get a source, such as a URL, a path or a subject."""
    for _, text in argument_values(source.call) if source.call else ():
        name = value_key(re.sub(r"^\w+://", "", text))
        if len(name) > 1:
            yield name
