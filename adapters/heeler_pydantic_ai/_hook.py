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
        _wrap_seams()


@cache
def _wrap_seams() -> None:
    from heeler_pydantic_ai import (
        _live_models as _models,
        _live_runs as _runs,
        _live_tools as _output_functions,
        _live_tools as _tools,
    )

    _runs.install()
    _models.install()
    _tools.install()
    _output_functions.install_output_functions()
