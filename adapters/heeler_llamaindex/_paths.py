"""Reading a field of an object, or of its dump. This module imports without the framework."""

from collections.abc import Mapping
from typing import Any

from heeler.plugin import snapshot


def get(value: Any, *path: str) -> Any:
    """Follow a path through a provider's reply, which may be objects or dictionaries."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def text_at(value: Any, *path: str) -> str | None:
    found = get(value, *path)
    return snapshot(found) if isinstance(found, str) and found else None
