"""Tools that the provider runs, which Pydantic AI calls native, as the provider itself had them.

Pydantic AI gives similar tools one name for all providers, and names an MCP call after its server.
A check must find the same name here as on the wire, so each call and result is turned back into a
part that ``heeler_payloads`` reads. Spans have only the arguments to tell the provider by.
"""

from collections.abc import Callable
from typing import Any

from heeler.plugin import parse_json
from heeler_payloads import mcp_failed
from heeler_payloads.values import Json, first, label, mapping, objects

MCP = "mcp_server"
UNNAMED = (
    "a tool that the provider ran was recorded without the arguments that say which tool it is; "
    "record the run with include_content=True"
)

# By kind of tool: an argument that only one provider's tool has, and that provider's name for it.
_NAMES_BY_ARGUMENT = {
    "code_execution": {
        "container_id": "code_interpreter",
        "snippet": "nova_code_interpreter",
        "path": "text_editor_code_execution",
        "command": "bash_code_execution",
    },
    "web_fetch": {"urls": "url_context"},
    "web_search": {"type": "web_search", "queries": "google_search"},
}
_OPENAI = {"code_execution": "code_interpreter"}
_GOOGLE = {"web_search": "google_search", "web_fetch": "url_context"}
_NAMES_BY_PROVIDER = {"openai": _OPENAI, "azure": _OPENAI, "google": _GOOGLE, "gcp": _GOOGLE}
_TOOL_SEARCHES = {"regex": "tool_search_tool_regex", "bm25": "tool_search_tool_bm25"}
_SEARCH_KEYS = {"queries", "urls"}
_NOT_ARGUMENTS = ("container_id", "language")
_UNFINISHED = ("in_progress", "searching", "interpreting", "generating", "calling", "incomplete")


def provider_name_for(provider: str | None, kind: str) -> str:
    """Return what a provider, such as ``google-vertex``, calls a kind of tool."""
    for prefix, names in _NAMES_BY_PROVIDER.items():
        if str(provider).startswith(prefix):
            return names.get(kind, kind)
    return kind


def is_unnamed(kind: str, arguments: Any, provider: str | None) -> bool:
    """Say whether a call was recorded with too little to know which tool it is."""
    if kind.startswith(MCP):
        return label(parse_json(arguments), "action") is None
    return arguments is None and (
        kind == "code_execution" or provider_name_for(provider, kind) != kind
    )


def searches_first(parts: list[Any], describe: Callable[[Any], tuple[Any, Any]]) -> list[Any]:
    """Move Gemini's searches before the text that rests on them. Pydantic AI lists them after.

    Text before a call is read as an introduction to it, so the reply would have no answer.
    ``describe`` gives a part's kind ("text", or that of a native tool) and its arguments.
    """

    def is_search(part: Any) -> bool:
        kind, arguments = describe(part)
        fields = mapping(parse_json(arguments))
        return kind in ("web_search", "file_search", "web_fetch") and fields.keys() <= _SEARCH_KEYS

    searches_start = len(parts)
    while searches_start and is_search(parts[searches_start - 1]):
        searches_start -= 1
    if searches_start == len(parts):
        return parts
    text_start = searches_start
    while text_start and describe(parts[text_start - 1])[0] == "text":
        text_start -= 1
    return [*parts[:text_start], *parts[searches_start:], *parts[text_start:searches_start]]


def call_parts(
    kind: str, arguments: Any, call_id: str | None, provider: str | None = None, details: Any = None
) -> list[Json]:
    """Return the call, or nothing if the provider only listed an MCP server's tools."""
    fields = mapping(parse_json(arguments))
    namespace = None
    if kind.startswith(MCP) and fields.get("action") == "list_tools":
        return []
    if kind.startswith(MCP) and (name := label(fields, "tool_name")):
        arguments = fields.get("tool_args") or {}
        namespace = kind.partition(":")[2] or None
    else:
        marked = (name for key, name in _NAMES_BY_ARGUMENT.get(kind, {}).items() if key in fields)
        name = next(marked, None) or _TOOL_SEARCHES.get(str(first(details, "strategy")))
        if kind == "code_execution" and fields:
            arguments = {k: v for k, v in fields.items() if k not in _NOT_ARGUMENTS}
    call = {"id": call_id, "arguments": arguments, "namespace": namespace}
    return [{"type": "tool_call", "name": name or provider_name_for(provider, kind), **call}]


def result_parts(kind: str, content: Any, call_id: str | None, details: Any = None) -> list[Json]:
    """Return the result, or nothing if the tool had not finished."""
    fields = mapping(content)
    if kind.startswith(MCP) and "tools" in fields:
        return [{"type": "mcp_list_tools", "tools": fields["tools"]}]
    if fields.get("status") in _UNFINISHED:
        return []
    if "outcome" in fields:
        return [{"code_execution_result": fields | {"id": call_id}}]
    pages = (label(page, "url_retrieval_status") for page in objects(content))
    is_flagged = mcp_failed(details) or first(details, "status") in ("error", "failed")
    if is_flagged or any(page and not page.endswith("SUCCESS") for page in pages):
        response = {"error": first(details, "error") or content or "the tool failed"}
    elif "type" in fields or any("type" in block for block in objects(content)):
        response = {"content": content}  # Anthropic's result, without the block around it
    else:
        response = content
    return [{"type": "server_tool_call_response", "id": call_id, "response": response}]
