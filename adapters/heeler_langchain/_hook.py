"""The entry point, which must import without the framework."""

NAME = "langchain"


class LangChainHook:
    """LangChain and LangGraph."""

    module = "langchain_core"

    def __init__(self) -> None:
        self._installed = False

    def install(self) -> None:
        if not self._installed:
            # Python runs a module once, however many hooks and threads ask for it.
            import heeler_langchain._attach  # noqa: F401

            self._installed = True
