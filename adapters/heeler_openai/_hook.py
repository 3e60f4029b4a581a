"""The entry point, which must import without the framework."""

import sys

_AGENTS_SDK_NAMES = {"Runner", "function_tool", "add_trace_processor"}


class AgentsHook:
    """The OpenAI Agents SDK."""

    module = "agents"

    def install(self) -> None:
        # Many projects have a package of their own with this name.
        if getattr(sys.modules.get(self.module), "__dict__", {}).keys() >= _AGENTS_SDK_NAMES:
            from heeler_openai._patches import install

            install()
