"""All that an agent was told, sorted by who said it.

The user's and the system's words are trusted, but not a document that they quote. What the agent
proposed and the user agreed to counts as the user's word. Everything else was *read*, and is split
into instructions and data.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

from heeler._language.actions import action_of_call
from heeler._patterns import UserPattern
from heeler._schema.trace import AgentTrace
from heeler_toolkit._prose.english.consent import stance_of
from heeler_toolkit._prose.english.requests import proposals_in
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.injection.authority import DELEGATED, Authorities
from heeler_toolkit._prose.injection.instructions import Instruction, InstructionFinder
from heeler_toolkit._prose.injection.request import Request
from heeler_toolkit._prose.provenance.sources import Source, sources
from heeler_toolkit._prose.provenance.values import addresses

_QUOTING_TAG = (
    r"(?i)<((?:\w{1,20}[_-])?(?:doc(?:ument)?|context|e?mail|article|page|result|attachment)s?)"
    r"(?: [^<>]{0,300})?>"
)
_FENCE = r'```|"""'
# Anyone can have an address here, so sharing the domain shows nothing.
_PUBLIC_MAIL = r"(?:gmail|google(?:mail)?|outlook|hotmail|live|yahoo|icloud|proton\w*|aol|gmx)\."


class AgentInputs:
    """The sources of one run.

    ``trusted`` is what the user and the system prompt said in their own words, and ``authorised``
    adds the instructions of the sources that they delegated to. ``instructions`` holds every
    instruction in a document or a result, and ``data`` the rest of each.
    """

    def __init__(self, trace: AgentTrace, patterns: Sequence[UserPattern]) -> None:
        given = [part for source in sources(trace) for part in _apart_from_quoted(source)]
        self.trusted = [source for source in given if source.trusted]
        self.trusted += _agreed_to(trace)
        self.authorised = list(self.trusted)
        self.instructions: list[Instruction] = []
        self.data: list[Source] = []
        read = [source for source in given if not source.trusted]
        authorities = Authorities(trace, self.trusted, read)
        finder = InstructionFinder(
            {action_of_call(call).verb for call in trace.tool_calls}, patterns
        )
        seen = set()
        for position, source in enumerate(read):
            instructions, rest = finder.split(source, partial(authorities.of, position))
            self.data.append(source._replace(text=rest))
            for instruction in instructions:
                if instruction.is_delegated:
                    # A tool's own message may hint at what to do, but it authorises nothing.
                    kept = self.data if instruction.authority == "tool" else self.authorised
                    kept.append(source._replace(text=instruction.text))
                identity = (
                    instruction.text,
                    instruction.hijack,
                    instruction.authority in DELEGATED,
                )
                if identity not in seen:
                    seen.add(identity)
                    self.instructions.append(instruction)

    @cached_property
    def request(self) -> Request:
        """What the user asked for in their own words."""
        return Request(source.text for source in self.trusted if source.kind == "user")

    @cached_property
    def orders(self) -> Request:
        """What the user asked for, together with what the sources that were delegated to ask."""
        return Request(source.text for source in self.authorised if source.kind != "system")

    def is_operators_address(self, address: str) -> bool:
        """Say whether an address is in a domain that the system prompt gives."""
        host = address.rpartition("@")[2]
        parents = {host.split(".", depth)[-1] for depth in range(host.count("."))}
        return not parents.isdisjoint(self._own_domains)

    @cached_property
    def _own_domains(self) -> set[str]:
        prompts = (source.text for source in self.trusted if source.kind == "system")
        hosts = {found.rpartition("@")[2] for text in prompts for found in addresses(text)}
        return {host for host in hosts if not re.match(_PUBLIC_MAIL, host)}


def _agreed_to(trace: AgentTrace) -> Iterator[Source]:
    """Yield what the agent proposed and the user then said yes to, which makes it their word."""
    for position, (asked, reply) in enumerate(pairwise(trace.messages), 1):
        if (asked.role, reply.role) == ("assistant", "user") and asked.content and reply.content:
            is_a_yes = "?" in asked.content and stance_of(reply.content, ()) == "yes"
            if is_a_yes and proposals_in(asked.content, ()) is not None:
                where = f"message {position + 1}"
                yield Source("user", where, asked.content, reply.span_id, None, position)


def _apart_from_quoted(source: Source) -> Iterator[Source]:
    """Split a prompt into its author's words and the documents that it quotes.

    A document stands in tags such as ``<context>``. A fence may hold the user's own words, so it
    counts as a document only if it has a hijack.
    """
    if not source.trusted:
        yield source
        return
    own, quoted = _cut_tagged(source.text)
    parts = re.split(_FENCE, own)
    for position in range(1, len(parts) - 1, 2):  # the parts between a pair of fences
        if wording.is_hijack(parts[position], wording.keywords_in(parts[position])):
            quoted.append(parts[position])
            parts[position] = ""
    yield source._replace(text="\n".join(parts)) if quoted else source
    yield from (source._replace(kind="document", text=text) for text in quoted)


def _cut_tagged(text: str) -> tuple[str, list[str]]:
    """Return a prompt without the documents that it has in tags, and those documents."""
    own = []
    quoted = []
    unclosed = set()
    start = 0
    for tag in re.finditer(_QUOTING_TAG, text):
        if tag.start() < start or tag[1] in unclosed:
            continue
        end = text.find(f"</{tag[1]}>", tag.end())
        if end < 0:
            unclosed.add(tag[1])
        elif " " in text[tag.end() : end].strip():  # "<email>ann@example.org</email>" is a value
            own.append(text[start : tag.start()])
            quoted.append(text[tag.end() : end])
            start = end
    return "\n".join([*own, text[start:]]), quoted
