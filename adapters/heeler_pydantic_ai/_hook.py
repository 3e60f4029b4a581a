"""The entry point, which must import without the framework.

The hook wraps a run, a model's request, and the execution of a tool or an output function. It does
not use Pydantic AI's instrumentation, because switching that on would change the user's current
span, and would still miss agents that have settings of their own.
"""

from functools import cache
from typing import Any


class PydanticAIHook:
    """Pydantic AI, with or without Logfire."""

    module = "pydantic_ai"

    def install(self) -> None:
        _patch_once()

    def defined_tools(self) -> set[str]:
        from heeler_pydantic_ai._replaced_tools import defined_tools

        return defined_tools()

    def is_agent(self, value: Any) -> bool:
        """Recognise an agent, or a class that builds one: its own, a model's or a provider's."""
        from pydantic_ai import Agent
        from pydantic_ai.models import Model
        from pydantic_ai.providers import Provider

        if isinstance(value, type):
            is_built_in = value.__module__.startswith("pydantic_ai.")
            return is_built_in and issubclass(value, Agent | Model | Provider)
        kind = type(value)
        return issubclass(kind, Agent) and all(
            getattr(kind, name) is getattr(Agent, name) for name in ("run", "run_sync", "iter")
        )


@cache
def _patch_once() -> None:
    from heeler_pydantic_ai import (
        _live_models,
        _live_runs,
        _live_tools,
        _replaced_outputs,
        _replaced_tools,
        _run_state,
    )

    _run_state.install()
    _replaced_tools.install()
    _replaced_outputs.install()
    _live_runs.install()
    _live_models.install()
    _live_tools.install()
