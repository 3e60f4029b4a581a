"""Making a tool's result fit any run, and then fitting it to the run that is going on.

A ``ToolMessage`` has the id of the call that it answers, and a handoff's ``Command`` often has the
whole conversation. Both are different in the next run, so a cassette has placeholders for them:

- ``"$call_id"`` is the id of the call.
- ``{"$messages": [start, stop]}``, in a list, is that slice of the state's messages.

``{"$send": [node, input]}`` is LangGraph's ``Send``, which a cassette could not otherwise store.
"""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from typing import Any

from langchain_core.messages import ToolMessage

_CALL_ID = "$call_id"
_MESSAGES = "$messages"
_SEND = "$send"


class Placeholders:
    """The id of one call, and the messages that its tool was given."""

    def __init__(self, call_id: str | None, history: list[Any]) -> None:
        self._call_id = call_id
        self._history = list(history)  # the tool may add to the list
        self._positions = {id(message): index for index, message in enumerate(history)}

    def put_in(self, result: Any) -> Any:
        """Return a copy of a real result that has placeholders."""
        try:
            return self._put_in(result)
        except RecursionError:  # it holds itself, which recording will say
            return result

    def fill(self, value: Any) -> Any:
        """Return a stand-in's result with this run's values in place of the placeholders."""
        if type(value) is str:
            return self._call_id if self._call_id and value == _CALL_ID else value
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
            return _CALL_ID if value == self._call_id else value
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
    """Copy a collection, a Command or a ToolMessage with each of its parts changed."""
    if type(value) in (list, tuple):
        return type(value)(map(change, value))
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    if isinstance(value, ToolMessage):
        return value.model_copy(update={"tool_call_id": change(value.tool_call_id)})
    if _is_langgraphs(value, "Command"):
        return dataclasses.replace(value, update=change(value.update), goto=change(value.goto))
    return value


def _is_langgraphs(value: Any, name: str) -> bool:
    """Recognise a class by its name, since LangGraph may not be installed."""
    return type(value).__name__ == name and type(value).__module__ == "langgraph.types"
