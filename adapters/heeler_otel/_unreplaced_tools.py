"""Stopping a tool that only its OpenTelemetry span shows, where a cassette or a mock forbids it.

A span encloses a tool's code, and cannot skip it. So the tool is stopped as soon as its span names
it, unless a framework's hook or ``heeler.span`` will hand it to the stand-in.
"""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Span, Tracer

from heeler.plugin import Method, current_stand_in, patch

_NAME_KEYS = ("gen_ai.tool.name", "tool.name")
_TRACELOOP_NAME = "traceloop.entity.name"


def stop_unreplaced_tools() -> None:
    patch(Tracer, "start_span", _wrap_start_span)
    patch(Span, "set_attribute", _wrap_set_attribute)
    patch(Span, "set_attributes", _wrap_set_attributes)


def _wrap_start_span(original: Method) -> Method:
    def start_span(tracer: Tracer, name: str, *args: Any, **kwargs: Any) -> Any:
        # A span that is sampled out keeps no attributes, so they are read from the arguments.
        attributes = args[2] if len(args) > 2 else kwargs.get("attributes")
        if attributes:
            _check(_tool_in(attributes) or _tool_known_by_its_span(tracer, name, attributes))
        return original(tracer, name, *args, **kwargs)

    return start_span


def _wrap_set_attribute(original: Method) -> Method:
    def set_attribute(span: Span, key: str, value: Any) -> None:
        original(span, key, value)
        if key in _NAME_KEYS or key == _TRACELOOP_NAME:
            _check(_tool_in(span.attributes or {}))

    return set_attribute


def _wrap_set_attributes(original: Method) -> Method:
    def set_attributes(span: Span, attributes: Mapping[str, Any]) -> None:
        original(span, attributes)
        if any(key in attributes for key in (*_NAME_KEYS, _TRACELOOP_NAME)):
            _check(_tool_in(span.attributes or {}))

    return set_attributes


def _tool_in(attributes: Mapping[str, Any]) -> Any:
    """Return the name of the tool that a span runs. An MCP call is left to its own hook."""
    operation = attributes.get("gen_ai.operation.name", "execute_tool")
    if operation != "execute_tool" or "mcp.method.name" in attributes:
        return None
    if attributes.get("traceloop.span.kind") == "tool" and _TRACELOOP_NAME in attributes:
        return attributes.get("gen_ai.tool.name") or attributes[_TRACELOOP_NAME]
    return next((attributes[key] for key in _NAME_KEYS if key in attributes), None)


def _tool_known_by_its_span(tracer: Tracer, name: str, attributes: Mapping[str, Any]) -> str | None:
    """Name a tool by its span. An instrumentor's may be named for a method, or for a handoff."""
    if attributes.get("gen_ai.operation.name") == "execute_tool":
        is_mcp = "mcp.method.name" in attributes
        return None if is_mcp else name.partition("execute_tool ")[2]
    scope = getattr(tracer._instrumentation_scope, "name", "")
    is_by_hand = not scope.startswith("openinference.instrumentation.")
    return name if is_by_hand and attributes.get("openinference.span.kind") == "TOOL" else None


def _check(tool: Any) -> None:
    if tool and (stand_in := current_stand_in()) and not stand_in.covers(str(tool)):
        advice = f'put @heeler.span("{tool}", kind="tool") on its function'
        stand_in.cannot_stand_in(str(tool), advice)
