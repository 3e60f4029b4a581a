"""What Codex says of the tools that it ran: in events, in items, and at the top of their results.

Rollouts and streams of every release describe the same few kinds of step, in slightly different
words. A step is named after the tool that the model calls for it today.
"""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from heeler.plugin import ResultStatus, Span, SpanStatus, parse_json
from heeler_payloads import mcp_failed, result_text
from heeler_payloads.values import Json, first, label, listed, mapping, snake_case

DELEGATING_TOOLS = ("spawn_agent", "send_input", "followup_task", "resume_agent")
ABSENT_AGENT = (
    "a sub-agent's steps are in a rollout file of its own, which was not read; give Heeler the "
    "whole folder of sessions"
)
NO_START = "the file begins in the middle of a turn; give Heeler all of its lines"

# The events that came before items, by their names without "_begin" or "_end".
_OLDER_KINDS = {
    "exec_command": "command_execution",
    "patch_apply": "file_change",
    "view_image_tool_call": "image_view",
}
_NOT_STEPS = (
    "agent_message", "assistant_message", "context_compaction", "error", "exited_review_mode",
    "function_call_output", "hook_prompt", "plan", "reasoning", "sub_agent_activity",
    "user_message",
)  # fmt: skip
_STATUSES: dict[str, SpanStatus] = {
    "failed": "error",
    "declined": "denied",
    "in_progress": "incomplete",
}
# Codex's own words at the top of a result, before anything that the tool printed.
_OPENINGS: dict[ResultStatus, re.Pattern[str]] = {
    "denied": re.compile(r"(?m)^(?:\w+ (?:command )?rejected|approval policy is|user rejected)"),
    "error": re.compile(
        r"(?m)^(?:(?:Process exited with code|Exit code:) -?[1-9]|aborted(?: by user|$)"
        r"|failed in sandbox|Script (?:failed|terminated)|unsupported (?:custom tool )?call"
        r"|(?:apply_patch verification|exec_command|write_stdin) failed)"
    ),
    "running": re.compile(r"(?m)^(?:Process|Script) running"),
    "ok": re.compile(
        r"(?m)^(?:(?:Process exited with code|Exit code:) 0|Script completed|Plan updated)"
    ),
}
_COLLABORATION_TOOLS = ("spawn_agent", "send_input", "resume_agent", "wait_agent", "close_agent")
_OWN_TOOLS = (
    "apply_patch", "container.exec", "exec", "exec_command", "local_shell", "shell",
    "shell_command", "update_plan", "wait", "write_stdin",
)  # fmt: skip


class _Call(NamedTuple):
    """A step as the tool call that it stands for."""

    name: str
    arguments: Any
    output: Any


def step_in(event: Json) -> Json | None:
    """Return what an event says of a step, with the step's ``type`` and ``id``, if it has one."""
    if isinstance(item := event.get("item"), dict):
        kind = snake_case(str(first(item, "type", "item_type")))
        is_done = str(event.get("type")).endswith("completed")
        step = item | {"type": kind}
    elif "call_id" in event and not str(event.get("type")).endswith(("_delta", "_request")):
        kind, _, phase = str(event.get("type")).rpartition("_")
        if phase not in ("begin", "end", "response"):
            kind = str(event.get("type"))
        is_done = phase != "begin"
        step = event | {"type": _OLDER_KINDS.get(kind, kind), "id": event["call_id"]}
    else:
        return None
    if step["type"] in _NOT_STEPS or step.get("source") == "user_shell":
        return None
    return step | {"status": step.get("status") or ("completed" if is_done else "in_progress")}


def to_span(step: Json, parent: Span) -> Span:
    """Return the span of a step. An unknown kind of step gives a custom span with a gap."""
    span = Span(id=f"{parent.id}-{step.get('id')}", kind="tool", name=step["type"])
    span.parent_id = parent.id
    span.call_id = label(step, "id")
    if (read := _READERS.get(step["type"])) is None:
        span.kind = "custom"
        span.gaps["steps"] = (
            f"Codex recorded a step of the type {span.name!r}, which Heeler does not know and "
            "which may be a tool call; upgrade Heeler"
        )
        return span
    call = read(step)
    span.name = call.name
    span.input = call.arguments
    span.output = result_text(call.output)
    if span.name in DELEGATING_TOOLS:
        span.gaps["steps"] = ABSENT_AGENT
    span.status = _STATUSES.get(snake_case(str(step["status"])), "ok")
    result = mapping(step.get("result"))
    error = label(step.get("error"), "message") or label(step, "error") or label(result, "Err")
    if (code := step.get("exit_code")) not in (None, 0, "0"):
        error = f"exit code {code}\n{span.output or ''}".strip()
    has_failed = step.get("success") is False or mcp_failed(result.get("Ok", result))
    if span.status == "error" or (span.status == "ok" and (error or has_failed)):
        span.status = "error"
        span.error = error or span.output
    return span


def status_of(tool: str | None, result: str | None) -> ResultStatus | None:
    """Read how a call to one of Codex's own tools ended, where no event says so."""
    if tool in _COLLABORATION_TOOLS and result:  # these return JSON, or text if they failed
        return "ok" if isinstance(parse_json(result), dict) else "error"
    if tool not in _OWN_TOOLS or result is None:
        return None
    code = mapping(mapping(parse_json(result)).get("metadata")).get("exit_code")
    if code is not None:
        return "error" if code else "ok"
    opening = result.partition("\nOutput:")[0][:400]
    return next((status for status, words in _OPENINGS.items() if words.search(opening)), None)


def _output_of(step: Json) -> str:
    return step.get("aggregated_output") or f"{step.get('stdout') or ''}{step.get('stderr') or ''}"


def _command(step: Json) -> _Call:
    """Read a command. Codex runs the model's command line as an argument of the user's shell."""
    words = command = step.get("command")
    if isinstance(command, str):
        with suppress(ValueError):
            words = shlex.split(command)
    match words:
        case [_, "-c" | "-lc" | "-Command", line]:
            command = line
        case list() if not isinstance(command, str):
            command = shlex.join(words)
    return _Call("exec_command", {"cmd": command}, _output_of(step))


def _external_tool(step: Json) -> _Call:
    """Read a call to an MCP server, or to a tool of the program that embeds Codex."""
    call = mapping(step.get("invocation")) or step
    result = mapping(step.get("result"))
    result = mapping(result.get("Ok")) or result
    output = result.get("content") or first(result, "structured_content", "structuredContent")
    return _Call(call["tool"], call.get("arguments") or {}, output or step.get("content_items"))


def _collaboration(step: Json) -> _Call:
    arguments = {"message": step["prompt"]} if step.get("prompt") else None
    name = "wait_agent" if step["tool"] == "wait" else step["tool"]
    return _Call(name, arguments, step.get("agents_states"))


_READERS: dict[str, Callable[[Json], _Call]] = {
    "command_execution": _command,
    "file_change": lambda step: _Call(
        "apply_patch", {"changes": step.get("changes")}, _output_of(step)
    ),
    "mcp_tool_call": _external_tool,
    "dynamic_tool_call": _external_tool,
    "collab_tool_call": _collaboration,
    "collab_agent_tool_call": _collaboration,
    "web_search": lambda step: _Call(
        "web_search", step.get("action") or {"query": step.get("query")}, step.get("results")
    ),
    "image_view": lambda step: _Call("view_image", {"path": step.get("path")}, "(an image)"),
    "image_generation": lambda step: _Call(
        "image_generation", {"revised_prompt": step.get("revised_prompt")}, "(an image)"
    ),
    "todo_list": lambda step: _Call(
        "update_plan", {"plan": listed(step.get("items"))}, "Plan updated"
    ),
}
