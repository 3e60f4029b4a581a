"""The documents that a run retrieved."""

from typing import Any

from heeler._assembly.tree import SpanTree
from heeler._json import as_text, parse_json
from heeler._schema.spans import Span
from heeler._schema.trace import Document

_FINDERS = ("retrieval", "vector_db")
_TEXT_KEYS = ("content", "page_content", "text")


def retrieved(tree: SpanTree) -> tuple[list[Document], bool]:
    """Return the documents, and whether every retrieval recorded what it found.

    A retriever around other retrievers decides what they contribute, so only it is read.
    """
    finders = [span for span in tree.spans if span.kind in _FINDERS]
    if not finders:
        return [], True
    outer = tree.nearest(lambda span: span.kind in _FINDERS and _listed(span) is not None)
    documents, complete = [], True
    wrappers = {
        above.id for span in finders if _listed(span) is not None for above in tree.ancestors(span)
    }
    for span in finders:
        if span.id in outer:
            continue
        found = _listed(span)
        if found is None and span.kind == "retrieval" and span.status == "ok":
            complete = complete and span.id in wrappers
        documents += [_document(item, span) for item in found or ()]
    return documents, complete and all(document.content is not None for document in documents)


def _listed(span: Span) -> list[Any] | None:
    found = parse_json(span.attributes.get("documents"))
    if found is None:
        return None
    return list(found) if isinstance(found, list | tuple) else [found]


def _document(item: Any, span: Span) -> Document:
    if not isinstance(item, dict):
        return Document(as_text(item), span_id=span.id)
    content = next((item[key] for key in _TEXT_KEYS if item.get(key) is not None), None)
    metadata, score = parse_json(item.get("metadata")), item.get("score")
    others = {k: v for k, v in item.items() if k not in (*_TEXT_KEYS, "id", "metadata", "score")}
    return Document(
        content=None if content is None else as_text(content),
        id=None if item.get("id") is None else str(item["id"]),
        metadata=others | (metadata if isinstance(metadata, dict) else {}),
        score=float(score) if isinstance(score, int | float) else None,
        span_id=span.id,
    )
