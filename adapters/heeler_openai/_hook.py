"""The entry point for live runs. It imports without the SDK, and ``_patches`` does the work."""

import sys

_AGENTS_SDK_NAMES = {"Runner", "function_tool", "add_trace_processor"}


class AgentsHook:
    """The OpenAI Agents SDK."""

    module = "agents"

    def install(self) -> None:
        # Many projects have a package of their own with this name.
        names = getattr(sys.modules.get(self.module), "__dict__", {}).keys()
        if names >= _AGENTS_SDK_NAMES:
            from heeler_openai._patches import install

            install()
