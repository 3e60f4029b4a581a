"""Sorting an agent's log into the main conversation and those of its sub-agents."""

from typing import Any

from heeler.plugin import ToolRequest
from heeler_anthropic._blocks import Json, blocks_of, is_call, text_at
from heeler_anthropic._lines import Line


class SubAgents:
    """A stream names the call that started each line's agent. A session file names the agent."""

    def __init__(self, lines: list[Line]) -> None:
        self._threads: dict[str | None, list[Line]] = {}
        self._reports: dict[str | None, Json] = {}
        for line in lines:
            report = line.fields.get("toolUseResult") or line.fields.get("tool_use_result")
            if isinstance(report, dict) and ("agentId" in report or "totalToolUseCount" in report):
                self._reports[text_at(next(iter(_blocks(line)), None), "tool_use_id")] = report
        call_of = {text_at(report, "agentId"): call for call, report in self._reports.items()}
        chains: dict[str | None, str | None] = {}
        for line in lines:
            thread = _thread_of(line.fields, chains)
            chains[text_at(line.fields, "uuid") or ""] = thread
            if line.message:
                self._threads.setdefault(thread and call_of.get(thread, thread), []).append(line)
        self._by_prompt: dict[str | None, list[str]] = {}
        for thread, own in self._threads.items():
            if thread and (prompt := text_at(next(iter(_blocks(own[0])), None), "text")):
                self._by_prompt.setdefault(prompt, []).append(thread)

    def take_main(self) -> list[Line]:
        """A sub-agent's file may be read alone."""
        return self._threads.pop(
            None if None in self._threads else next(iter(self._threads), None), []
        )

    def take(self, request: ToolRequest) -> list[Line] | None:
        """Return the lines of the agent that a call started, or None if it started none."""
        alike = self._by_prompt.get(text_at(request.arguments, "prompt"), [])
        for thread in (request.id, *(t for t in alike if t not in self._reports)):
            if thread and thread in self._threads:
                return self._threads.pop(thread)
        return [] if request.id in self._reports else None

    def lacks_calls(self, request: ToolRequest, lines: list[Line]) -> bool:
        made = self._reports.get(request.id, {}).get("totalToolUseCount")
        if not isinstance(made, int):
            return not lines
        return made > sum(is_call(block) for line in lines for block in _blocks(line))

    def left_over(self) -> bool:
        """Say whether an agent that no call started has used tools."""
        lines = (line for own in self._threads.values() for line in own)
        return any(is_call(block) for line in lines for block in _blocks(line))


def _thread_of(fields: Json, chains: dict[str | None, str | None]) -> str | None:
    """Old session files only mark a sub-agent's lines, which each name the line before."""
    if not fields.get("isSidechain") or fields.get("parent_tool_use_id"):
        return text_at(fields, "parent_tool_use_id")
    before = chains.get(text_at(fields, "parentUuid"))
    return text_at(fields, "agentId") or before or text_at(fields, "uuid") or "sidechain"


def _blocks(line: Line) -> list[Any]:
    return blocks_of((line.message or {}).get("content"))
