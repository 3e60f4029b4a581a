"""LangChain's documents, as a retrieval span lists them."""

from typing import Any

from heeler.plugin import Span
from heeler_langchain._fields import Json, arguments_of, mapping


def document_of(value: Any) -> Json | None:
    """Read the fields of a Document, or return None for anything else."""
    fields = mapping(arguments_of(value))
    if "page_content" not in fields and "pageContent" not in fields:
        return None
    metadata = mapping(fields.get("metadata"))
    return {
        "id": metadata.get("id") if fields.get("id") is None else fields["id"],
        "content": fields.get("page_content", fields.get("pageContent")),
        "metadata": metadata,
        "score": fields.get("score", metadata.get("relevance_score", metadata.get("score"))),
    }


def retrieval_of(value: Any, span_id: str, name: str, parent: Span) -> list[Span]:
    """Return a span for a list of documents, such as a tool's artifact, if the value is one."""
    documents = list(map(document_of, value)) if isinstance(value, list) else []
    if not documents or None in documents:
        return []
    found = Span(id=span_id, kind="retrieval", name=name, parent_id=parent.id)
    found.started_at = found.ended_at = parent.ended_at
    found.attributes["documents"] = documents
    return [found]
