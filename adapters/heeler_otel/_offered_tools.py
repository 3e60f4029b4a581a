"""The tools that a model call offered, and which of them the provider would run itself.

Many instrumentations leave out the calls to such a *hosted* tool. If one was offered, a span that
shows no call to it does not prove that none was made.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from heeler.plugin import Span, as_text, parse_json
from heeler_payloads import tool_names
from heeler_payloads.values import in_snake_case, label

# A definition with one of these types, or else with one of these keys, is of the caller's own tool.
_OWN_TOOL_TYPES = ("function", "custom", "namespace")
_OWN_TOOL_KEYS = {
    "function", "function_declarations", "tool_spec", "cache_point", "description", "parameters",
    "input_schema",
}  # fmt: skip
# Anthropic defines these, but they are called like any tool of the caller's.
_ANTHROPIC_DEFINED = re.compile(r"(?:bash|computer|memory|text_editor)_20|(?:bash|memory)$|str_rep")


class HostedTool(NamedTuple):
    """A tool whose calls are no ordinary function calls, and so are often left out of a span."""

    kind: str
    is_bare: bool
    """It is defined by a type and a name alone, as OpenTelemetry's own instrumentations do."""


def read_offered_tools(span: Span, definitions: Any) -> tuple[HostedTool, ...]:
    """Set ``tools_offered`` from definitions in any form, and return the provider's own tools."""
    if definitions is None:
        return ()
    names, hosted = _read_definitions(as_text(definitions))
    if names is not None:
        span.tools_offered = list(dict.fromkeys([*names, *(span.tools_offered or ())]))
    return hosted


def report_hosted(span: Span, kinds: list[str], advice: str) -> None:
    """Give the gap ``steps`` to a span that would not show calls to hosted tools of these kinds."""
    if kinds and span.status != "error":
        span.gaps.setdefault(
            "steps",
            f"span {span.id} offers the provider's own {', '.join(kinds)}, whose calls it would "
            f"not show; {advice}",
        )


@lru_cache(maxsize=16)  # every model call of an agent has the same tools
def _read_definitions(text: str) -> tuple[list[str] | None, tuple[HostedTool, ...]]:
    """Return the tools' names, or None if they are not all known, and the hosted tools."""
    value = parse_json(text)
    if isinstance(value, dict):  # the Vercel AI SDK has them by name
        return tool_names(value), ()
    if not isinstance(value, list):
        return None, ()
    tools = [parse_json(tool) for tool in value]
    hosted = tuple(found for tool in tools for found in _hosted_in(tool))
    if any(isinstance(tool, str) and tool.startswith("{") for tool in tools):
        return None, hosted  # one is cut off
    # Some writers give an MCP server its type as a name, but that is not the name of a tool.
    named = [tool for tool in tools if not _is_mcp_server(tool)]
    return tool_names(named), hosted


def _is_mcp_server(tool: Any) -> bool:
    kind = label(tool, "type") or ""
    return kind.startswith("mcp") and label(tool, "name") == kind


def _hosted_in(tool: Any) -> list[HostedTool]:
    """Return the hosted tools in one definition, which are none for a tool of the caller's."""
    fields = in_snake_case(tool)
    kind = label(fields, "type")
    name = label(fields, "name")
    is_own = kind in _OWN_TOOL_TYPES if kind else not _OWN_TOOL_KEYS.isdisjoint(fields)
    if not isinstance(tool, dict) or is_own or _ANTHROPIC_DEFINED.match(kind or name or ""):
        return []
    kinds = [kind] if kind and not kind.startswith("provider") else tool_names([tool])
    is_bare = fields.keys() == {"type", "name"}
    return [HostedTool(each, is_bare) for each in kinds or ["tool with no name"]]
