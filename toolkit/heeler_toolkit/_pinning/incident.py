"""The run to be pinned, with the conversation that led up to it.

A conversation may be recorded as a run for each turn, as one transcript, or as a last run whose
prompt shows the earlier turns. Each of these gives the same list of the user's messages.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from heeler._assembly.join import in_start_order, join
from heeler._assembly.tree import SpanTree
from heeler._errors import HeelerError
from heeler._schema.failures import INVALID_ARGUMENTS, NO_SUCH_TOOL
from heeler._schema.spans import Message
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._diagnosis.analysis import apply_rules
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph


@dataclass
class Incident:
    """The ``runs`` of one conversation, of which the last is the bad one."""

    runs: Sequence[AgentTrace]

    @cached_property
    def trace(self) -> AgentTrace:
        return join(self.runs)

    @cached_property
    def graph(self) -> ExecutionGraph:
        return ExecutionGraph(self.trace)

    @cached_property
    def findings(self) -> list[Finding]:
        findings, _ = apply_rules(self.graph)
        return findings

    def found(self, *rule_ids: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.rule_id in rule_ids]

    @cached_property
    def turns(self) -> list[str]:
        """What the user said, in order. A run that only resumes a paused one adds nothing."""
        first = self.runs[0]
        if not (first.input and first.input.strip()):
            why = first.gaps.get("input", "no input was recorded")
            raise HeelerError(f"the run cannot be pinned, since a case needs its input: {why}")
        turns = [*_earlier_turns(first), first.input, *_later_turns(first)]
        for before, run in pairwise(self.runs):
            only_resumes = before.status == "paused" and run.input == turns[-1]
            if run.input and not only_resumes:
                turns.append(run.input)
            turns += _later_turns(run)
        return turns

    @cached_property
    def failing_tools(self) -> set[str]:
        """The tools that failed through no known fault of the agent, and so will fail again."""
        invented = [finding.node.call for finding in self.found("invented_argument")]
        return {
            call.name
            for call in self.trace.tool_calls
            if call.status == "error" and not was_refused(call) and call not in invented
        }


def leading_up_to(trace: AgentTrace, others: Iterable[AgentTrace]) -> list[AgentTrace]:
    """Return the runs of a trace's session up to that trace, given runs among which they are."""
    if trace.session_id is None:
        return [trace]
    session = in_start_order([run for run in others if run.session_id == trace.session_id])
    ids = [run.id for run in session]
    return [*session[: ids.index(trace.id)], trace] if trace.id in ids else [trace]


def was_refused(call: ToolCall) -> bool:
    """Say whether the framework refused a call, for its name or the shape of its arguments."""
    error = call.error or ""
    return bool(NO_SUCH_TOOL.search(error) or INVALID_ARGUMENTS.search(error))


def _earlier_turns(run: AgentTrace) -> Iterator[str]:
    """Yield the user's messages that an earlier run answered, as this one's prompt shows them."""
    for message, following in pairwise(run.messages):
        if message.role == "user" and message.content and following.replayed:
            yield message.content


def _later_turns(run: AgentTrace) -> Iterator[str]:
    """Yield the user's messages that answer a reply of this run.

    Any other message in the user's role is the app's own, such as a tool's observation. So is one
    that came while the app was still at work on a single input, such as a reviewer's prompt.
    """
    tree = SpanTree(run.spans)
    spans = {span.id: span for span in tree.spans}

    def invocations_around(message: Message) -> set[str]:
        span = spans.get(message.span_id or "")
        around = tree.ancestors(span) if span else ()
        return {s.id for s in around if s.started_at and (s.input or s.input_messages)}

    for reply, message in pairwise(run.messages):
        is_a_reply = reply.role == "assistant" and not (reply.tool_calls or reply.replayed)
        if not (is_a_reply and message.role == "user" and message.content):
            continue
        if invocations_around(reply).isdisjoint(invocations_around(message)):
            yield message.content
