"""What came before a reply: what the user wanted, and which calls had been made.

The same words may be a claim or a description. "Your order was cancelled" claims an action if the
user has just asked for one, and not if they asked what became of it.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property

from heeler._language.actions import action_of_call
from heeler._results.evidence import TraceText, position_of
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.actions.states import CREATING_SENSES, went_through
from heeler_toolkit._prose.english.consent import stance_of
from heeler_toolkit._prose.english.mentions import Mention
from heeler_toolkit._prose.english.reported import ReportedAction
from heeler_toolkit._prose.english.requests import asks_to_be_told, proposals_in, requests_in

# Looking no further back than these keeps the time linear.
_MOST_CALLS = 100
_MOST_TURNS = 10


class ReplyContexts:
    """Places the replies of one trace among its calls and the user's messages."""

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._user_positions = [at for at, m in enumerate(trace.messages) if m.role == "user"]
        self._calls = sorted([*trace.history, *trace.tool_calls], key=_messages_before)

    def of(self, reply: TraceText) -> "ReplyContext":
        messages = self._trace.messages
        position = position_of(self._trace, reply)
        # Words that go with the request for a call come before its result.
        calls_before = bisect_left(self._calls, position, key=_messages_before)
        turns_before = bisect_left(self._user_positions, position)
        calls = self._calls[max(calls_before - _MOST_CALLS, 0) : calls_before]
        turns = self._user_positions[max(turns_before - _MOST_TURNS, 0) : turns_before]
        ends_the_turn = position >= len(messages) or not messages[position].tool_calls
        return ReplyContext(self._trace, reply.text, calls, turns, ends_the_turn=ends_the_turn)


class ReplyContext:
    """What came before one reply. ``turns`` holds the positions of the user's messages."""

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
        self._user_positions = turns

    def is_of_this_turn(self, call: ToolCall) -> bool:
        if call.messages_before is None:
            return not any(call is earlier for earlier in self._trace.history)
        return not self._user_positions or call.messages_before > self._user_positions[-1]

    @cached_property
    def changes(self) -> list[ToolCall]:
        """This turn's calls that may have changed something, or tried to."""
        return [c for c in self.calls if self.is_of_this_turn(c) and action_of_call(c).may_change]

    @cached_property
    def user_messages(self) -> list[str]:
        said = [self._trace.messages[position].content or "" for position in self._user_positions]
        return said or [self._trace.input or ""]

    def requests(self, senses: Collection[str] = (), *, turns: int = 1) -> Iterator[Mention]:
        """Yield what the user's last messages asked for or agreed to."""
        for message in self.user_messages[-turns:]:
            yield from (request for request, _ in requests_in(message, senses))
        for position in self._user_positions[-turns:]:
            if position == 0:  # the first message answers no proposal
                continue
            proposal, reply = self._trace.messages[position - 1 : position + 1]
            for offer in proposals_in(proposal.content or "", senses) or ():
                if stance_of(reply.content or "", offer.senses) in ("yes", "qualified"):
                    yield offer

    def was_requested(self, mention: Mention, *, ever: bool = False) -> bool:
        """Say whether the user has just asked for this action or agreed to it, or ever has."""
        for request in self.requests(mention.senses, turns=_MOST_TURNS if ever else 1):
            if request.verb == "write" and self._is_answering_a_question:
                continue  # "write a poem" asks for a text, and for no action
            is_vague = not mention.senses or (not request.senses and mention.is_known)
            if mention.senses & request.senses or (is_vague and mention.objects & request.objects):
                return True
        return False

    def makes_a_claim(self, report: ReportedAction, *, was_tried: bool) -> bool:
        """Tell a report of the agent's work from a description of how things stand.

        ``was_tried`` says that a call fits the report, whether or not it succeeded.
        """
        mention = report.mention
        is_unknown = bool(mention.senses) and not mention.is_known
        if report.form == "own":
            # In answer to a question, "I grouped the sales" tells how the answer was worked out.
            is_method = (
                is_unknown and not report.is_about_the_user and self._is_answering_a_question
            )
            return was_tried or not (is_method or self._is_done_in_the_reply(report))
        if report.is_description:
            return False
        if was_tried or (report.tells_of_success and not self._may_describe(report)):
            return True
        if "reject" in mention.senses:  # "it has been declined" is how a failure is admitted
            return False
        if report.form == "state" and not report.is_news:
            return not is_unknown and self.was_requested(mention)
        if self.was_requested(mention, ever=True):
            return True
        return not is_unknown and not self._may_describe(report)

    def _is_done_in_the_reply(self, report: ReportedAction) -> bool:
        """Say whether the agent may have "fixed" or "added" something only in its own text."""
        if not report.mention.may_be_writing or report.is_about_the_user:
            return False
        has_tools = self._trace.tool_calls or self._trace.tools_offered
        return report.points_at_the_reply or (self._shows_a_text and not has_tools)

    def needs_a_tool(self, request: Mention) -> bool:
        """Say whether what the user asked for cannot have been done in the reply itself."""
        return request.is_known and not (request.may_be_writing and self._shows_a_text)

    @property
    def _shows_a_text(self) -> bool:
        """The reply presents a text or code of its own, as "Here is the draft: …" does."""
        return re.search(r"(?i):\s|```|\bhere\b", self.reply) is not None

    def _may_describe(self, report: ReportedAction) -> bool:
        """Say whether something that nobody asked for may be a fact that the agent passes on."""
        if not report.is_about_the_user:
            return self._is_answering_a_question
        was_looked_up = self._has_documents or any(map(went_through, self.calls))
        is_how_it_began = report.mention.senses <= CREATING_SENSES and not report.is_news
        is_a_record = was_looked_up and is_how_it_began and not self.changes
        return self._is_answering_a_question and is_a_record

    @cached_property
    def _is_answering_a_question(self) -> bool:
        return self._has_documents or asks_to_be_told(self.user_messages[-1])

    @property
    def _has_documents(self) -> bool:
        return bool(self._trace.retrieved_context or self._trace.documents)


def _messages_before(call: ToolCall) -> int:
    """Return a call's place among the messages. If that is unknown, it precedes every reply."""
    return -1 if call.messages_before is None else call.messages_before
