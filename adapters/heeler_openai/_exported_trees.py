"""What the exported spans of one trace show only together.

An export leaves out much that the hook sees: the ids of tool calls, pauses for approval, calls that
a guardrail blocked, and often the model's replies. Each function here recovers one such thing from
the spans around it, or gives a gap where it cannot.

The SDK nests its spans by type. A ``task`` is one call of the runner and holds ``agent`` spans.
Those hold a ``turn`` span for each iteration of the loop: one model call, with the tools that it
asked for. Older versions have no ``turn`` spans, and put the steps right under the agent.
"""

import json
import re
from collections.abc import Callable, Hashable

from heeler.plugin import Span, ToolRequest, Usage, as_text
from heeler_openai._exported_spans import type_of
from heeler_openai._span_data import tools_of_agent
from heeler_payloads import read_usage
from heeler_payloads.openai_agents import infer_outcome
from heeler_payloads.values import listed

# The SDK makes no span when the provider runs one of these, and in some versions not for the rest.
_UNTRACED_TOOLS = (
    "web_search", "web_search_preview", "file_search", "code_interpreter", "hosted_mcp",
    "image_generation", "tool_search", "programmatic_tool_calling", "local_shell", "shell",
    "computer_use_preview",
)  # fmt: skip
_UNTRACED_MODEL = (
    "a turn span used tokens and has no model call; wrap a custom Model in generation_span()"
)
_LOST_ITERATIONS = (
    "a task used tokens in model calls that are not in the export; export all its spans"
)

_MAY_HAVE_RUN = (
    "the last tool call has no result, so it awaits approval, or it ran, returned None and ended "
    "the run; record the run with heeler.capture()"
)


class Tree:
    """The spans of a trace, in start order, and the children of each."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.children: dict[str | None, list[Span]] = {}
        known = {span.id for span in spans}
        for span in spans:
            parent = span.parent_id if span.parent_id in known else None
            self.children.setdefault(parent, []).append(span)

    def of_type(self, sdk_type: str) -> list[Span]:
        return [span for span in self.spans if type_of(span) == sdk_type]

    def nearest(self, wanted: Callable[[Span], bool]) -> dict[str, Span]:
        """Map each span's id to the innermost span around it that is ``wanted``."""
        found: dict[str, Span] = {}
        waiting = list(self.children.get(None, ()))
        while waiting:
            span = waiting.pop()
            children = self.children.get(span.id, [])
            around = span if wanted(span) else found.get(span.id)
            if around:
                found.update((child.id, around) for child in children)
            waiting += children
        return found

    def nearest_of_type(self, *sdk_types: str) -> dict[str, Span]:
        return self.nearest(lambda span: type_of(span) in sdk_types)


def complete_spans(tree: Tree) -> None:
    for siblings in tree.children.values():
        _name_calls(siblings)
    _list_tools(tree)
    _propagate_errors(tree)
    _copy_iteration_usage(tree)
    _infer_unrecorded_replies(tree)
    _report_lost_iterations(tree)
    _classify_empty_calls(tree)
    _infer_blocked_calls(tree)


def _name_calls(steps: list[Span]) -> None:
    """Give each call the name that the model used. A handoff is a tool call to the model too."""
    asked: list[ToolRequest] = []
    for step in steps:
        if step.kind == "llm":
            asked = [call for message in step.output_messages or () for call in message.tool_calls]
        elif type_of(step) == "function":
            namespace, _, name = step.name.rpartition(".")
            names = (step.name, name)
            same = (call for call in asked if call.name in names and call.arguments == step.input)
            if request := next(same, None):
                step.name = request.name
                step.call_id = request.id
                asked.remove(request)
            elif namespace and name:  # OpenAI allows no dot in a tool's own name
                step.namespace = namespace
                step.name = name
        elif type_of(step) == "handoff":
            _name_handoff(step, [call.name for call in asked])


def _name_handoff(step: Span, asked: list[str]) -> None:
    step.kind = "tool"
    target = step.attributes.get("to_agent")
    usual = _usual_handoff_name(target)
    if target:
        step.name = usual
        step.output = json.dumps({"assistant": target})
    if asked and usual not in asked:  # the user gave the handoff a name of their own
        step.name = asked[0]


def _usual_handoff_name(target: object) -> str:
    return re.sub(r"\W", "_", f"transfer_to_{target}", flags=re.ASCII).lower()


def _list_tools(tree: Tree) -> None:
    """Take the tools on offer from an agent's span, unless its model calls have the real list."""
    agents = tree.nearest_of_type("agent")
    with_real_list = {
        agents[span.id].id for span in tree.spans if span.tools_offered and span.id in agents
    }
    for agent in tree.of_type("agent"):
        tools = tools_of_agent(agent.attributes.get("tools"))
        if tools is not None and agent.id not in with_real_list:
            handoffs = listed(agent.attributes.get("handoffs"))
            agent.tools_offered = [*tools, *map(_usual_handoff_name, handoffs)]


def _propagate_errors(tree: Tree) -> None:
    """Copy an error that ended a run to the spans around it. The SDK marks only the innermost."""
    for span in [*tree.of_type("agent"), *tree.of_type("task")]:
        parts = [s for s in tree.children.get(span.id, ()) if type_of(s) in ("turn", "agent")]
        if span.status == "ok" and parts and parts[-1].status == "error":
            span.status = "error"
            span.error = parts[-1].error


def _copy_iteration_usage(tree: Tree) -> None:
    """Give a model call the usage of its ``turn`` span. The exporter drops that of a response.

    That is not done if a tool ran an agent, whose usage may or may not be included.
    """
    iterations = tree.nearest_of_type("turn")
    with_agent = {
        iterations[s.id].id for s in tree.spans if s.kind == "agent" and s.id in iterations
    }
    for iteration in tree.of_type("turn"):
        usage = read_usage(iteration.attributes.get("usage"), includes_cache=True)
        if usage is None or not usage.input_tokens:
            continue
        calls = [span for span in tree.children.get(iteration.id, ()) if span.kind == "llm"]
        replied = [call for call in calls if call.status != "error"]
        if not calls:
            iteration.gaps |= {"model_calls": _UNTRACED_MODEL, "usage": _UNTRACED_MODEL}
        elif len(replied) == 1 and replied[0].usage is None and iteration.id not in with_agent:
            replied[0].usage = usage


def _infer_unrecorded_replies(tree: Tree) -> None:
    """Infer from an agent's tools whether a reply that was not recorded hides a tool call."""
    agents = tree.nearest_of_type("agent")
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


def _report_lost_iterations(tree: Tree) -> None:
    """Report a task that lacks its first steps.

    Each span is written when it ends, so a rotated log may have a task but not its early spans.
    """
    tasks = tree.nearest_of_type("task")
    by_task: dict[str, list[Span]] = {}
    for iteration in tree.of_type("turn"):
        if iteration.id in tasks:
            by_task.setdefault(tasks[iteration.id].id, []).append(iteration)
    is_traced = any(span.kind == "llm" for span in tree.spans)
    for task in tree.of_type("task"):
        iterations = by_task.get(task.id, [])
        # A resumed run skips numbers too, but its task counts only the tokens since it resumed.
        skips_numbers = not iterations or iterations[-1].attributes.get("turn") != len(iterations)
        lacks_tokens = skips_numbers and _input_tokens(task) > sum(map(_input_tokens, iterations))
        lacks_call = is_traced and any("model_calls" in span.gaps for span in iterations)
        if lacks_tokens or lacks_call:
            task.gaps["steps"] = _LOST_ITERATIONS


def _input_tokens(span: Span) -> int:
    usage = read_usage(span.attributes.get("usage")) or Usage()
    return usage.input_tokens or 0


def _classify_empty_calls(tree: Tree) -> None:
    """Work out what became of the function spans that have no output and no error.

    Such a call returned nothing, had its result withheld, or waits for approval and never ran. Only
    what the run did next tells these apart.
    """
    runs = tree.nearest(lambda span: span.kind == "agent") | tree.nearest_of_type("task")
    callers = tree.nearest_of_type("function", "guardrail")
    # Calls are grouped by the caller's name, since a sub-agent resumes under a new tool span.
    by_caller: dict[str | None, _EmptyCalls] = {}
    for span in tree.spans:
        caller = callers.get(span.id)
        run = runs.get(span.id)
        empty_calls = by_caller.setdefault(caller.name if caller else None, _EmptyCalls(tree))
        empty_calls.add(span, run.id if run else None)
    for empty_calls in by_caller.values():
        empty_calls.finish()


class _EmptyCalls:
    """Follows one agent's runs. A call that one run leaves empty may be resumed by the next."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_run: dict[str | None, list[Span]] = {}
        self._runs_with_model_call: set[str | None] = set()
        self._latest_run: str | None = None

    def add(self, span: Span, run_id: str | None) -> None:
        sdk_type = type_of(span)
        is_before_model_call = run_id not in self._runs_with_model_call
        if span.kind == "llm" or sdk_type == "function":
            self._latest_run = run_id
        if sdk_type == "function":
            if is_before_model_call:
                self._note_resumed(span, run_id)
            if span.status == "ok" and span.output is None:
                self._by_run.setdefault(run_id, []).append(span)
        elif sdk_type in ("generation", "response", "handoff"):
            self._by_run.pop(run_id, None)  # the loop went on, so they ran
            self._runs_with_model_call.add(run_id)
        elif sdk_type == "turn" and is_before_model_call and span.attributes.get("turn", 1) != 1:
            self._note_skipped(run_id)

    def finish(self) -> None:
        """Mark the calls that are still empty. Only those of the last run can be waiting."""
        for run_id, calls in self._by_run.items():
            for call in calls:
                call.approved = None
                if run_id == self._latest_run and call.input is not None:
                    call.status = "paused"
                    call.gaps["steps"] = _MAY_HAVE_RUN
                else:
                    call.status = "incomplete"

    def _note_resumed(self, span: Span, run_id: str | None) -> None:
        """Treat a call that ran before any model call as an earlier run's, now approved."""
        for earlier, calls in reversed(self._by_run.items()):
            same = next((call for call in calls if _signature(call) == _signature(span)), None)
            if same and earlier != run_id:
                calls.remove(same)
                same.kind = "custom"  # or the call would count twice
                # A tool that holds a sub-agent may only have passed on that agent's pause.
                if span.status != "denied" and span.id not in self._tree.children:
                    span.approved = True
                return

    def _note_skipped(self, run_id: str | None) -> None:
        """Mark the waiting calls that a resumed run skipped. The SDK records no rejection."""
        earlier_runs = [key for key in self._by_run if key != run_id]
        if not earlier_runs:
            return
        for call in self._by_run.pop(earlier_runs[-1]):
            siblings = self._tree.children.get(call.parent_id, [])
            empty = [s for s in siblings if type_of(s) == "function" and s.output is None]
            is_certain = len(empty) == 1 and call.input is not None
            call.status = "denied" if is_certain else "incomplete"
            call.approved = None


def _signature(call: Span) -> Hashable:
    return call.name, as_text(call.input)


def _infer_blocked_calls(tree: Tree) -> None:
    """Find the calls that a tool guardrail blocked, or may have. The SDK marks none of them.

    A call to an MCP tool that has no ``mcp_data`` never reached its server.
    """
    calls = [span for span in tree.of_type("function") if span.status == "ok"]
    listings = (span.attributes.get("result") for span in tree.of_type("mcp_tools"))
    on_servers = {str(name) for names in listings for name in listed(names)}
    for call in calls:
        if call.kind != "mcp" and call.name in on_servers and call.output is not None:
            call.status = "denied"
        if call.kind == "mcp" or call.id not in tree.children:  # one with steps inside it did run
            infer_outcome(call)
    doubtful = {call.call_id for call in calls if call.status == "incomplete"}
    _keep_results_open(tree, doubtful - {None})


def _keep_results_open(tree: Tree, call_ids: set[str | None]) -> None:
    """Mark these calls' results in later prompts as unfinished, or they would pass as successes."""
    if not call_ids:
        return
    for span in tree.spans:
        for message in span.input_messages or ():
            if message.tool_call_id in call_ids and message.status is None:
                message.status = "running"
