"""Turning an ATIF trajectory into one run, with its continuations and its sub-agents inside it.

A step of the agent is one reply of the model, with the calls that it made and what came of them.
Each step has only one time, so a run's duration is not known.

A trajectory may name the files of its sub-agents and of its continuation. Those are joined to it
only if they were given too: a file's content never makes Heeler open another.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import (
    ANSWER_KEYS,
    Message,
    Record,
    ResultStatus,
    Run,
    Sample,
    Source,
    Span,
    ToolRequest,
    Usage,
    unwrap,
)
from heeler_payloads import ROLES, Transcript, read_usage, result_text, tool_names
from heeler_payloads.values import Json, first, label, mapping, objects, time_of

# A key of a step that suggests calls, other than the two that ATIF defines.
_UNKNOWN_CALLS = re.compile(r"(?!tool_calls$|llm_call_count$).*(?:tool|call|action)")
# Agents such as OpenHands and Terminus end a run by calling a tool, and answer in the same step.
_FINISHING_TOOLS = ("finish", "mark_task_complete", "submit", "task_complete", "final_answer")
_ABSENT = "{} is in {}, which was not read; give Heeler the whole folder"
_UNLISTED_ACTIONS = (
    "step {} has an observation and no tool_calls, so the agent acted through its text; export the "
    "trajectory with its calls (for Terminus, without raw_content)"
)


_STATUSES: dict[str, ResultStatus] = {"error": "error", "failed": "error", "success": "ok"}


class _Saved(NamedTuple):
    """A trajectory as it was found in a file."""

    key: str
    path: str
    """The file that it is in. Its references are relative to that."""
    trajectory: Json
    metadata: Json


class AtifConverter:
    """Trajectories in any version of ATIF."""

    def detect(self, sample: Sample) -> float:
        return 0.9 if any(unwrap(value, _is_trajectory).found for value in sample.values) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, _Saved]]:
        """Yield each trajectory under the key of the outermost one that refers to it.

        Files are read twice, so that only their references are in memory together.
        """
        callers: dict[str, str] = {}
        key_of_file: dict[str, str] = {}
        for saved in _trajectories(source):
            key_of_file[saved.path] = saved.key
            callers |= dict.fromkeys(_references_in(saved), saved.key)
        caller_of = {key_of_file[path]: key for path, key in callers.items() if path in key_of_file}
        for saved in _trajectories(source):
            chain = [saved.key]
            while chain[-1] in caller_of and caller_of[chain[-1]] not in chain:
                chain.append(caller_of[chain[-1]])
            yield chain[-1], saved

    def join(self, key: str, parts: list[_Saved]) -> Iterator[Run]:
        main = next((saved for saved in parts if saved.key == key), parts[0])
        yield _to_run(main, {saved.path: saved for saved in parts if saved is not main})


def _trajectories(source: Source) -> Iterator[_Saved]:
    for record in (item for whole in source.records() for item in whole.items()):
        with record.guard():
            yield from _trajectories_in(record)


def _trajectories_in(record: Record) -> list[_Saved]:
    wrapper = unwrap(record.value, _is_trajectory)
    if not wrapper.found:
        raise HeelerError("it is not an ATIF trajectory")
    file_path = os.path.normpath(record.file.path.absolute()).removesuffix(".gz")
    found = []
    for path, trajectory in wrapper.found.items():
        steps = trajectory.get("steps")
        if not steps or not isinstance(steps, list) or len(objects(steps)) < len(steps):
            raise HeelerError("the trajectory's `steps` is not a list of steps")
        found.append(_Saved(record.id + path, file_path, trajectory, wrapper.metadata))
    return found


def _is_trajectory(value: Any) -> bool:
    """Recognise a trajectory. A writer other than Harbor may leave out ``schema_version``."""
    fields = mapping(value)
    steps = objects(fields.get("steps"))
    has_own_steps = bool(steps) and steps[0].keys() >= {"step_id", "source"}
    is_named = str(fields.get("schema_version")).startswith("ATIF")
    return is_named or (has_own_steps and "agent" in fields)


def _references_in(saved: _Saved) -> Iterator[str]:
    """Yield the path of each file that a trajectory refers to, at any depth of sub-agents."""
    trajectory = saved.trajectory
    refs = (ref for step in objects(trajectory.get("steps")) for _, ref in _delegations(step))
    names = [label(trajectory, "continued_trajectory_ref")]
    names += [label(ref, "trajectory_path") for ref in refs]
    yield from (_resolve_path(saved, name) for name in names if name)
    for embedded in objects(trajectory.get("subagent_trajectories")):
        yield from _references_in(saved._replace(trajectory=embedded))


def _to_run(saved: _Saved, others: dict[str, _Saved]) -> Run:
    trajectory = saved.trajectory
    root = Span(id="trajectory", kind="agent", name="agent")
    root.started_at = time_of(trajectory["steps"][0].get("timestamp"))
    run = Run(id=saved.key, spans=[root], session_id=label(trajectory, "session_id"))
    extra = mapping(trajectory.get("extra"))
    run.metadata = {k: v for k, v in extra.items() if type(v) in (str, int, float)} | saved.metadata
    run.lists_all_calls = True
    _RunBuilder(run, others).add_agent(saved, root)
    if _is_continuation(trajectory):
        run.gaps["steps"] = _ABSENT.format("the start of the trajectory", "an earlier file")
    return run


@dataclass
class _RunBuilder:
    run: Run
    unread: dict[str, _Saved]
    """The other files that were given, by their paths. Each is read at most once."""

    def add_agent(self, saved: _Saved, agent: Span) -> None:
        about = mapping(saved.trajectory.get("agent"))
        agent.name = label(about, "name") or "agent"
        agent.model = label(about, "model_name")
        if about.get("tool_definitions") is not None:
            agent.tools_offered = tool_names(about["tool_definitions"])
        transcript = Transcript(self.run, agent)
        steps = self._add_steps(saved, transcript, is_continuation=False)
        while name := label(saved.trajectory, "continued_trajectory_ref"):
            if (following := self.unread.pop(_resolve_path(saved, name), None)) is None:
                self.run.gaps["steps"] = _ABSENT.format("the rest of the trajectory", name)
                agent.status = "incomplete"
                break
            saved = following
            steps += self._add_steps(saved, transcript, is_continuation=True)
        if agent.status == "ok":
            _read_ending(steps, transcript)
        _add_totals(mapping(saved.trajectory.get("final_metrics")), transcript)
        transcript.close()

    def _add_steps(self, saved: _Saved, main: Transcript, *, is_continuation: bool) -> list[Json]:
        """Add a file's steps, and return those of the agent itself that are not copies."""
        embedded = objects(saved.trajectory.get("subagent_trajectories"))
        unused: dict[Any, Json | None] = {
            label(other, "trajectory_id") or number: other for number, other in enumerate(embedded)
        }
        if _lacks_steps(saved.trajectory):
            self.run.gaps["steps"] = "some numbers are missing among the steps; export them all"
        side_chains: dict[str | None, Transcript] = {}
        own: list[Json] = []
        for step in objects(saved.trajectory.get("steps")):
            extra = mapping(step.get("extra"))
            if step.get("is_copied_context"):
                if not is_continuation:
                    main.add_to_prompt([_message_of(step), *_results(step)])
                continue
            transcript = main
            if extra.get("is_sidechain"):  # Harbor lists the steps of Claude Code's sub-agents here
                if (key := label(extra, "agent_id")) not in side_chains:
                    call = _next_delegation(own, len(side_chains))
                    side_chains[key] = Transcript(self.run, self._add_sub_agent(main.parent, call))
                transcript = side_chains[key]
            else:
                own.append(step)
            self._add_step(step, transcript)
            for call, ref in _delegations(step):
                self._add_referenced(saved, ref, unused, transcript.parent, call)
        for other in filter(None, unused.values()):
            self.add_agent(saved._replace(trajectory=other), self._add_sub_agent(main.parent, None))
        for transcript in side_chains.values():
            transcript.close()
        return own

    def _add_step(self, step: Json, transcript: Transcript) -> None:
        message = _message_of(step)
        is_by_model = message.role == "assistant" and step.get("llm_call_count") != 0
        if is_by_model:
            call = transcript.add_call([message])
            call.model = label(step, "model_name") or call.model
            call.finish_reason = label(step.get("extra"), "stop_reason", "finish_reason")
            call.usage = _usage(mapping(step.get("metrics")))
        else:
            transcript.add_to_prompt([message])
            for request in message.tool_calls:
                self._add_tool(transcript.parent, request)
        transcript.add_to_prompt(_results(step))
        if why := _why_calls_may_be_missing(step, message):
            self.run.gaps.setdefault("steps", why)
        # Text that has an observation was a command to the harness, and no answer to the user.
        message.is_commentary = is_by_model and not message.tool_calls and _has_observation(step)

    def _add_referenced(
        self, saved: _Saved, ref: Json, embedded: dict[Any, Any], agent: Span, call: Json | None
    ) -> None:
        """Add the sub-agent that a step refers to, which is embedded or in another file."""
        name = label(ref, "trajectory_path")
        key = label(ref, "trajectory_id")
        other = self.unread.pop(_resolve_path(saved, name), None) if name else None
        if embedded.get(key):
            other = saved._replace(trajectory=embedded[key])
            embedded[key] = None  # a later step may refer to it again
        if other is not None:
            self.add_agent(other, self._add_sub_agent(agent, call))
        elif key not in embedded:
            where = name or "another file"
            self.run.gaps["steps"] = _ABSENT.format("a sub-agent's trajectory", where)

    def _add_sub_agent(self, caller: Span, call: Json | None) -> Span:
        """Add a sub-agent. One that no call started works for the harness, say to summarise."""
        if call is not None:
            around = self._add_tool(caller, _request(call))
        else:
            around = self._add(Span(id="", kind="memory", name="sub-agent"), caller)
        return self._add(Span(id="", kind="agent", name="sub-agent"), around)

    def _add_tool(self, parent: Span, request: ToolRequest) -> Span:
        """Return a span that shows only that a tool ran. Its result is among the messages."""
        for span in reversed(self.run.spans):
            if request.id and (span.parent_id, span.call_id) == (parent.id, request.id):
                return span
        span = Span(id="", kind="tool", name=request.name, call_id=request.id, status="incomplete")
        span.input = request.arguments
        return self._add(span, parent)

    def _add(self, span: Span, parent: Span) -> Span:
        span.id = f"{span.kind}-{len(self.run.spans)}"
        span.parent_id = parent.id
        self.run.spans.append(span)
        return span


def _is_continuation(trajectory: Json) -> bool:
    """Say whether a trajectory carries on from another: it says so, or has no task of its own."""
    steps = trajectory["steps"]
    own = [step for step in steps if not step.get("is_copied_context")]
    speakers = [step.get("source") for step in own if step.get("source") != "system"]
    is_numbered = mapping(mapping(trajectory.get("agent")).get("extra")).get("continuation_index")
    return bool(is_numbered) or (len(own) < len(steps) and speakers[:1] != ["user"])


def _lacks_steps(trajectory: Json) -> bool:
    """Say whether the highest step number exceeds the number of steps."""
    numbers = [step.get("step_id") for step in objects(trajectory.get("steps"))]
    return max((number for number in numbers if type(number) is int), default=0) > len(numbers)


def _resolve_path(saved: _Saved, name: str) -> str:
    return os.path.normpath(Path(saved.path).parent / name).removesuffix(".gz")


def _observations(step: Json) -> list[Json]:
    return objects(mapping(step.get("observation")).get("results"))


def _has_observation(step: Json) -> bool:
    return any(result.get("content") for result in _observations(step))


def _delegations(step: Json) -> Iterator[tuple[Json | None, Json]]:
    """Yield a pair for each sub-agent: the call that started it or None, and its reference."""
    calls = {call.get("tool_call_id"): call for call in objects(step.get("tool_calls"))}
    for result in _observations(step):
        for ref in objects(result.get("subagent_trajectory_ref")):
            yield calls.get(result.get("source_call_id")), ref


def _next_delegation(steps: list[Json], started: int) -> Json | None:
    """Return the next call to a sub-agent of Claude Code, when ``started`` have begun already."""
    calls = (call for step in steps for call in objects(step.get("tool_calls")))
    delegations = [call for call in calls if call.get("function_name") in ("Agent", "Task")]
    return delegations[started] if started < len(delegations) else None


def _request(call: Json) -> ToolRequest:
    return ToolRequest(call["function_name"], call.get("arguments"), label(call, "tool_call_id"))


def _message_of(step: Json) -> Message:
    requests = list(map(_request, objects(step.get("tool_calls"))))
    message = Message(ROLES.get(str(step.get("source")), "system"), tool_calls=requests)
    message.content = result_text(step.get("message")) or ""
    message.thinking = label(step, "reasoning_content")
    if requests:
        message.role = "assistant"
        message.content = message.content or None
    return message


def _results(step: Json) -> Iterator[Message]:
    """Yield the messages for a step's observations.

    One that names no call answers the calls that have no result, as a terminal's screen answers
    several commands. With no such call, it is only something that the model was shown.
    """
    observed = _observations(step)
    answered = {result.get("source_call_id") for result in observed}
    waiting = [c for c in objects(step.get("tool_calls")) if c.get("tool_call_id") not in answered]
    unnamed = sum(result.get("source_call_id") is None for result in observed)
    for result in observed:
        text = result_text(result.get("content"))
        status = _status(result | mapping(result.get("extra")))
        if call_id := label(result, "source_call_id"):
            yield Message("tool", text, tool_call_id=call_id, status=status)
        elif waiting:
            share = 1 if unnamed > 1 else len(waiting)
            for call in waiting[:share]:
                yield Message("tool", text, tool_call_id=label(call, "tool_call_id"), status=status)
            waiting = waiting[share:]
        elif text:
            yield Message("system", text)


def _status(extra: Json) -> ResultStatus | None:
    """Read how a tool ended. ATIF has no flag for it, so each of Harbor's converters adds one."""
    failed = first(extra, "is_error", "tool_result_is_error", "isError")
    if failed is not None:
        return "error" if failed else "ok"
    code = first(extra, "exit_code", "returncode")
    if type(code) is int:
        return "error" if code else "ok"
    return _STATUSES.get(str(extra.get("status")))


def _why_calls_may_be_missing(step: Json, message: Message) -> str | None:
    """Say why a step may have done more than its calls show, if it may."""
    number = step.get("step_id")
    if str(step.get("source")) not in ROLES:
        return f"step {number} has the source {step.get('source')!r}, which ATIF does not define"
    calls = step.get("tool_calls") or []
    unknown = [k for k, v in step.items() if v and _UNKNOWN_CALLS.match(k)]
    if unknown or not isinstance(calls, list) or len(calls) > len(message.tool_calls):
        return f"step {number} may have calls that are not in ATIF's form; list them in tool_calls"
    if any(call.name == "exec" and "tools." in str(call.arguments) for call in message.tool_calls):
        return f"step {number} ran a program that calls tools; give Heeler Codex's own rollout"
    if message.role == "assistant" and _has_observation(step) and not calls:
        return _UNLISTED_ACTIONS.format(number)
    return None


def _usage(metrics: Json) -> Usage | None:
    """Read a step's metrics. A provider's counts may be beside ATIF's, which include the cache."""
    figures = {key: value for key, value in metrics.items() if not isinstance(value, list)}
    return read_usage(mapping(metrics.get("extra")) | figures, includes_cache=True)


def _read_ending(steps: list[Json], transcript: Transcript) -> None:
    """Set the agent's status, and take its answer from a finishing tool if it called one."""
    replies = [step for step in steps if step.get("source") == "agent"]
    if not replies:
        transcript.parent.status = "incomplete"
        return
    message = _message_of(replies[-1])
    last = message.tool_calls[-1] if message.tool_calls else None
    if last and last.name in _FINISHING_TOOLS:
        if not _observations(replies[-1]):
            transcript.add_to_prompt([Message("tool", "", tool_call_id=last.id, status="ok")])
        answer = message.content or label(last.arguments, "message", *ANSWER_KEYS) or ""
        transcript.add_to_prompt([Message("assistant", answer)])


def _add_totals(totals: Json, transcript: Transcript) -> None:
    """Give the agent the trajectory's total usage, if some step lacks its tokens or its cost."""
    usage = read_usage({key.removeprefix("total_"): value for key, value in totals.items()})
    counts = [call.usage for call in transcript.calls]
    lacks_tokens = not all(used and used.input_tokens for used in counts)
    lacks_cost = not all(used and used.cost_usd is not None for used in counts)
    if usage and usage.input_tokens and (lacks_tokens or (lacks_cost and usage.cost_usd)):
        transcript.parent.usage = usage
        transcript.parent.usage_is_total = True
