"""LangChain and LangGraph."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heeler_langchain._handler import HeelerCallbackHandler

__all__ = ["HeelerCallbackHandler"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from heeler_langchain._handler import HeelerCallbackHandler
    except ModuleNotFoundError as error:
        from heeler import HeelerError

        raise HeelerError(
            f"{name} needs {error.name}; install the `langchain` extra "
            '(in a clone: pip install ".[langchain]")'
        ) from error
    return HeelerCallbackHandler
