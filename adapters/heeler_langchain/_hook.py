"""The entry point for capturing, which must import without the framework."""

from typing import Any

from heeler.plugin import instances_of


class LangChainHook:
    """LangChain and LangGraph."""

    module = "langchain_core"
    step_keywords = ("middleware", "pre_model_hook", "post_model_hook")

    def install(self) -> None:
        from heeler_langchain._covering import watch_bindings
        from heeler_langchain._handlers import attach_to_captures
        from heeler_langchain._replacing import patch_tools_and_retrievers

        attach_to_captures()
        patch_tools_and_retrievers()
        watch_bindings()

    def defined_tools(self) -> list[str]:
        from langchain_core.retrievers import BaseRetriever
        from langchain_core.runnables import RunnableSerializable
        from langchain_core.tools import BaseTool

        runnables = instances_of(RunnableSerializable)  # type: ignore[type-abstract]
        return [each.get_name() for each in runnables if isinstance(each, BaseTool | BaseRetriever)]

    def is_agent(self, value: Any) -> bool:
        from heeler_langchain._agents import is_agent

        return is_agent(value)

    def parts_of(self, value: Any) -> list[Any] | None:
        from heeler_langchain._agents import parts_of

        return parts_of(value)
