"""The fields of a message, out of each form in which LangChain writes one as JSON."""

from typing import Any

from heeler.plugin import Role

Json = dict[str, Any]

# Keyed by a message's type, or by the role that a ChatMessage or a plain dict names.
ROLES: dict[str, Role] = {
    "human": "user",
    "HumanMessageChunk": "user",
    "user": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "assistant": "assistant",
    "system": "system",
    "SystemMessageChunk": "system",
    "developer": "system",
    "tool": "tool",
    "ToolMessageChunk": "tool",
    "function": "tool",
    "FunctionMessageChunk": "tool",
}
_CLASSES = {
    "HumanMessage": "human",
    "AIMessage": "ai",
    "SystemMessage": "system",
    "ToolMessage": "tool",
    "FunctionMessage": "function",
    "ChatMessage": "chat",
    "RemoveMessage": "remove",
}
_NAMES_ITS_ROLE = ("chat", "generic", "ChatMessageChunk")
_OWN_KEYS = ("additional_kwargs", "response_metadata", "invalid_tool_calls", "lc_kwargs")
_SPEECH_KEYS = ("content", "tool_calls", "tool_call_chunks", "additional_kwargs", "tool_call_id")


def fields_of(raw: Any) -> Json | None:
    """Return a message's fields, with Heeler's ``role``, or None for anything but a message.

    The shorthands that LangChain accepts count too. A RemoveMessage has the role None.
    """
    fields = _unwrapped(raw)
    if fields is None:
        return None
    kind, named = _type_of(fields), fields.get("role")
    if kind == "remove":
        return fields | {"role": None}
    role = ROLES.get(kind) or ROLES.get(str(named).lower())
    if role is None and kind in _NAMES_ITS_ROLE and isinstance(named, str):
        role = "user"
    speaks = fields is not raw or any(key in fields for key in _SPEECH_KEYS)
    return fields | {"role": role, "type": kind} if role and speaks else None


def is_own_message(raw: Any) -> bool:
    """Say whether a value is a message in a form that only LangChain writes."""
    if not isinstance(raw, dict) or (fields := fields_of(raw)) is None:
        return False
    kind = fields["type"]
    if "lc" in raw or kind in ("human", "ai") or kind.endswith("Chunk"):
        return True
    if kind in (*ROLES, *_NAMES_ITS_ROLE) and any(key in fields for key in _OWN_KEYS):
        return True
    return "response_metadata" in fields or (kind == "tool" and "tool_call_id" in fields)


def arguments_of(value: Any) -> Any:
    """Return the fields of any object that ``dumpd`` wrote. Other values come back as they are."""
    match value:
        case {"lc": _, "kwargs": dict() as fields}:
            return fields
    return value


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _unwrapped(raw: Any) -> Json | None:
    match raw:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict() as fields}:
            kind = _CLASSES.get(name.removesuffix("Chunk"))
            known = name if kind and name.endswith("Chunk") else kind or fields.get("type")
            return fields | {"type": known}
        case {"type": str(kind), "data": dict() as fields} if "content" not in raw:
            return fields | {"type": kind} if any(key in fields for key in _SPEECH_KEYS) else None
        case {"lc_kwargs": dict() as fields}:
            return fields | dict(raw)
        case dict():
            return raw
        case str(text) if "additional_kwargs=" not in text:  # or else it is a message, printed
            return {"role": "user", "content": text}
        case [str(role), str(text)] if role in ROLES:
            return {"role": role, "content": text}
    return None


def _type_of(fields: Json) -> str:
    kind = fields.get("type") or fields.get("_type")
    if not isinstance(kind, str):
        return ""
    return _CLASSES.get(kind, kind)
