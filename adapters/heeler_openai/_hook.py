"""The entry points, which must import without the frameworks."""

import sys

_AGENTS_SDK_NAMES = {"Runner", "function_tool", "add_trace_processor"}


class OpenAIHook:
    """The OpenAI SDK: Chat Completions and Responses."""

    module = "openai"

    def install(self) -> None:
        from heeler_openai._sdk.client import install

        install()


class AgentsHook:
    """The OpenAI Agents SDK."""

    module = "agents"

    def install(self) -> None:
        # Many projects have a package of their own with this name.
        if getattr(sys.modules.get(self.module), "__dict__", {}).keys() >= _AGENTS_SDK_NAMES:
            from heeler_openai._agents.patches import install

            install()
