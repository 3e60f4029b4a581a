"""The entry point, which must import without the framework.

The hook wraps a run, a model's request, and the execution of a tool or an output function. It does
not use Pydantic AI's instrumentation, because switching that on would change the user's current
span, and would still miss agents that have settings of their own.
"""

from functools import cache


class PydanticAIHook:
    """Pydantic AI, with or without Logfire."""

    module = "pydantic_ai"

    def install(self) -> None:
        _patch_once()


@cache
def _patch_once() -> None:
    from heeler_pydantic_ai import _live_models, _live_runs, _live_tools

    _live_runs.install()
    _live_models.install()
    _live_tools.install()
