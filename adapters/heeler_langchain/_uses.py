"""One call of a tool or a retriever: what a stand-in is told of it, and what comes of its answer.

A tool's arguments are those that the model can give. What else decides its result is the call's
``context``: a person's answers, and the plain values that it takes from the app, such as a user's
id. A replay must agree on those too, or one user would be given another's result.
"""

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools.base import (
    _get_runnable_config_param,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)

from heeler.plugin import ToolUse, as_text
from heeler_langchain._agents import only_steers
from heeler_langchain._messages import messages_in
from heeler_langchain._results import Placeholders, addressed_to_the_call

if TYPE_CHECKING:
    from heeler_langchain._tasks import GraphTask

_PLAIN = (str, int, float)
_NEW_IN_EVERY_RUN = ("thread_id", "run_id", "checkpoint_id", "checkpoint_ns")
_PLUMBING = ("run_manager", "config")
_SEARCH_SETTINGS = ("search_type", "search_kwargs", "k", "top_k")


class ToolCall:
    def __init__(
        self,
        tool: BaseTool,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        call_id: str | None,
    ) -> None:
        self.result: Any = None
        self._tool = tool
        self._kwargs = kwargs
        self._has_run = False
        self._signal: Exception | None = None
        """What the tool raised to pause the graph, or to steer its parent."""
        self._task = _task_of(call_id)

        names = _positional_names(tool, function) if args else []
        arguments = dict(zip(names, args, strict=False)) | kwargs
        injected = {name: arguments.pop(name) for name in _injected(tool, function, arguments)}
        states = (getattr(value, "state", value) for value in injected.values())
        state = next(filter(messages_in, states), None)
        self._placeholders = Placeholders(call_id, messages_in(state) or [])

        context: dict[str, Any] = {
            name: value
            for name, value in injected.items()
            if isinstance(value, _PLAIN) and value != call_id
        }
        context |= self._values_read_by(function, state)
        if self._task and (answers := self._task.answers()):
            context["resume"] = answers
        self.use = ToolUse(
            tool.name,
            arguments,
            call_id=call_id,
            function=function,
            context=context or None,
            delegates=only_steers(function),
            state=self._changeable(state),
            from_plain=self._from_plain,
        )

    @contextmanager
    def really_running(self) -> Iterator[dict[str, Any]]:
        """Note what the real tool does to the graph. This gives its keyword arguments."""
        self._has_run = True
        if self._task is None:
            yield self._kwargs
            return
        try:
            with self._task.watching(self._kwargs) as kwargs:
                yield kwargs
        except self._task.SIGNALS as signal:
            self._signal = signal

    def stored(self) -> Any:
        """Return how the real call ended, in a form that another run can use."""
        if self._task and self._signal:
            return self._placeholders.put_in(self._task.stored_signal(self._signal))
        return self._placeholders.put_in(self.result)

    @contextmanager
    def repeating_effects(self) -> Iterator[None]:
        """Do to the graph what a replayed tool did, whether it returns or raises."""
        try:
            yield
        finally:
            if self._task and not self._has_run:
                self._task.repeat_effects()

    def outcome(self, stored: Any) -> Any:
        """Return the real result or the stand-in's, or pause the graph as the tool did."""
        if self._signal:
            raise self._signal
        if self._has_run:
            return self.result
        result = self._placeholders.fill(stored)
        if self._task:
            self._task.raise_if_signal(result)
        return result

    def _from_plain(self, plain: Any) -> Any:
        is_a_pair = isinstance(plain, tuple) and len(plain) == 2
        if self._tool.response_format == "content_and_artifact" and not is_a_pair:
            plain = (plain, None)
        return addressed_to_the_call(plain)

    def _changeable(self, state: Any) -> dict[str, Any]:
        found = {"state": state}
        if self._task:
            found |= {"context": self._task.context, "graph": self._task.effects}
        return {name: value for name, value in found.items() if value is not None}

    def _values_read_by(self, function: Callable[..., Any], state: Any) -> dict[str, Any]:
        """Find the plain values of the state, context and config that a function's code names."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = _names_read_by(code) if code else set()
        sources = [state]
        if self._task and "context" in names:
            sources.append(self._task.context)
        if "configurable" in names:
            sources.append(_configurable())
        return {
            name: value
            for source in sources
            for name, value in _fields_of(source).items()
            if name in names and isinstance(value, _PLAIN) and name not in _NEW_IN_EVERY_RUN
        }


class RetrieverCall:
    """Has the methods of a ``ToolCall``. A retriever does nothing to the graph."""

    def __init__(
        self, retriever: BaseRetriever, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.result: Any = None
        self._kwargs = kwargs
        options = {name: value for name, value in kwargs.items() if name not in _PLUMBING}
        query = args[0] if args else options.pop("query", None) or options.pop("input", None)
        settings = {name: vars(retriever).get(name) for name in _SEARCH_SETTINGS}
        self.use = ToolUse(
            retriever.get_name(),
            {"query": query},
            kind="retrieval",
            context={name: value for name, value in settings.items() if value} | options or None,
            from_plain=_as_documents,
        )

    def really_running(self) -> nullcontext[dict[str, Any]]:
        return nullcontext(self._kwargs)

    def stored(self) -> Any:
        return self.result

    def repeating_effects(self) -> nullcontext[None]:
        return nullcontext()

    def outcome(self, stored: Any) -> Any:
        return stored


def _configurable() -> dict[str, Any]:
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def _task_of(call_id: str | None) -> "GraphTask | None":
    if "__pregel_scratchpad" not in _configurable():
        return None
    from heeler_langchain._tasks import GraphTask  # LangGraph is installed, since it is running

    return GraphTask(call_id)


@lru_cache(maxsize=1024)
def _names_read_by(code: CodeType) -> set[Any]:
    """An attribute that the code sets is left out, since parallel calls set it in any order."""
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}
    return {*code.co_names, *code.co_consts} - assigned


def _fields_of(source: Any) -> Mapping[str, Any]:
    return source if isinstance(source, Mapping) else getattr(source, "__dict__", {})


def _positional_names(tool: BaseTool, function: Callable[..., Any]) -> list[str]:
    """Name the arguments that come without a name, as a tool's only one does."""
    if tool.args_schema is not None:
        return list(tool.args) or ["tool_input"]
    try:
        return list(inspect.signature(function).parameters) or ["tool_input"]
    except ValueError:  # it is written in C
        return ["tool_input"]


def _injected(tool: BaseTool, function: Callable[..., Any], given: dict[str, Any]) -> list[str]:
    """Name the arguments that LangChain or the app has given, and not the model."""
    names = {"run_manager", "callbacks", *getattr(tool, "_injected_args_keys", ())}
    names.update(map(_get_runnable_config_param, (tool._run, tool._arun, function)))
    if not isinstance(tool.args_schema, dict):
        annotations = get_all_basemodel_annotations(tool.get_input_schema())
        names.update(name for name, kind in annotations.items() if _is_injected_arg_type(kind))
    return [name for name in given if name in names]


def _as_documents(plain: Any) -> list[Document]:
    return [_as_document(item) for item in (plain if isinstance(plain, list) else [plain])]


def _as_document(item: Any) -> Document:
    if isinstance(item, Document):
        return item
    if not isinstance(item, Mapping):
        return Document(as_text(item))
    metadata = dict(item.get("metadata") or {})
    if item.get("score") is not None and "relevance_score" not in metadata:
        metadata.setdefault("score", item["score"])
    content = item.get("content", item.get("page_content", item))
    return Document(as_text(content), id=item.get("id"), metadata=metadata)
