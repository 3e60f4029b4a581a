"""Wrapping a framework's method, for good."""

from collections.abc import Callable
from functools import wraps
from inspect import getattr_static
from typing import Any

Method = Callable[..., Any]


def patch(owner: Any, name: str, wrap: Callable[[Method], Method]) -> None:
    found = getattr_static(owner, name)
    original = found.__func__ if isinstance(found, classmethod) else found
    wrapper = wraps(original)(wrap(original))
    setattr(owner, name, wrapper if original is found else classmethod(wrapper))
