"""Recognising what may really run in a replay, since it acts only through models and tools.

Those are stood in for wherever they are. A node or a step that is the user's own function could do
anything, so a graph or a chain that has one is not recognised. A tool that runs it is replayed.
"""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseLLMOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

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
        graph = value.builder
        nodes = [node.runnable for node in graph.nodes.values()]
        routers = [branch.path for each in graph.branches.values() for branch in each.values()]
        return all(map(_is_harmless_node, nodes + routers))
    is_executor = _is_a(value, "langchain_classic.agents.agent", "AgentExecutor")
    return is_executor or isinstance(value, BaseLanguageModel)


def only_steers(function: Callable[..., Any]) -> bool:
    """Recognise the function of a tool that a framework made, and that has no effect of its own."""
    module = _module_of(function)
    if module in _STEERING_TOOLS:
        return True
    if module == "langchain_core.tools.convert":  # Runnable.as_tool
        return is_agent(inspect.getclosurevars(function).nonlocals.get("runnable"))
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
    functions = [getattr(node, name, None) for name in ("func", "afunc")]
    # LangGraph makes the async form of a sync function with a partial.
    modules = [_module_of(each) for each in functions if each and not hasattr(each, "args")]
    return bool(modules) and all(
        module.startswith(_HARMLESS_NODES) and module not in _BUT_NOT for module in modules
    )


def _module_of(function: Any) -> str:
    """Name the module that has a function's code. A wrapper's ``__module__`` is not its own."""
    return str(getattr(function, "__globals__", {}).get("__name__"))


def _is_a(value: Any, module: str, name: str) -> bool:
    """Recognise a class by its name, since its package may not be installed."""
    return type(value).__name__ == name and type(value).__module__ == module
