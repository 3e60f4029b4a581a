"""Whether a step may have changed the world."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast, get_args

from heeler._json import parse_json
from heeler_toolkit._diagnosis.nodes import Node

Safety = Literal["READ_ONLY", "WRITE", "DESTRUCTIVE", "UNKNOWN"]
_READ_ONLY_KINDS = ("retrieval", "embedding", "reranking", "llm", "prompt")


def safety_of(node: Node) -> Safety:
    """Go by a ``safety`` attribute, then by MCP's annotations, and then by kind."""
    attributes = node.span.attributes if node.span else {}
    if (declared := attributes.get("safety")) is not None:
        spelled = str(declared).upper().replace("-", "_")
        return cast("Safety", spelled) if spelled in get_args(Safety) else "UNKNOWN"
    hints = dict(_hints(attributes))
    if hints.get("readonlyhint"):
        return "READ_ONLY"
    if hints:  # MCP takes a tool that writes for destructive, unless it says otherwise
        return "DESTRUCTIVE" if hints.get("destructivehint", True) else "WRITE"
    return "READ_ONLY" if node.kind in _READ_ONLY_KINDS else "UNKNOWN"


def _hints(attributes: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    for key, value in attributes.items():
        name = key.rpartition(".")[2].replace("_", "").lower()
        if name in ("readonlyhint", "destructivehint") and value is not None:
            yield name, str(value).lower() == "true"
        elif name == "annotations" and isinstance(nested := parse_json(value), dict):
            yield from _hints(nested)
