"""The entry point for live runs. It imports without the SDK, and other modules do the work."""

import sys
from typing import Any

_AGENTS_SDK_NAMES = {"Runner", "function_tool", "add_trace_processor"}


class AgentsHook:
    """The OpenAI Agents SDK."""

    module = "agents"

    def install(self) -> None:
        if self._is_the_sdk():
            from heeler_openai import _patches, _stand_ins, _uploads

            _patches.install()
            _stand_ins.install()
            _uploads.install()

    def defined_tools(self) -> list[str]:
        if not self._is_the_sdk():
            return []
        from heeler_openai._stand_ins import defined_tools

        return defined_tools()

    def is_agent(self, value: Any) -> bool:
        if not self._is_the_sdk():
            return False
        from heeler_openai._stand_ins import is_agent

        return is_agent(value)

    def _is_the_sdk(self) -> bool:
        """Many projects have a package of their own with this name."""
        return getattr(sys.modules.get(self.module), "__dict__", {}).keys() >= _AGENTS_SDK_NAMES
