"""Recognising what may really run in a replay, since it acts only through models and tools.

Those are stood in for wherever they are. A node or a step that is the user's own function could do
anything, so a graph or a chain that has one is taken apart, for a cassette to read its source.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseLLMOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.passthrough import RunnableAssign
from langchain_core.tools import BaseTool

_FACTORIES = {
    ("langchain.agents.factory", "create_agent"),
    ("langchain.chat_models.base", "init_chat_model"),
    ("langgraph.prebuilt.chat_agent_executor", "create_react_agent"),
}
_HARMLESS_NODES = (
    "langchain.agents.",
    "langchain.tools.",
    "langgraph.prebuilt.",
    "deepagents.middleware.",
)
_BUT_NOT = ("langchain.agents.middleware.types", "langchain.agents.middleware.shell_tool")
"""The first has the wrappers of the user's own hooks, and the second runs commands at its start."""
_HARMLESS_FUNCTIONS = (
    "langchain_core.messages.",
    "langchain_core.output_parsers.",
    "langchain_core.prompts.",
    "langchain_openai.chat_models.",  # the parser of structured output
    "langgraph.types",  # interrupt() and Send()
)
_WAYS_IN = ("invoke", "ainvoke", "run", "arun")
_PASSING_ON = ("langchain_core.", "langchain_classic.retrievers.ensemble")
_STEERING_TOOLS = (
    "langchain.agents.middleware.todo",
    "langchain.agents.middleware.tool_search",
    "langchain_classic.agents.agent",  # the replies to an unknown tool and to a malformed call
    "langchain_classic.agents.tools",
    "langgraph_supervisor.handoff",
    "langgraph_swarm.handoff",
)


def is_agent(value: Any) -> bool:
    """Recognise a model, a graph or a chain of models and tools, or what makes one."""
    if isinstance(value, type):
        return issubclass(value, BaseLanguageModel)
    if inspect.isfunction(value):
        return (value.__module__, value.__name__) in _FACTORIES
    if isinstance(value, RunnableBindingBase):
        return is_agent(value.bound)
    if isinstance(value, RunnableWithFallbacks):
        return all(map(is_agent, value.runnables))
    if isinstance(value, RunnableSequence):
        steps = [step for step in value.steps if not _only_formats(step)]
        return bool(steps) and all(map(is_agent, steps))
    if _is_a(value, "langgraph.graph.state", "CompiledStateGraph"):
        return all(map(_is_harmless_node, _nodes_and_routers(value)))
    is_executor = _is_a(value, "langchain_classic.agents.agent", "AgentExecutor")
    return is_executor or isinstance(value, BaseLanguageModel)


def parts_of(value: Any) -> list[Any] | None:
    """Return the steps and functions that a value runs, or None if that is not known.

    There are none in what is stood in for, or in what only formats.
    """
    if isinstance(value, BaseTool):
        return None if own_ways_in(type(value)) else []
    if isinstance(value, RunnableBindingBase):
        return [value.bound]
    if isinstance(value, RunnableWithFallbacks):
        return list(value.runnables)
    if isinstance(value, RunnableSequence):
        return value.steps
    if isinstance(value, RunnableParallel):
        return list(value.steps__.values())
    if isinstance(value, RunnableAssign):
        return [value.mapper]
    if type(value).__name__ == "_RefusalCheckedParser":  # around that of structured output
        return [value.parser]
    if _is_a(value, "langgraph.graph.state", "CompiledStateGraph"):
        return _nodes_and_routers(value)
    is_harmless = _only_formats(value) or _is_harmless_node(value) or _is_harmless_function(value)
    if is_harmless or isinstance(value, BaseRetriever):
        return []
    is_node = type(value).__name__ == "RunnableCallable"
    if is_node or type(value) in (RunnableLambda, RunnablePassthrough):
        return _functions_of(value)
    if _module_of(value) == "langchain_core.tools.convert":  # Runnable.as_tool
        return [inspect.getclosurevars(value).nonlocals.get("runnable")]
    return None


def own_ways_in(kind: type) -> list[str]:
    """Name the methods, such as ``invoke``, in which a subclass may do its work itself."""
    found = []
    for name in _WAYS_IN:
        if method := inspect.unwrap(getattr(kind, name, None)):  # type: ignore[arg-type]
            names = getattr(getattr(method, "__code__", None), "co_names", ())
            passes_it_on = not {"super", "_run", "_arun"}.isdisjoint(names)
            if not (passes_it_on or method.__module__.startswith(_PASSING_ON)):
                found.append(name)
    return found


def only_steers(function: Callable[..., Any]) -> bool:
    """Recognise the function of a tool that a framework made, and that has no effect of its own."""
    module = _module_of(function)
    if module in _STEERING_TOOLS:
        return True
    if module == "deepagents.middleware.subagents":
        agents = inspect.getclosurevars(function).nonlocals.get("subagent_graphs") or {}
        return bool(agents) and all(map(is_agent, agents.values()))
    is_run_method = getattr(function, "__name__", None) in ("invoke", "ainvoke")
    return is_run_method and is_agent(getattr(function, "__self__", None))


def _only_formats(step: Any) -> bool:
    is_the_librarys = type(step).__module__.startswith("langchain_core.")
    return is_the_librarys and isinstance(step, BasePromptTemplate | BaseLLMOutputParser)


def _is_harmless_node(node: Any) -> bool:
    if is_agent(node):
        return True
    modules = list(map(_module_of, _functions_of(node)))
    return bool(modules) and all(
        module.startswith(_HARMLESS_NODES) and module not in _BUT_NOT for module in modules
    )


def _is_harmless_function(value: Any) -> bool:
    function = value.func if type(value) is partial else value
    function = function.__func__ if type(function) is classmethod else function
    module = function.__module__ if isinstance(function, type) else _module_of(function)
    return module.startswith(_HARMLESS_FUNCTIONS)


def _nodes_and_routers(compiled: Any) -> list[Any]:
    graph = compiled.builder
    nodes = [node.runnable for node in graph.nodes.values()]
    return nodes + [branch.path for each in graph.branches.values() for branch in each.values()]


def _functions_of(step: Any) -> list[Any]:
    """The async form that LangGraph makes of a sync function is left out."""
    if not isinstance(step, Runnable):
        return []
    function = getattr(step, "func", None)
    other = getattr(step, "afunc", None)
    is_made_of_it = type(other) is partial and any(each is function for each in other.args)
    return [each for each in (function, None if is_made_of_it else other) if each]


def _module_of(function: Any) -> str:
    """Name the module that has a function's code. A wrapper's ``__module__`` is not its own."""
    return str(getattr(function, "__globals__", {}).get("__name__"))


def _is_a(value: Any, module: str, name: str) -> bool:
    """Recognise a class by its name, since its package may not be installed."""
    return type(value).__name__ == name and type(value).__module__ == module
