"""Letting a cassette or a mock stand in for an output function, or for an action of ``Choices``.

Many of these only format the answer. That is the app's own code, which a replay is meant to test,
so one runs if its source shows that it has no effect. Any other may act, and is treated as a tool.
"""

from copy import copy
from functools import partial
from typing import Any

from pydantic_ai import _output

from heeler.plugin import Method, StandIn, ToolUse, current_stand_in, patch
from heeler_pydantic_ai._live_steps import patch_own
from heeler_pydantic_ai._live_tools import OUTPUT_EXECUTORS
from heeler_pydantic_ai._messages import DEFAULT_OUTPUT_TOOL
from heeler_pydantic_ai._run_state import arguments_of, call_function


def install() -> None:
    """Call this before the recording is installed, whose span then goes around the stand-in."""
    for name in OUTPUT_EXECUTORS:
        if name in vars(_output):
            patch(_output, name, _replacing_function)
    if "execute_choice_action" in vars(_output):
        patch_own(_output.ObjectOutputProcessor, "call", _replacing_actions)


def cover(stand_in: StandIn, tool: str, toolset: Any) -> None:
    """Cover an output tool. It runs nothing under its own name unless its function goes by that."""
    processor = getattr(toolset, "processors", {}).get(tool)
    schema = getattr(processor, "_function_schema", None)
    name = _name_of(schema, tool) if schema else None
    stand_in.cover([tool], runs=name == tool)
    if name:
        stand_in.cover([name])


def _name_of(schema: Any, tool: str | None) -> str:
    """An output function goes by its own name, as in a trace, unless the user named its tool."""
    if tool is None or tool.startswith(DEFAULT_OUTPUT_TOOL):
        return str(schema.function.__name__)
    return tool


def _replacing_function(execute: Method) -> Method:
    async def replacing(schema: Any, *args: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            call = partial(_call_output_function, stand_in, schema)
            schema = copy(schema)
            schema.call = call
        return await execute(schema, *args, **kwargs)

    return replacing


async def _call_output_function(stand_in: StandIn, schema: Any, arguments: Any, ctx: Any) -> Any:
    use = ToolUse(
        _name_of(schema, ctx.tool_name),
        arguments_of(schema, arguments),
        call_id=ctx.tool_call_id,
        function=schema.function,
        runs_if_harmless=True,
    )
    return await call_function(stand_in, use, schema.call, arguments, ctx)


def _replacing_actions(call: Method) -> Method:
    async def replacing(self: Any, *args: Any, **kwargs: Any) -> Any:
        choices = getattr(self, "_choice_values", None)
        if choices and (stand_in := current_stand_in()):
            self = copy(self)
            self._choice_values = {
                key: partial(_call_action, stand_in, str(key), value) if callable(value) else value
                for key, value in choices.items()
            }
        return await call(self, *args, **kwargs)

    return replacing


async def _call_action(stand_in: StandIn, key: str, action: Any) -> Any:
    """An action goes by its key, since it is often a lambda."""
    use = ToolUse(key, {}, function=action, runs_if_harmless=True)
    return await stand_in.arun_tool(use, partial(_output.execute_choice_action, action))
