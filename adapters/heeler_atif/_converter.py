"""WRITE THIS DOCSTRING."""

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

# FORMER MODULE _trajectories: Turning a trajectory into one run, with its continuations and its sub-agents inside it.
#
# A step of the agent is one reply of the model, with the calls that it made and what came of them.
# Steps are stamped with one time each, so a run's duration is not known.

_UNKNOWN_CALLS = re.compile(r"(?!tool_calls$|llm_call_count$).*(?:tool|call|action)")
# Agents such as OpenHands and Terminus end a run by calling a tool, and answer in the same step.
_LAST_TOOLS = ("finish", "mark_task_complete", "submit", "task_complete", "final_answer")
_ABSENT = "{} is in {}, which was not read; give Heeler the whole folder"
_UNLISTED_ACTIONS = (
    "step {} has an observation and no tool_calls, so the agent acted through its text; export the "
    "trajectory with its calls (for Terminus, without raw_content)"
)


class Saved(NamedTuple):
    key: str
    place: str
    """The path of its file, from which its references start."""
    trajectory: Json
    metadata: Json


def references_in(saved: Saved) -> Iterator[str]:
    """Yield the path of each file that a trajectory refers to, at any depth of sub-agents."""
    trajectory = saved.trajectory
    refs = (ref for step in objects(trajectory.get("steps")) for _, ref in _delegations(step))
    names = [
        label(trajectory, "continued_trajectory_ref"),
        *(label(r, "trajectory_path") for r in refs),
    ]
    yield from (_beside(saved, name) for name in names if name)
    for embedded in objects(trajectory.get("subagent_trajectories")):
        yield from references_in(saved._replace(trajectory=embedded))


def to_run(saved: Saved, others: dict[str, Saved]) -> Run:
    trajectory = saved.trajectory
    root = Span(id="trajectory", kind="agent", name="agent")
    root.started_at = time_of(trajectory["steps"][0].get("timestamp"))
    run = Run(id=saved.key, spans=[root], session_id=label(trajectory, "session_id"))
    scalars = {
        k: v for k, v in mapping(trajectory.get("extra")).items() if type(v) in (str, int, float)
    }
    run.metadata, run.lists_all_calls = scalars | saved.metadata, True
    _RunBuilder(run, others).add_agent(saved, root)
    if _is_continuation(trajectory):
        run.gaps["steps"] = _ABSENT.format("the start of the trajectory", "an earlier file")
    return run


@dataclass
class _RunBuilder:
    run: Run
    unread: dict[str, Saved]
    """The other files that were given, by their paths. Each is read at most once."""

    def add_agent(self, saved: Saved, agent: Span) -> None:
        about = mapping(saved.trajectory.get("agent"))
        agent.name, agent.model = label(about, "name") or "agent", label(about, "model_name")
        if about.get("tool_definitions") is not None:
            agent.tools_offered = tool_names(about["tool_definitions"])
        transcript = Transcript(self.run, agent)
        steps = self._add_steps(saved, transcript, is_continuation=False)
        while name := label(saved.trajectory, "continued_trajectory_ref"):
            if (following := self.unread.pop(_beside(saved, name), None)) is None:
                self.run.gaps["steps"] = _ABSENT.format("the rest of the trajectory", name)
                agent.status = "incomplete"
                break
            saved = following
            steps += self._add_steps(saved, transcript, is_continuation=True)
        if agent.status == "ok":
            _end(steps, transcript)
        _add_totals(mapping(saved.trajectory.get("final_metrics")), transcript)
        transcript.close()

    def _add_steps(self, saved: Saved, main: Transcript, *, is_continuation: bool) -> list[Json]:
        """Add a file's steps, and return those of the agent itself that are not copies."""
        embedded = objects(saved.trajectory.get("subagent_trajectories"))
        unused: dict[Any, Json | None] = {
            label(other, "trajectory_id") or number: other for number, other in enumerate(embedded)
        }
        numbers = [step.get("step_id") for step in objects(saved.trajectory.get("steps"))]
        if max((number for number in numbers if type(number) is int), default=0) > len(numbers):
            self.run.gaps["steps"] = "some numbers are missing among the steps; export them all"
        side_chains: dict[str | None, Transcript] = {}
        own: list[Json] = []
        for step in objects(saved.trajectory.get("steps")):
            extra = mapping(step.get("extra"))
            if step.get("is_copied_context"):
                if not is_continuation:
                    main.hear_messages([_said(step), *_results(step)])
                continue
            transcript = main
            if extra.get("is_sidechain"):  # Harbor lists the steps of Claude Code's sub-agents here
                if (key := label(extra, "agent_id")) not in side_chains:
                    call = _last_delegation(own, len(side_chains))
                    side_chains[key] = Transcript(self.run, self._add_sub_agent(main.parent, call))
                transcript = side_chains[key]
            else:
                own.append(step)
            self._add_step(step, transcript)
            for call, ref in _delegations(step):
                self._follow(saved, ref, unused, transcript.parent, call)
        for other in filter(None, unused.values()):
            self.add_agent(saved._replace(trajectory=other), self._add_sub_agent(main.parent, None))
        for transcript in side_chains.values():
            transcript.close()
        return own

    def _add_step(self, step: Json, transcript: Transcript) -> None:
        said = _said(step)
        is_by_model = said.role == "assistant" and step.get("llm_call_count") != 0
        if is_by_model:
            call = transcript.add_call([said])
            call.model = label(step, "model_name") or call.model
            call.finish_reason = label(step.get("extra"), "stop_reason", "finish_reason")
            call.usage = _usage(mapping(step.get("metrics")))
        else:
            transcript.hear_messages([said])
            for request in said.tool_calls:
                self._add_tool(transcript.parent, request)
        transcript.hear_messages(_results(step))
        if why := _unlisted_steps(step, said):
            self.run.gaps.setdefault("steps", why)
        # Words that the harness acted on, and answered, are no answer to the user.
        said.is_commentary = is_by_model and not said.tool_calls and _was_answered(step)

    def _follow(
        self, saved: Saved, ref: Json, embedded: dict[Any, Any], agent: Span, call: Json | None
    ) -> None:
        name, key = label(ref, "trajectory_path"), label(ref, "trajectory_id")
        other = self.unread.pop(_beside(saved, name), None) if name else None
        if embedded.get(key):
            other = saved._replace(trajectory=embedded[key])
            embedded[key] = None  # a later step may refer to it again
        if other is not None:
            self.add_agent(other, self._add_sub_agent(agent, call))
        elif key not in embedded:
            where = name or "another file"
            self.run.gaps["steps"] = _ABSENT.format("a sub-agent's trajectory", where)

    def _add_sub_agent(self, caller: Span, call: Json | None) -> Span:
        """A sub-agent that no call started does the harness's own work, such as summarising."""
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
        span.id, span.parent_id = f"{span.kind}-{len(self.run.spans)}", parent.id
        self.run.spans.append(span)
        return span


def _is_continuation(trajectory: Json) -> bool:
    """After copied steps, the agent goes on with a task that nobody here has given it."""
    steps = trajectory["steps"]
    own = [step for step in steps if not step.get("is_copied_context")]
    speakers = [step.get("source") for step in own if step.get("source") != "system"]
    is_numbered = mapping(mapping(trajectory.get("agent")).get("extra")).get("continuation_index")
    return bool(is_numbered) or (len(own) < len(steps) and speakers[:1] != ["user"])


def _beside(saved: Saved, name: str) -> str:
    return os.path.normpath(Path(saved.place).parent / name).removesuffix(".gz")


def _observed(step: Json) -> list[Json]:
    return objects(mapping(step.get("observation")).get("results"))


def _was_answered(step: Json) -> bool:
    return any(result.get("content") for result in _observed(step))


def _delegations(step: Json) -> Iterator[tuple[Json | None, Json]]:
    """Yield each reference to a sub-agent, after the call that started it, if one did."""
    calls = {call.get("tool_call_id"): call for call in objects(step.get("tool_calls"))}
    for result in _observed(step):
        for ref in objects(result.get("subagent_trajectory_ref")):
            yield calls.get(result.get("source_call_id")), ref


def _last_delegation(steps: list[Json], started: int) -> Json | None:
    """Return the call to Claude Code's sub-agent that follows those that have ``started``."""
    calls = (call for step in steps for call in objects(step.get("tool_calls")))
    delegations = [call for call in calls if call.get("function_name") in ("Agent", "Task")]
    return delegations[started] if started < len(delegations) else None


def _request(call: Json) -> ToolRequest:
    return ToolRequest(call["function_name"], call.get("arguments"), label(call, "tool_call_id"))


def _said(step: Json) -> Message:
    requests = list(map(_request, objects(step.get("tool_calls"))))
    said = Message(ROLES.get(str(step.get("source")), "system"), tool_calls=requests)
    said.content = result_text(step.get("message")) or (None if requests else "")
    said.thinking = label(step, "reasoning_content")
    if requests:
        said.role = "assistant"
    return said


def _results(step: Json) -> Iterator[Message]:
    """A result that names no call is that of the calls that have none, as one terminal's screen is.

    With no such call, it is only something that the model was shown.
    """
    observed = _observed(step)
    answered = {result.get("source_call_id") for result in observed}
    waiting = [c for c in objects(step.get("tool_calls")) if c.get("tool_call_id") not in answered]
    unnamed = sum(result.get("source_call_id") is None for result in observed)
    for result in observed:
        text, status = (
            result_text(result.get("content")),
            _status(result | mapping(result.get("extra"))),
        )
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
    """ATIF has no flag for a failed tool, so each of Harbor's converters adds its own."""
    failed = first(extra, "is_error", "tool_result_is_error", "isError")
    if failed is None and type(code := first(extra, "exit_code", "returncode")) is int:
        failed = code != 0
    if failed is None:
        failed = {"error": True, "failed": True, "success": False}.get(str(extra.get("status")))
    return None if failed is None else "error" if failed else "ok"


def _unlisted_steps(step: Json, said: Message) -> str | None:
    """Say why a step may have done more than its calls show, if it may."""
    number = step.get("step_id")
    if str(step.get("source")) not in ROLES:
        return f"step {number} has the source {step.get('source')!r}, which ATIF does not define"
    calls = step.get("tool_calls") or []
    unknown = [k for k, v in step.items() if v and _UNKNOWN_CALLS.match(k)]
    if unknown or not isinstance(calls, list) or len(calls) > len(said.tool_calls):
        return f"step {number} may have calls that are not in ATIF's form; list them in tool_calls"
    if any(call.name == "exec" and "tools." in str(call.arguments) for call in said.tool_calls):
        return f"step {number} ran a program that calls tools; give Heeler Codex's own rollout"
    if said.role == "assistant" and _was_answered(step) and not calls:
        return _UNLISTED_ACTIONS.format(number)
    return None


def _usage(metrics: Json) -> Usage | None:
    """Providers' own counts may be beside ATIF's, which include the cache."""
    figures = {key: value for key, value in metrics.items() if not isinstance(value, list)}
    return read_usage(mapping(metrics.get("extra")) | figures, includes_cache=True)


def _end(steps: list[Json], transcript: Transcript) -> None:
    replies = [step for step in steps if step.get("source") == "agent"]
    if not replies:
        transcript.parent.status = "incomplete"
        return
    said = _said(replies[-1])
    if said.tool_calls and (last := said.tool_calls[-1]).name in _LAST_TOOLS:
        if not _observed(replies[-1]):
            transcript.hear_messages([Message("tool", "", tool_call_id=last.id, status="ok")])
        answer = said.content or label(last.arguments, "message", *ANSWER_KEYS) or ""
        transcript.hear_messages([Message("assistant", answer)])


def _add_totals(totals: Json, transcript: Transcript) -> None:
    """Use the totals, which cover the sub-agents too, only where some step lacks its own counts."""
    usage = read_usage({key.removeprefix("total_"): value for key, value in totals.items()})
    counts = [call.usage for call in transcript.calls]
    lacks_tokens = not all(used and used.input_tokens for used in counts)
    lacks_cost = not all(used and used.cost_usd is not None for used in counts)
    if usage and usage.input_tokens and (lacks_tokens or (lacks_cost and usage.cost_usd)):
        transcript.parent.usage, transcript.parent.usage_is_total = usage, True


# FORMER MODULE _converter: Finding ATIF trajectories, and the others that each one refers to.
#
# A trajectory may name the files of its sub-agents and of its continuation. Those are joined to it
# only if they were given too: a file's content never makes Heeler open another.


class AtifConverter:
    """Trajectories in any version of ATIF."""

    def detect(self, sample: Sample) -> float:
        return 0.9 if any(unwrap(value, _is_trajectory).found for value in sample.values) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Saved]]:
        """Files are read twice, so that only their references are in memory together."""
        callers: dict[str, str] = {}
        key_of_file: dict[str, str] = {}
        for saved in _trajectories(source):
            key_of_file[saved.place] = saved.key
            callers |= dict.fromkeys(references_in(saved), saved.key)
        caller_of = {
            key_of_file[place]: key for place, key in callers.items() if place in key_of_file
        }
        for saved in _trajectories(source):
            chain = [saved.key]
            while chain[-1] in caller_of and caller_of[chain[-1]] not in chain:
                chain.append(caller_of[chain[-1]])
            yield chain[-1], saved

    def join(self, key: str, parts: list[Saved]) -> Iterator[Run]:
        first = next((saved for saved in parts if saved.key == key), parts[0])
        yield to_run(first, {saved.place: saved for saved in parts if saved is not first})


def _trajectories(source: Source) -> Iterator[Saved]:
    for record in (item for whole in source.records() for item in whole.items()):
        with record.guard():
            yield from _trajectories_in(record)


def _is_trajectory(value: Any) -> bool:
    """Harbor's models fill in the version, so another writer may have left it out."""
    fields = mapping(value)
    steps = objects(fields.get("steps"))
    has_own_steps = bool(steps) and steps[0].keys() >= {"step_id", "source"}
    is_named = str(fields.get("schema_version")).startswith("ATIF")
    return is_named or (has_own_steps and "agent" in fields)


def _trajectories_in(record: Record) -> list[Saved]:
    wrapper = unwrap(record.value, _is_trajectory)
    if not wrapper.found:
        raise HeelerError("it is not an ATIF trajectory")
    place = os.path.normpath(record.file.path.absolute()).removesuffix(".gz")
    found = []
    for path, trajectory in wrapper.found.items():
        steps = trajectory.get("steps")
        if not steps or not isinstance(steps, list) or len(objects(steps)) < len(steps):
            raise HeelerError("the trajectory's `steps` is not a list of steps")
        found.append(Saved(record.id + path, place, trajectory, wrapper.metadata))
    return found
