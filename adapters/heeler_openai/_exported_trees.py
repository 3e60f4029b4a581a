"""WRITE THIS DOCSTRING."""

import json
import re
from collections.abc import Callable, Hashable

from heeler.plugin import Span, ToolRequest, as_text
from heeler_openai._exported_spans import TYPE
from heeler_openai._span_data import tools_of_agent
from heeler_payloads import read_usage
from heeler_payloads.openai_agents import infer_outcome
from heeler_payloads.values import listed

# FORMER MODULE tree: The exported spans of one trace, for what only their places can tell.


class Tree:
    """``spans`` are in start order."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.children: dict[str | None, list[Span]] = {}
        known = {span.id for span in spans}
        for span in spans:
            parent = span.parent_id if span.parent_id in known else None
            self.children.setdefault(parent, []).append(span)

    def of_type(self, kind: str) -> list[Span]:
        return [span for span in self.spans if type_of(span) == kind]

    def nearest(self, wanted: Callable[[Span], bool]) -> dict[str, Span]:
        """Map each span's id to the innermost span around it that is ``wanted``."""
        found: dict[str, Span] = {}
        waiting = list(self.children.get(None, ()))
        while waiting:
            span = waiting.pop()
            children = self.children.get(span.id, [])
            if around := span if wanted(span) else found.get(span.id):
                found.update((child.id, around) for child in children)
            waiting += children
        return found


def type_of(span: Span) -> str | None:
    return span.attributes.get(TYPE)


# FORMER MODULE turns: What the spans of one turn say of each other: usage, the names of calls, and what is hidden.

# The SDK makes no span when the provider runs one of these, and in some versions not for the rest.
_UNTRACED_TOOLS = (
    "web_search", "web_search_preview", "file_search", "code_interpreter", "hosted_mcp",
    "image_generation", "tool_search", "programmatic_tool_calling", "local_shell", "shell",
    "computer_use_preview",
)  # fmt: skip
_UNTRACED_MODEL = (
    "a turn used tokens and has no model call; wrap a custom Model in generation_span()"
)
_LOST_TURNS = "a task used tokens in model calls that are not in the export; export all its spans"


def complete_turns(tree: Tree) -> None:
    """Older versions have no span for a turn, and put its steps right under the agent."""
    for steps in tree.children.values():
        _name_calls(steps)
    _list_tools(tree)
    _raise_errors(tree)
    _lend_usage(tree)
    _judge_unrecorded_replies(tree)
    _find_lost_turns(tree)


def _name_calls(steps: list[Span]) -> None:
    """Name each call as the model did. It hands off by calling a tool, so that is a call too."""
    asked: list[ToolRequest] = []
    for step in steps:
        if step.kind == "llm":
            asked = [call for message in step.output_messages or () for call in message.tool_calls]
        elif type_of(step) == "function":
            namespace, _, name = step.name.rpartition(".")
            names = (step.name, name)
            same = (call for call in asked if call.name in names and call.arguments == step.input)
            if request := next(same, None):
                step.name, step.call_id = request.name, request.id
                asked.remove(request)
            elif namespace and name:  # OpenAI allows no dot in a tool's own name
                step.namespace, step.name = namespace, name
        elif type_of(step) == "handoff":
            _name_handoff(step, [call.name for call in asked])


def _name_handoff(step: Span, asked: list[str]) -> None:
    target = step.attributes.get("to_agent")
    usual = _usual_handoff_name(target)
    if target:
        step.output = json.dumps({"assistant": target})
    step.kind = "tool"
    step.name = asked[0] if asked and usual not in asked else usual if target else step.name


def _usual_handoff_name(target: object) -> str:
    return re.sub(r"\W", "_", f"transfer_to_{target}", flags=re.ASCII).lower()


def _list_tools(tree: Tree) -> None:
    """Take the tools on offer from an agent's span, unless its model calls have the real list."""
    agents = tree.nearest(lambda span: type_of(span) == "agent")
    listing = {agents[s.id].id for s in tree.spans if s.tools_offered and s.id in agents}
    for agent in tree.of_type("agent"):
        tools = tools_of_agent(agent.attributes.get("tools"))
        if tools is not None and agent.id not in listing:
            handoffs = listed(agent.attributes.get("handoffs"))
            agent.tools_offered = [*tools, *map(_usual_handoff_name, handoffs)]


def _raise_errors(tree: Tree) -> None:
    """An error that ends a run is noted on the span that met it, and not on those around it."""
    for span in [*tree.of_type("agent"), *tree.of_type("task")]:
        parts = [s for s in tree.children.get(span.id, ()) if type_of(s) in ("turn", "agent")]
        if span.status == "ok" and parts and parts[-1].status == "error":
            span.status, span.error = "error", parts[-1].error


def _lend_usage(tree: Tree) -> None:
    """The exporter drops a response span's usage, but not that of its turn.

    A turn's usage may or may not include that of the agents that its tools ran.
    """
    turns = tree.nearest(lambda span: type_of(span) == "turn")
    nesting = {turns[s.id].id for s in tree.spans if s.kind == "agent" and s.id in turns}
    for turn in tree.of_type("turn"):
        usage = read_usage(turn.attributes.get("usage"), includes_cache=True)
        if usage is None or not usage.input_tokens:
            continue
        calls = [span for span in tree.children.get(turn.id, ()) if span.kind == "llm"]
        replied = [call for call in calls if call.status != "error"]
        if not calls:
            turn.gaps |= {"model_calls": _UNTRACED_MODEL, "usage": _UNTRACED_MODEL}
        elif len(replied) == 1 and replied[0].usage is None and turn.id not in nesting:
            replied[0].usage = usage


def _find_lost_turns(tree: Tree) -> None:
    """Spans are written as they end, so a rotated log can have a task without its first turns."""
    tasks = tree.nearest(lambda span: type_of(span) == "task")
    turns: dict[str, list[Span]] = {}
    for turn in tree.of_type("turn"):
        if turn.id in tasks:
            turns.setdefault(tasks[turn.id].id, []).append(turn)
    is_traced = any(span.kind == "llm" for span in tree.spans)
    for task in tree.of_type("task"):
        own = turns.get(task.id, [])
        # A resumed run starts at a later turn too, but its task counts only the turns since.
        skips = not own or own[-1].attributes.get("turn") != len(own)
        unaccounted = skips and _tokens(task) > sum(map(_tokens, own))
        if unaccounted or (is_traced and any("model_calls" in turn.gaps for turn in own)):
            task.gaps["steps"] = _LOST_TURNS


def _tokens(span: Span) -> int:
    usage = read_usage(span.attributes.get("usage"))
    return (usage and usage.input_tokens) or 0


def _judge_unrecorded_replies(tree: Tree) -> None:
    """Say what a reply that was not recorded can have asked for, from the agent's tools."""
    agents = tree.nearest(lambda span: type_of(span) == "agent")
    traced = {span.name for span in tree.of_type("function")}
    steps = (s for s in tree.spans if s.kind in ("llm", "tool", "mcp") and s.id in agents)
    last_steps = {agents[step.id].id: step for step in steps}
    for call in tree.spans:
        agent = agents.get(call.id) if call.kind == "llm" and call.status == "ok" else None
        if agent is None or call.output_messages is not None:
            continue
        offered = agent.attributes.get("tools")
        if not isinstance(offered, list):
            continue
        if hidden := [name for name in _UNTRACED_TOOLS if name in offered and name not in traced]:
            call.gaps["steps"] = (
                f"the agent has the tool {hidden[0]}, whose calls an export does not show; "
                "record the run with heeler.capture(), or export result.to_input_list()"
            )
        elif agent.status == "ok" and last_steps[agent.id] is call:
            call.finish_reason = "stop"  # an agent ends like this only if no tool was asked for


# FORMER MODULE pauses: Function spans with no output and no error.
#
# Such a call returned nothing, had its result withheld, or waits for approval and never ran. Only
# what the run did next tells these apart.

_MAY_HAVE_RUN = (
    "the last tool call has no result, so it awaits approval, or it ran, returned None and ended "
    "the run; record the run with heeler.capture()"
)


def settle_silent_calls(tree: Tree) -> None:
    runners = tree.nearest(lambda span: span.kind == "agent") | tree.nearest(_is_task)
    callers = tree.nearest(lambda span: type_of(span) in ("function", "guardrail"))
    threads: dict[str | None, _Thread] = {}
    for span in tree.spans:
        caller, runner = callers.get(span.id), runners.get(span.id)
        # A sub-agent resumes under a new span of the tool that called it.
        thread = threads.setdefault(caller.name if caller else None, _Thread(tree))
        thread.take(span, runner.id if runner else None)
    for thread in threads.values():
        thread.finish()


class _Thread:
    """Follows the runs of one agent. A call that a run leaves silent may be resumed by the next."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._silent: dict[str | None, list[Span]] = {}
        self._begun: set[str | None] = set()
        self._latest: str | None = None

    def take(self, span: Span, runner: str | None) -> None:
        kind, is_fresh = type_of(span), runner not in self._begun
        if span.kind == "llm" or kind == "function":
            self._latest = runner
        if kind == "function":
            if is_fresh:
                self._resume(span, runner)
            if span.status == "ok" and span.output is None:
                self._silent.setdefault(runner, []).append(span)
        elif kind in ("generation", "response", "handoff"):
            self._silent.pop(runner, None)  # the loop went on, so they ran
            self._begun.add(runner)
        elif kind == "turn" and is_fresh and span.attributes.get("turn", 1) != 1:
            self._pass_over(runner)

    def finish(self) -> None:
        """Only the last run's calls can be said to wait, and only if content was recorded."""
        for runner, calls in self._silent.items():
            for call in calls:
                waits = runner == self._latest and call.input is not None
                call.status, call.approved = "paused" if waits else "incomplete", None
                if waits:
                    call.gaps["steps"] = _MAY_HAVE_RUN

    def _resume(self, span: Span, runner: str | None) -> None:
        """A call that runs before its run has asked the model anything was approved."""
        for earlier, calls in reversed(self._silent.items()):
            same = next((call for call in calls if _signature(call) == _signature(span)), None)
            if same and earlier != runner:
                calls.remove(same)
                same.kind = "custom"
                # A tool that holds a sub-agent may only have passed on that agent's pause.
                if span.status != "denied" and span.id not in self._tree.children:
                    span.approved = True
                return

    def _pass_over(self, runner: str | None) -> None:
        """A resumed run goes on to its next turn. The SDK records nothing of a rejection."""
        earlier = next((key for key in reversed(self._silent) if key != runner), runner)
        calls = self._silent.pop(earlier, []) if earlier != runner else []
        for call in calls:
            siblings = self._tree.children.get(call.parent_id, [])
            silent = sum(type_of(s) == "function" and s.output is None for s in siblings)
            is_certain = silent == 1 and call.input is not None
            call.status, call.approved = "denied" if is_certain else "incomplete", None


def _is_task(span: Span) -> bool:
    return type_of(span) == "task"


def _signature(call: Span) -> Hashable:
    return call.name, as_text(call.input)


# FORMER MODULE guardrails: Calls in an export that a tool guardrail blocked, or may have. The SDK marks none of them.


def judge_results(tree: Tree) -> None:
    """A call to an MCP tool that has no ``mcp_data`` never reached its server."""
    calls = [span for span in tree.of_type("function") if span.status == "ok"]
    listings = (span.attributes.get("result") for span in tree.of_type("mcp_tools"))
    on_servers = {str(name) for names in listings for name in listed(names)}
    for call in calls:
        if call.kind != "mcp" and call.name in on_servers and call.output is not None:
            call.status = "denied"
        if call.kind == "mcp" or call.id not in tree.children:  # one with steps inside it did run
            infer_outcome(call)
    _leave_open(tree, {call.call_id for call in calls if call.status == "incomplete"} - {None})


def _leave_open(tree: Tree, call_ids: set[str | None]) -> None:
    """Later prompts repeat the same words as the call's result, and settle no more than they do."""
    for span in tree.spans if call_ids else ():
        for message in span.input_messages or ():
            if message.tool_call_id in call_ids and message.status is None:
                message.status = "running"
