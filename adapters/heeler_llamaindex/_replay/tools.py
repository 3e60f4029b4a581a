"""Standing in for tools, and saying which of them are sure to be stood in for.

Of a `FunctionTool`, only the function is replaced, so its callback and its formatting really run.
Tool specs and MCP servers give such tools. Of any other tool, the methods that it defines are.
"""

import asyncio
import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial, wraps
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.agent.workflow import AgentWorkflow, CodeActAgent
from llama_index.core.agent.workflow.base_agent import BaseWorkflowAgent
from llama_index.core.agent.workflow.multi_agent_workflow import handoff
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.tools import (
    BaseTool,
    FunctionTool,
    QueryEngineTool,
    RetrieverTool,
    ToolMetadata,
    ToolOutput,
)

from heeler.plugin import Method, StandIn, ToolUse, as_text, current_stand_in, instances_of, patch
from heeler_llamaindex._models import is_output_tool
from heeler_llamaindex._replay import engines
from heeler_llamaindex._replay.wrapping import Described, patch_subclasses, replaceable
from heeler_llamaindex._text_agents import EXECUTE, tools_named_in
from heeler_llamaindex._tools import arguments_by_name

_FUNCTIONS = ("_fn", "_async_fn", "_real_fn")
"""The attributes in which a `FunctionTool` keeps its function."""
_PASSING_ON = (BaseTool.__module__, FunctionTool.__module__)
"""The methods in these modules only pass a call on, to another method or to a function."""
_MAKING = (vars(AgentWorkflow)["from_tools_or_functions"], vars(FunctionTool)["from_defaults"])
"""These class methods only put an agent, or a tool for one, together."""
_CODE_ADVICE = f"a CodeAct agent's code may call its plain function, so stand in for {EXECUTE}"

_callable_by_code: WeakKeyDictionary[BaseTool, list[str]] = WeakKeyDictionary()
"""For the tool that runs a CodeAct agent's code, the tools that the code may call."""


def install() -> None:
    for attribute in _FUNCTIONS:
        setattr(FunctionTool, attribute, _replaceable_attribute(attribute))
    patch_subclasses(
        BaseTool,
        ("__call__", "call", "acall"),
        _describe_method,
        only=lambda method: method.__module__ not in _PASSING_ON,
        inside_span=True,
    )
    patch(BaseWorkflowAgent, "get_tools", _cover_agents_tools)
    patch(AgentWorkflow, "get_tools", _cover_agents_tools)
    patch(FunctionCallingLLM, "predict_and_call", _cover_given_tools)
    patch(FunctionCallingLLM, "apredict_and_call", _cover_given_tools_async)
    patch(FunctionCallingLLM, "_prepare_chat_with_tools_compat", _cover_offered_tools)
    patch(ToolMetadata, "to_openai_tool", _cover_described_tool)
    patch(CodeActAgent, "_get_tool_descriptions", _note_tools_of_code)


def defined_tools() -> list[str]:
    names = []
    for tool in instances_of(BaseTool):  # type: ignore[type-abstract]
        with suppress(AttributeError):  # its constructor has not finished
            names.append(_name_of(tool))
    return names + engines.defined_retrievers()


def is_agent(value: Any) -> bool:
    """Recognise the framework's own agents and query engines, and what makes them.

    A user's subclass, like any other workflow, has steps that may do anything.
    """
    if type(value) is classmethod:
        return value in _MAKING
    kind = value if isinstance(value, type) else type(value)
    if issubclass(kind, BaseWorkflowAgent | AgentWorkflow):
        return engines.is_from_core(kind)
    return engines.only_retrieves_and_asks(value) or engines.makes_an_engine(value)


def _name_of(tool: BaseTool) -> str:
    return tool.metadata.name or type(tool).__name__


# Function tools


def _replaceable_attribute(attribute: str) -> property:
    """Make a property, which hides the attribute even of the tools that exist already."""

    def get(tool: FunctionTool) -> Any:
        if attribute not in vars(tool):
            raise AttributeError(attribute)
        function = vars(tool)[attribute]
        if current_stand_in() is None or is_output_tool(tool):
            return function
        if attribute == "_async_fn" and _is_the_frameworks(function):
            function = wraps(function)(_on_a_thread(vars(tool)["_real_fn"]))
        describe = partial(_describe_function, tool)
        return wraps(function)(replaceable(function, describe, is_async=attribute == "_async_fn"))

    def put(tool: FunctionTool, function: Any) -> None:
        vars(tool)[attribute] = function

    return property(get, put)


def _is_the_frameworks(function: Method) -> bool:
    """Recognise the wrapper that makes the user's function sync or async."""
    return getattr(function, "__module__", None) == FunctionTool.__module__


def _on_a_thread(function: Method) -> Method:
    """Do as LlamaIndex now does. In older versions, the thread forgets which tool it is in."""

    async def call(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


def _describe_function(
    tool: FunctionTool, function: Method, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Described | None:
    if _is_the_frameworks(function):
        function = vars(tool)["_real_fn"]
    if _cannot_be_called(function, args, kwargs):
        return None
    fixed = {k: v for k, v in tool.partial_params.items() if k in kwargs and kwargs[k] is v}
    arguments = arguments_by_name(tool, args, {k: v for k, v in kwargs.items() if k not in fixed})
    use = ToolUse(
        _name_of(tool),
        arguments,
        function=function,
        # A client or a table is left out, since it is not the same from one run to the next.
        context={k: v for k, v in fixed.items() if isinstance(v, str | int | float)} or None,
        delegates=function is handoff,
        from_plain=_as_mcp_result if _is_mcp(function) else None,
    )
    return Described(use, before=partial(_check_code, tool, arguments))


def _cannot_be_called(function: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Say whether Python will reject a call's arguments, which is all the validation there is."""
    if not isinstance(function, FunctionType | MethodType) or hasattr(function, "__signature__"):
        return False
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError:
        return True
    return False


def _is_mcp(function: Method) -> bool:
    return getattr(function, "__qualname__", "").startswith("McpToolSpec._create_tool_fn.")


def _as_mcp_result(plain: Any) -> Any:
    """Put a mock's data in a result. A trace has the whole result, as the model was shown it."""
    from mcp.types import CallToolResult, TextContent

    if isinstance(plain, CallToolResult) or "content=[" in as_text(plain):
        return plain
    return CallToolResult(content=[TextContent(type="text", text=as_text(plain))])


def _note_tools_of_code(original: Method) -> Method:
    def get_tool_descriptions(agent: CodeActAgent, tools: list[BaseTool]) -> Any:
        if current_stand_in():
            by_name = {_name_of(tool): tool for tool in tools}
            if EXECUTE in by_name:
                _callable_by_code[by_name[EXECUTE]] = list(by_name)
        return original(agent, tools)

    return get_tool_descriptions


def _check_code(tool: BaseTool, arguments: Mapping[str, Any], stand_in: StandIn) -> None:
    """Stop code that is about to really run, if it names a tool that must not."""
    if arguments.get("code") and tool in _callable_by_code:
        for name in tools_named_in(str(arguments["code"]), _callable_by_code[tool]):
            stand_in.cannot_stand_in(name, _CODE_ADVICE)


# Other tools


def _describe_method(method: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Described:
    tool, *given = args
    arguments = arguments_by_name(tool, given, kwargs)
    use = ToolUse(
        _name_of(tool),
        arguments,
        function=MethodType(method, tool),
        from_plain=partial(_as_output, tool, arguments),
    )
    if type(tool) is RetrieverTool:
        use.delegates = engines.can_postprocess_replayed_nodes(tool)
    elif isinstance(tool, QueryEngineTool):
        engine = tool.query_engine
        use.delegates = type(tool) is QueryEngineTool and engines.only_retrieves_and_asks(engine)
        use.context = None if use.delegates else engines.prompts_of(engine)
    return Described(use, after=_without_spent_stream)


def _as_output(tool: BaseTool, arguments: dict[str, Any], plain: Any) -> ToolOutput:
    if isinstance(plain, ToolOutput):
        return plain
    text = as_text(plain)
    raw = Response(text) if isinstance(tool, QueryEngineTool) else plain
    return ToolOutput(content=text, tool_name=_name_of(tool), raw_input=arguments, raw_output=raw)


def _without_spent_stream(output: Any) -> Any:
    """A tool has read its engine's streamed response to the end, and only that can be stored."""
    raw = output.raw_output if isinstance(output, ToolOutput) else None
    if isinstance(raw, StreamingResponse | AsyncStreamingResponse) and raw.response_txt is not None:
        output.raw_output = Response(raw.response_txt, raw.source_nodes, raw.metadata)
    return output


# Which tools are covered


def _cover(tools: Iterable[BaseTool]) -> None:
    if stand_in := current_stand_in():
        stand_in.cover(map(_name_of, tools))


def _cover_agents_tools(original: Method) -> Method:
    async def get_tools(*args: Any, **kwargs: Any) -> Any:
        tools = await original(*args, **kwargs)
        _cover(tools)
        return tools

    return get_tools


def _cover_given_tools(original: Method) -> Method:
    def predict_and_call(model: Any, tools: list[BaseTool], *args: Any, **kwargs: Any) -> Any:
        _cover(tools)
        return original(model, tools, *args, **kwargs)

    return predict_and_call


def _cover_given_tools_async(original: Method) -> Method:
    async def predict_and_call(model: Any, tools: list[BaseTool], *args: Any, **kwargs: Any) -> Any:
        _cover(tools)
        return await original(model, tools, *args, **kwargs)

    return predict_and_call


def _cover_offered_tools(original: Method) -> Method:
    """A hand-written loop usually calls the tools that it offers, but may call their functions."""

    def prepare(model: Any, tools: list[BaseTool], *args: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            stand_in.cover(map(_name_of, filter(is_output_tool, tools)), runs=False)
            stand_in.cover(map(_name_of, tools), is_certain=False)
        return original(model, tools, *args, **kwargs)

    return prepare


def _cover_described_tool(original: Method) -> Method:
    def to_openai_tool(metadata: ToolMetadata, *args: Any, **kwargs: Any) -> Any:
        if metadata.name and (stand_in := current_stand_in()):
            stand_in.cover([metadata.name], is_certain=False)
        return original(metadata, *args, **kwargs)

    return to_openai_tool
