"""Reading the agents that ask for tools in their text, and get results as a user's messages.

A ReAct agent writes "Thought:", "Action:" and "Action Input:", and its memory may hold a whole run
in one string. A CodeAct agent writes Python between ``<execute>`` tags. The tools are plain
functions to that code, so LlamaIndex says nothing of their calls.

This module imports without the framework.
"""

import re
from typing import Any

from heeler.plugin import Message, ToolRequest, parse_json, parse_literal

# The words with which a ReAct agent's and a CodeAct agent's results begin.
OBSERVATION = "Observation: "
CODE_RESULT = "Result of executing the code given:\n\n"

EXECUTE = "execute"
ANY_TOOL = "*"
"""Stands for the tools that a retriever may give the agent."""
UNSEEN_CALLS = (
    "a CodeAct agent ran code, and LlamaIndex does not record the tools that code calls; run it "
    "in heeler.capture(), with an executor that calls each tool through its FunctionTool"
)
_CODE = re.compile(r"<execute>(.*?)</execute>", re.DOTALL)
_STEP_START = re.compile(r"(?m)^(?=Thought: )")
_ACTION = re.compile(r"(?m)^Action: *([^\n() ]+).*\n+Action Input: *")
"""Matches from "Action:" to the start of the arguments, and captures the tool's name."""


def code_request_in(text: str | None) -> ToolRequest | None:
    """Return a CodeAct reply's code as one call to the tool that runs it."""
    code = "\n\n".join(piece.strip() for piece in _CODE.findall(text or ""))
    return ToolRequest(EXECUTE, {"code": code}) if code else None


def tools_named_in(code: str, tools: list[str]) -> list[str]:
    words = {ANY_TOOL, *re.findall(r"\w+", code)}
    return sorted(words.intersection(tools) - {EXECUTE})


def split_react_steps(reply: Message) -> list[Message]:
    """Return the calls, results and answer that a ReAct reply spells out, or else the reply."""
    text = (reply.content or "").strip()
    if reply.tool_calls or not (text.startswith("Thought: ") or _ACTION.search(text)):
        return [reply]
    steps: list[str] = []
    pieces = list(filter(None, _STEP_START.split(text)))
    for piece in pieces:
        is_step = _ACTION.search(piece) or (piece is pieces[-1] and "\nAnswer:" in piece)
        if is_step or not steps:
            steps.append(piece)
        else:  # a line of a tool's result that only starts like a thought
            steps[-1] += piece
    return [message for step in steps for message in _read_step(step.strip())]


def _read_step(step: str) -> list[Message]:
    action = _ACTION.search(step)
    if action is None:
        thought, labelled, answer = step.partition("Answer:")
        if labelled:
            return [Message("assistant", answer.strip(), thinking=thought.strip())]
        return [Message("assistant", step)]
    arguments, observed, result = step[action.end() :].partition(f"\n{OBSERVATION.strip()}")
    request = ToolRequest(action[1], _arguments(arguments.strip()))
    call = Message("assistant", None, [request], thinking=step[: action.start()].strip() or None)
    return [call, Message("tool", result.strip(), name=request.name)] if observed else [call]


def _arguments(text: str) -> Any:
    """Parse a call's arguments. The model writes JSON, and the agent's memory has Python's form."""
    braces = text[text.find("{") : text.rfind("}") + 1]
    parsed = parse_literal(parse_json(braces))
    return parsed if isinstance(parsed, dict) else text
