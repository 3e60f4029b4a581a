"""LangChain and LangGraph: live runs, and saved messages and states.

A live run reaches `_handlers` as callbacks, whose spans `_chains` and `_calls` fill in.
`_graph_patches` adds what no callback shows. These modules import LangChain.

Inside a cassette or a mock, `_replacing` hands each tool and retriever to the stand-in, as `_uses`
describes it. `_results` and `_tasks` fit a recorded call into the running graph. `_covering` says
which tools are safe to ask for, and `_agents` what may really run.

A saved file goes from `_converter` to `_logs`, which gathers its records into conversations with
`_saved` and `_streams`. `_transcripts` makes a run of each. These need no LangChain package.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heeler_langchain._handlers import HeelerCallbackHandler

__all__ = ["HeelerCallbackHandler"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from heeler_langchain._handlers import HeelerCallbackHandler
    except ModuleNotFoundError as error:
        from heeler import HeelerError

        raise HeelerError(
            f"{name} needs {error.name}; install the `langchain` extra "
            '(in a clone: pip install ".[langchain]")'
        ) from error
    return HeelerCallbackHandler
