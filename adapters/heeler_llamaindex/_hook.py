"""The two ways to record a live run: the hook that captures install, and a user's own handler.

This module must import without the framework, so the rest is imported when it is first needed.
"""

from functools import cache
from typing import TYPE_CHECKING, Self

from heeler import AgentTrace, HeelerError

if TYPE_CHECKING:
    from llama_index_instrumentation.dispatcher import Dispatcher

    from heeler_llamaindex._dispatcher import Listener


class LlamaIndexHook:
    """LlamaIndex agents, workflows and query engines."""

    module = "llama_index.core"

    def install(self) -> None:
        from heeler_llamaindex import _replay

        _capture_listener().attach()
        _replay.install()

    def defined_tools(self) -> list[str]:
        from heeler_llamaindex._replay import tools

        return tools.defined_tools()

    def is_agent(self, value: object) -> bool:
        from heeler_llamaindex._replay import tools

        return tools.is_agent(value)


class HeelerHandler:
    """Records one trace for each root run that a dispatcher reports, on any thread or task.

    It listens from ``attach()`` to ``detach()``, or for the length of a ``with`` block. The
    dispatcher defaults to the root one, which hears everything.
    """

    def __init__(self, dispatcher: "Dispatcher | None" = None) -> None:
        try:
            from heeler_llamaindex._dispatcher import Listener
            from heeler_llamaindex._routing import RootRuns
        except ImportError as error:
            raise HeelerError(
                f"HeelerHandler needs LlamaIndex ({error}); install the `llamaindex` extra "
                '(in a clone: pip install ".[llamaindex]")'
            ) from error
        self._runs = RootRuns()
        self._listener = Listener(self._runs, dispatcher)

    def attach(self) -> Self:
        self._listener.attach()
        return self

    def detach(self) -> None:
        """Stop listening. A run that is still going gets a trace of what it has done so far."""
        self._listener.detach()
        self._runs.finish_all()

    def __enter__(self) -> Self:
        return self.attach()

    def __exit__(self, *exception: object) -> None:
        self.detach()

    @property
    def traces(self) -> list[AgentTrace]:
        """The runs that have ended, in the order in which they started."""
        return [trace for trace in self._runs.traces() if trace is not None]

    @property
    def trace(self) -> AgentTrace:
        """The run that started last. An earlier one never stands in for it."""
        traces = self._runs.traces()
        if not traces:
            raise HeelerError("the handler has seen no run; call attach() before the agent runs")
        if traces[-1] is None:
            raise HeelerError(
                "the latest run has not ended; await it and read its stream to the end, or call "
                "detach()"
            )
        return traces[-1]


@cache
def _capture_listener() -> "Listener":
    from heeler_llamaindex._dispatcher import Listener
    from heeler_llamaindex._routing import to_capture

    return Listener(to_capture)
