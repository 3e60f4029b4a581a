"""Making a tool's result fit any run, and then fitting it to the run that is going on.

A ``ToolMessage`` has the id of the call that it answers, and a handoff's ``Command`` often has the
whole conversation. Both are different in the next run, so a cassette has placeholders for them:

- ``"$call_id"`` is the id of the call, and ``"$message_id[-2]"`` that of one of the messages.
- ``{"$messages": [start, stop]}``, in a list, is that slice of the state's messages.

``{"$send": [node, input]}`` is LangGraph's ``Send``, which a cassette could not otherwise store.
"""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

_CALL_ID = "$call_id"
_MESSAGES = "$messages"
_SEND = "$send"


class Placeholders:
    """The id of one call, and the messages that its tool was given."""

    def __init__(self, call_id: str | None, history: list[Any]) -> None:
        self._history = list(history)  # the tool may add to the list
        self._positions = {id(message): index for index, message in enumerate(history)}
        ids = {
            f"$message_id[{index}]": getattr(message, "id", None)
            for index, message in enumerate(history, -len(history))
        }
        self._ids = {name: value for name, value in (ids | {_CALL_ID: call_id}).items() if value}
        self._names = {value: name for name, value in self._ids.items()}

    def put_in(self, result: Any) -> Any:
        """Return a copy of a real result that has placeholders."""
        try:
            return self._put_in(result)
        except RecursionError:  # it holds itself, which recording will say
            return result

    def fill(self, value: Any) -> Any:
        """Return a stand-in's result with this run's values in place of the placeholders."""
        if type(value) is str:
            return self._ids.get(value, value)
        if type(value) is dict and value.keys() == {_SEND}:
            return import_module("langgraph.types").Send(*self.fill(value[_SEND]))
        if type(value) is not list:
            return _with_parts(value, self.fill)
        items = []
        for item in value:
            if type(item) is dict and item.keys() == {_MESSAGES}:
                items += self._history[slice(*item[_MESSAGES])]
            else:
                items.append(self.fill(item))
        return items

    def _put_in(self, value: Any) -> Any:
        if type(value) is str:
            return self._names.get(value, value)
        if isinstance(value, ToolMessage) and value.id not in self._names:
            # A live model may get this result twice, and an id would have one replace the other.
            value = value.model_copy(update={"id": None})
        if _is_langgraphs(value, "Send"):
            return {_SEND: [value.node, self._put_in(value.arg)]}
        if type(value) is list:
            return self._with_slices(value)
        return _with_parts(value, self._put_in)

    def _with_slices(self, values: list[Any]) -> list[Any]:
        """Slices count from the end, since a live model's conversation may be longer."""
        items: list[Any] = []
        previous = None
        for value in values:
            position = self._positions.get(id(value))
            if position is None:
                items.append(self._put_in(value))
            else:
                start = position - len(self._history)
                stop = start + 1 or None
                if position - 1 == previous:
                    items[-1][_MESSAGES][1] = stop
                else:
                    items.append({_MESSAGES: [start, stop] if position else [0, 1]})
            previous = position
        return items


def addressed_to_the_call(value: Any) -> Any:
    """Make a mock's ``ToolMessage`` the answer to the call, whose id the mock cannot know."""
    if isinstance(value, ToolMessage):
        return value.model_copy(update={"tool_call_id": _CALL_ID})
    return _with_parts(value, addressed_to_the_call)


def _with_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copy a collection, a Command or a message, with its parts or its ids changed."""
    if type(value) in (list, tuple):
        return type(value)(map(change, value))
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    if isinstance(value, BaseMessage):
        ids = {name: change(item) for name, item in value if name in ("id", "tool_call_id")}
        return value.model_copy(update=ids)
    if _is_langgraphs(value, "Command"):
        return dataclasses.replace(value, update=change(value.update), goto=change(value.goto))
    return value


def _is_langgraphs(value: Any, name: str) -> bool:
    """Recognise a class by its name, since LangGraph may not be installed."""
    return type(value).__name__ == name and type(value).__module__ == "langgraph.types"
