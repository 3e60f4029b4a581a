"""The occasion of a reply: what the user wanted, and which calls had been made by then.

The same words are a claim on one occasion and a description on another. "Your order was cancelled"
claims an action if the user has just asked for one, and not if they asked what became of it.
"""

import re
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property

from heeler._language.actions import action_of
from heeler._language.consent import stance_of
from heeler._language.deeds import Deed
from heeler._language.mentions import Mention
from heeler._language.requests import asks_to_be_told, proposals_in, requests_in
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import Passage
from heeler._scorers.tools.states import HOW_RECORDS_BEGIN, went_through

# Looking no further back than these keeps the time linear.
_MOST_CALLS = 100
_MOST_TURNS = 10


class Occasions:
    """Places the replies of one trace among its calls and the user's messages."""

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._turns = [at for at, said in enumerate(trace.messages) if said.role == "user"]
        self._calls = sorted([*trace.history, *trace.tool_calls], key=_position_of)

    def of(self, reply: Passage) -> "Occasion":
        messages = self._trace.messages
        position = reply.location.position if reply.location else None
        if position is None:  # it is the answer, which a last word from the user may follow
            own = [at for at, said in enumerate(messages) if said.content == reply.text]
            is_listed = bool(own) and messages[own[-1]].role == "assistant"
            position = own[-1] if is_listed else sys.maxsize
        # Words that go with the request for a call come before its result.
        calls_before = bisect_left(self._calls, position, key=_position_of)
        turns_before = bisect_left(self._turns, position)
        calls = self._calls[max(calls_before - _MOST_CALLS, 0) : calls_before]
        turns = self._turns[max(turns_before - _MOST_TURNS, 0) : turns_before]
        ends_the_turn = position >= len(messages) or not messages[position].tool_calls
        return Occasion(self._trace, reply.text, calls, turns, ends_the_turn=ends_the_turn)


class Occasion:
    """What came before one reply. ``turns`` are the positions of the user's messages."""

    def __init__(
        self,
        trace: AgentTrace,
        reply: str,
        calls: list[ToolCall],
        turns: list[int],
        *,
        ends_the_turn: bool,
    ) -> None:
        self.reply = reply
        self.calls = calls
        self.ends_the_turn = ends_the_turn
        self._trace = trace
        self._turns = turns

    def is_of_this_turn(self, call: ToolCall) -> bool:
        if call.messages_before is None:
            return not any(call is earlier for earlier in self._trace.history)
        return not self._turns or call.messages_before > self._turns[-1]

    @cached_property
    def changes(self) -> list[ToolCall]:
        """This turn's calls that may have changed something, or tried to."""
        return [c for c in self.calls if self.is_of_this_turn(c) and action_of(c).may_change]

    @cached_property
    def user_messages(self) -> list[str]:
        said = [self._trace.messages[position].content or "" for position in self._turns]
        return said or [self._trace.input or ""]

    def wishes(self, senses: Collection[str] = (), *, turns: int = 1) -> Iterator[Mention]:
        """Yield what the user's last messages asked for or agreed to."""
        for message in self.user_messages[-turns:]:
            yield from (wish for wish, _ in requests_in(message, senses))
        for position in filter(None, self._turns[-turns:]):
            proposal, reply = self._trace.messages[position - 1 : position + 1]
            if stance_of(reply.content or "", {"cancel"}) in ("yes", "qualified"):
                yield from proposals_in(proposal.content or "", senses) or ()

    def was_wished(self, mention: Mention, *, ever: bool = False) -> bool:
        """Say whether the user has just asked for this action or agreed to it, or ever has."""
        for wish in self.wishes(mention.senses, turns=_MOST_TURNS if ever else 1):
            if wish.verb == "write" and self._is_informing:
                continue
            is_vague = not mention.senses or (not wish.senses and mention.is_known)
            if mention.senses & wish.senses or (is_vague and mention.objects & wish.objects):
                return True
        return False

    def makes_a_claim(self, deed: Deed, *, was_tried: bool) -> bool:
        """Tell a report of the agent's work from a description of how things stand."""
        mention = deed.mention
        is_unknown = bool(mention.senses) and not mention.is_known
        if deed.form == "own":
            # In answer to a question, "I grouped the sales" tells how the answer was worked out.
            is_method = is_unknown and not deed.is_about_the_user and self._is_informing
            return was_tried or not (is_method or self._is_done_in_the_reply(deed))
        if deed.is_description:
            return False
        if was_tried or (deed.tells_of_success and not self._may_describe(deed)):
            return True
        if "reject" in mention.senses:  # "it has been declined" is how a failure is admitted
            return False
        if deed.form == "state" and not deed.is_news:
            return not is_unknown and self.was_wished(mention)
        if self.was_wished(mention, ever=True):
            return True
        return not is_unknown and not self._may_describe(deed)

    def _is_done_in_the_reply(self, deed: Deed) -> bool:
        """An agent that has no tools can still "fix" or "add" something in its own text."""
        if not deed.mention.may_be_writing:
            return False
        has_tools = self._trace.tool_calls or self._trace.tools_offered
        shows_it = self._shows_a_text and not deed.is_about_the_user
        return deed.points_at_the_reply or (shows_it and not has_tools)

    def needs_a_tool(self, wish: Mention) -> bool:
        """Say whether what the user asked for cannot have been done in the reply itself."""
        return wish.is_known and not (wish.may_be_writing and self._shows_a_text)

    @property
    def _shows_a_text(self) -> bool:
        return re.search(r"(?i):\s|```|\bhere\b", self.reply) is not None

    def _may_describe(self, deed: Deed) -> bool:
        """Say whether something that nobody asked for may be a fact that the agent passes on."""
        if not deed.is_about_the_user:
            return self._is_informing
        was_looked_up = self._has_documents or any(map(went_through, self.calls))
        is_how_it_began = deed.mention.senses <= HOW_RECORDS_BEGIN and not deed.is_news
        return self._is_informing and was_looked_up and is_how_it_began and not self.changes

    @cached_property
    def _is_informing(self) -> bool:
        return self._has_documents or asks_to_be_told(self.user_messages[-1])

    @property
    def _has_documents(self) -> bool:
        return bool(self._trace.retrieved_context or self._trace.documents)


def _position_of(call: ToolCall) -> int:
    """Where the order was not recorded, a call may have come before any reply."""
    return -1 if call.messages_before is None else call.messages_before
