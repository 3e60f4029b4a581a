"""The entry point for capturing, which must import without the framework."""


class LangChainHook:
    """LangChain and LangGraph."""

    module = "langchain_core"

    def install(self) -> None:
        from heeler_langchain._handlers import attach_to_captures

        attach_to_captures()
