"""An MCP tool's result, made of a mock's plain data or of the text that a trace has.

This module needs the MCP SDK, in version 1 or 2.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult

from heeler.plugin import as_text, parse_json


def tool_result(plain: Any, output_schema: Mapping[str, Any] | None = None) -> CallToolResult:
    """Return what a server would send if its tool returned ``plain``.

    Data that is written as a whole result is taken as one, which is how a mock sets ``isError``.
    """
    if isinstance(plain, CallToolResult):
        return plain
    data = parse_json(plain)
    if isinstance(data, dict) and isinstance(data.get("content"), list):
        with suppress(ValueError):
            return CallToolResult.model_validate(data)
    result: dict[str, Any] = {"content": [{"type": "text", "text": as_text(plain)}]}
    properties = (output_schema or {}).get("properties", {})
    if list(properties) == ["result"]:  # servers put whatever is not an object under this key
        is_text = properties["result"].get("type") == "string"
        result["structuredContent"] = {"result": as_text(plain) if is_text else data}
    elif isinstance(data, dict):
        result["structuredContent"] = data
    return CallToolResult.model_validate(result)
