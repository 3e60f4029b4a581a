"""Who runs each tool of a request or a reply: the provider, or the program that called it.

A cassette must know both. A request is stopped before the provider runs a tool, and a reply is
withheld before the program runs one for which nothing can stand in.
"""

from collections.abc import Iterator
from typing import Any

from heeler_payloads.model_calls import lists_all_tools, tool_names, tools_in
from heeler_payloads.values import Json, first, in_snake_case, label, mapping, objects

# How the types begin of the tools that the caller runs, or that only search the definitions.
_UNHOSTED_TYPES = (
    "function", "custom", "namespace", "apply_patch", "local_shell", "computer", "bash_", "browser",
    "text_editor_", "memory_", "tool_search",
)  # fmt: skip
# The same for Gemini's and Bedrock's definitions, which have a key and no type.
_UNHOSTED_KEYS = ("function_declarations", "computer_use", "tool_spec", "cache_point")
# For each key that makes the provider use tools which the request does not list, a name for them.
_UNLISTED = {
    "web_search_options": "web_search",
    "search_parameters": "web_search",
    "cachedContent": "cached_content",
    "cached_content": "cached_content",
    "promptVariables": "stored_prompt",
}
_CALLERS_ITEMS = ("apply_patch_call", "computer_call", "local_shell_call", "shell_call")
_NAMED_CALLS = ("function_call", "custom_tool_call", "tool_use")
_CALL_HOLDERS = ("functionCall", "function_call", "toolUse", "function", "custom")
# The keys that lead from a reply, or a piece of one, to its calls.
_WAYS_TO_CALLS = (
    "choices", "candidates", "message", "output", "outputs", "steps", "content", "parts",
    "tool_calls", "response", "interaction", "delta", "item", "step", "content_block",
    "required_action", "submit_tool_outputs",
)  # fmt: skip


def all_tools_offered(request: Json) -> list[str]:
    """Name the tools that a model may call, or none if the request does not name them all.

    A stored prompt may have more, and Gemini's computer use brings functions such as ``click_at``.
    """
    tools = tools_in(request)
    has_sets = any(
        "computer_use" in in_snake_case(tool) or "toolset" in str(tool.get("type"))
        for tool in objects(tools)
    )
    return tool_names(tools) if lists_all_tools(request) and not has_sets else []


def hosted_tools(request: Json) -> list[str]:
    """Name the tools that the provider would run. An MCP server goes by the request's name for it.

    A stored prompt or agent may have any tools, so it counts as one, under its id.
    """
    names = [name for tool in objects(tools_in(request)) for name in _hosted_in(tool)]
    names += map(_server_name, objects(request.get("mcp_servers")))
    names += [name for key, name in _UNLISTED.items() if request.get(key) is not None]
    stored = label(request.get("prompt"), "id"), label(request, "agent", "agent_id")
    return list(dict.fromkeys([*names, *filter(None, stored)]))


def _hosted_in(tool: Json) -> list[str]:
    fields = in_snake_case(tool)
    kind = label(fields, "type")
    if kind is None:
        if "name" in fields:
            return []
        hosted = {key: value for key, value in fields.items() if key not in _UNHOSTED_KEYS}
        return [*tool_names([hosted]), *map(_server_name, objects(fields.get("mcp_servers")))]
    if kind.startswith("mcp"):
        return [_server_name(fields)]
    if kind == "shell":
        return ["shell"] if _is_in_a_container(fields) else []
    return [] if kind.startswith(_UNHOSTED_TYPES) else [label(fields, "name") or _name_of(kind)]


def _name_of(kind: str) -> str:
    return tool_names([{"type": kind}])[0]


def _server_name(server: Json) -> str:
    return label(server, "server_label", "mcp_server_name", "name") or "mcp"


def _is_in_a_container(shell: Json) -> bool:
    return label(shell.get("environment"), "type") not in (None, "local")


def forced_tool(request: Json) -> str | None:
    """Name the one tool that a request obliges the model to call, if there is one."""
    config = in_snake_case(first(request, "toolConfig", "tool_config"))
    choice = first(request, "tool_choice", "function_call") or config.get("tool_choice")
    if name := label(first(choice, "function", "custom", "tool") or choice, "name"):
        return name
    gemini = in_snake_case(config.get("function_calling_config"))
    mode = choice if isinstance(choice, str) else label(choice, "type") or label(gemini, "mode")
    if str(mode).lower() not in ("required", "any") and "any" not in mapping(choice):
        return None
    allowed = tool_names(gemini.get("allowed_function_names") or tools_in(request))
    return allowed[0] if len(allowed) == 1 else None


def tools_asked_in(reply: Any) -> list[str]:
    """Name the tools that a reply asks its caller to run, in any of its choices."""
    return list(dict.fromkeys(_asked_in(reply)))


def tools_awaited_in(reply: Any) -> list[str]:
    """Name the tools that a remote agent waits for its caller to run.

    The other calls in its reply are those that it has made itself.
    """
    pieces = objects(reply) or [mapping(reply)]
    names = tools_asked_in([piece.get("required_action") for piece in pieces])
    for piece in pieces:  # Bedrock Agents
        for call in objects(mapping(piece.get("returnControl")).get("invocationInputs")):
            names += filter(None, [label(call.get("functionInvocationInput"), "function")])
    return names


def _asked_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _asked_in(item)
    elif not isinstance(value, dict):
        return
    elif name := _callers_tool(value):
        yield name
    elif not str(value.get("type")).endswith(("_call", "_result")):  # these hold a tool's own data
        for key in _WAYS_TO_CALLS:
            if key in value:
                yield from _asked_in(value[key])


def _callers_tool(part: Json) -> str | None:
    kind = label(part, "type") or ""
    if kind in _NAMED_CALLS and "name" in part:
        return label(part, "name")
    is_callers_search = kind == "tool_search_call" and part.get("execution") == "client"
    if is_callers_search or (kind in _CALLERS_ITEMS and not _is_in_a_container(part)):
        return kind.removesuffix("_call")
    call = first(part, *_CALL_HOLDERS)
    return None if label(call, "type") == "server_tool_use" else label(call, "name")
