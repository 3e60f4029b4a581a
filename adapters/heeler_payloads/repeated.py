"""Holding once the messages that the records of a long run repeat, before anything reads them."""

from typing import Any

from heeler.plugin import as_text

_LONG_LIST = 8
"""A shorter list may only be a box around the conversation, as a function's arguments are."""


class RepeatedItems:
    """The items that the long lists in some decoded JSON have had so far."""

    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def share(self, value: Any) -> Any:
        """Return an equal value that has the known items in it, which must then only be read."""
        if isinstance(value, dict):
            return {key: self.share(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        return list(map(self.share if len(value) < _LONG_LIST else self._once, value))

    def _once(self, item: Any) -> Any:
        return self._known.setdefault(as_text(item), item) if isinstance(item, dict) else item
