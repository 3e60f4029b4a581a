"""Which LangChain run the running code is inside."""

from typing import Any

from langchain_core.runnables.config import var_child_runnable_config


def span_id(run_id: Any) -> str:
    """A run's id is a UUID, unless the user chose it. No run has the empty id."""
    return "" if run_id is None else getattr(run_id, "hex", None) or str(run_id)


def enclosing_run() -> str:
    return span_id(getattr(_manager(), "parent_run_id", None))


def enclosing_handlers() -> list[Any]:
    return list(getattr(_manager(), "handlers", ()))


def _manager() -> Any:
    config = var_child_runnable_config.get()
    return config.get("callbacks") if config else None
