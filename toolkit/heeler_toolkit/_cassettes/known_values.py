"""What can be known of a value in a function that has not run, and which calls are harmless.

A global, or a variable of an enclosing function, exists already and stands for itself. A value
that the function will work out is a ``Kind``, a ``OneOf`` or a ``ClientPart``.
"""

import inspect
import json
import logging
import os
import sys
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from enum import Enum, auto
from types import FunctionType, ModuleType
from typing import Any

from heeler._capture import hooks
from heeler_toolkit._cassettes.values import attributes_of, is_record_type


class Kind(Enum):
    AGENT = auto()
    DATA = auto()
    """It may be read, but not changed, since something outside the function may hold it."""
    NEW_DATA = auto()
    """The function has made it, and so may change it, as a loop does its list of messages."""
    UNKNOWN = auto()
    NOT_SET = auto()


@dataclass
class OneOf:
    """An item of a table, or a step of a chain. What is done to it must be harmless for each."""

    values: list[Any]


@dataclass
class ClientPart:
    """A provider's client, or what some attributes of it lead to, as ``openai.chat``."""

    path: str


_CLIENTS = {
    "openai": ("OpenAI", "AsyncOpenAI", "AzureOpenAI", "AsyncAzureOpenAI"),
    "anthropic": ("Anthropic", "AsyncAnthropic", "AnthropicBedrock", "AsyncAnthropicBedrock"),
    "google": ("Client",),
    "botocore": ("BedrockRuntime",),
}
_CLIENT_MODULES = ("openai", "anthropic", "google.genai.client", "botocore.client")
MODEL_CALLS = {
    *(
        f"{resource}.{method}"
        for resource in (
            *("openai.chat.completions", "openai.responses"),
            *("anthropic.messages", "anthropic.beta.messages"),
        )
        for method in ("create", "parse", "stream")
    ),
    *("google.models.generate_content", "google.models.generate_content_stream"),
    *("google.aio.models.generate_content", "google.aio.models.generate_content_stream"),
    *("botocore.converse", "botocore.converse_stream", "litellm.completion", "litellm.acompletion"),
}
"""The calls that only ask a model. A client can also upload, delete and pay for things."""

_SCALARS = (str, int, float, date, tzinfo, uuid.UUID, Enum, type(None))
_MAKING_DATA = (
    str, int, float, bool, len, repr, isinstance, hasattr, range, print, round, type,
    date, datetime, json.dumps, json.loads, uuid.UUID, uuid.uuid4, os.getenv,
)  # fmt: skip
_COLLECTING = (list, tuple, dict, set, enumerate, zip, reversed, sorted)
_PICKING = (next, min, max, sum, any, all, getattr)

RUNNING = (
    "invoke", "ainvoke", "stream", "astream", "batch", "abatch",
    "run", "run_sync", "run_streamed", "query", "aquery",
)  # fmt: skip
CONFIGURING = ("bind", "bind_tools", "with_config", "with_retry", "with_structured_output")
"""These methods of a model return a model."""
FORMATTING = ("format", "format_messages", "format_prompt")
CHANGING = ("append", "extend", "insert", "add", "update", "setdefault")
READING = {
    *(name for name in dir(str) if not name.startswith("_")),
    *("get", "items", "keys", "values", "copy", "now", "today", "date", "isoformat", "strftime"),
    *("model_dump", "model_dump_json", "to_dict", "text", "final_output_as", "stream_events"),
    *("get_final_message", "get_final_completion", "get_final_response"),
}
_WAITING = ("run", "gather", "wait_for")
"""These functions of asyncio only wait for what they are given."""
_LOGGING = ("debug", "info", "warning", "error", "exception")


def is_data(value: Any) -> bool:
    """Say whether a value holds nothing that could act, such as a client or a function."""
    if isinstance(value, Kind):
        return value in (Kind.DATA, Kind.NEW_DATA)
    if isinstance(value, OneOf | ClientPart):
        return False
    if isinstance(value, dict):
        return all(map(is_data, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_data, value))
    if _only_holds_data(type(value)):
        return is_data(attributes_of(value))
    return isinstance(value, _SCALARS) or value is os.environ


def made_of(parts: Iterable[Any]) -> Any:
    """Return what is known of a new collection."""
    items = list(parts)
    return Kind.NEW_DATA if is_data(items) else items


def either(values: list[Any]) -> Any:
    """Return what is known of a value that may be any of these, depending on the branch taken."""
    if values and all(value is values[0] for value in values):
        return values[0]
    if is_data(values):
        return Kind.DATA
    return OneOf([each for value in values for each in choices_of(value)])


def choices_of(value: Any) -> list[Any]:
    return value.values if isinstance(value, OneOf) else [value]


def item_of(holder: Any) -> Any:
    if is_data(holder):
        return Kind.DATA
    if type(holder) in (dict, list, tuple):
        return either(list(holder.values() if isinstance(holder, dict) else holder))
    return Kind.UNKNOWN


def attribute_of(holder: Any, name: str) -> Any:
    """Look an attribute up without running a property."""
    if isinstance(holder, Kind):
        return Kind.DATA if is_data(holder) else Kind.UNKNOWN
    if isinstance(holder, OneOf):
        return either([attribute_of(each, name) for each in holder.values])
    if client := as_client(holder):
        return ClientPart(f"{client.path}.{name}")
    if isinstance(holder, ModuleType):
        return getattr(holder, name, Kind.UNKNOWN)
    found = inspect.getattr_static(holder, name, Kind.UNKNOWN)
    return getattr(holder, name) if isinstance(found, FunctionType) else found


def as_client(value: Any) -> ClientPart | None:
    """Recognise a provider's client, its class or a part of it, without importing its package."""
    if isinstance(value, ClientPart):
        return value
    for name in ("completion", "acompletion"):
        if value is getattr(sys.modules.get("litellm"), name, Kind.NOT_SET):
            return ClientPart(f"litellm.{name}")
    kind = value if isinstance(value, type) else type(value)
    package = kind.__module__.partition(".")[0]
    is_client = kind.__name__ in _CLIENTS.get(package, ())
    return (
        ClientPart(package) if is_client and kind.__module__.startswith(_CLIENT_MODULES) else None
    )


def is_agent(value: Any) -> bool:
    if isinstance(value, Kind):
        return value is Kind.AGENT
    return any(hook.is_agent(value) for hook in hooks.in_use() if hasattr(hook, "is_agent"))


def parts_of(value: Any) -> list[Any] | None:
    """Return what a framework's graph or chain runs, or None if no hook knows the value."""
    found = (hook.parts_of(value) for hook in hooks.in_use() if hasattr(hook, "parts_of"))
    return next((parts for parts in found if parts is not None), None)


def is_harmless_library_method(holder: Any, name: str) -> bool:
    if holder is sys.modules.get("asyncio"):
        return name in _WAITING
    if holder is logging or isinstance(holder, logging.Logger):
        return name in _LOGGING
    return (holder is date or holder is datetime) and name in READING


def result_of_harmless(function: Any, arguments: list[Any]) -> Any:
    """Return what is known of a call that only builds data, or None if it may do more."""
    if any(function is each for each in _MAKING_DATA):
        return Kind.DATA
    if _only_holds_data(function):
        return Kind.DATA if is_data(arguments) else Kind.UNKNOWN
    if any(map(callable, arguments)):  # such as a key to sort by
        return None
    if any(function is each for each in _COLLECTING):
        return Kind.NEW_DATA if is_data(arguments) else Kind.UNKNOWN
    if any(function is each for each in _PICKING) and is_data(arguments):
        return Kind.DATA
    return None


def _only_holds_data(kind: Any) -> bool:
    """Recognise the class of a message, a model's settings, or an error.

    A client or a chain's step may be a dataclass too, but has a method that does its work.
    """
    if not isinstance(kind, type) or any(hasattr(kind, name) for name in ("get", "invoke")):
        return False
    return is_record_type(kind) or issubclass(kind, Exception)
