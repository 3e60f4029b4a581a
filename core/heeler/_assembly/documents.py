"""The documents that a run retrieved.

A retrieval span lists them in ``attributes["documents"]``. A retriever around other retrievers
decides what those contribute, so only the outermost list is read.
"""

from typing import Any, NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._json import as_text, parse_json
from heeler._schema.spans import Span
from heeler._schema.trace import Document

_RETRIEVING_KINDS = ("retrieval", "vector_db")
_TEXT_KEYS = ("content", "page_content", "text")
_KNOWN_KEYS = (*_TEXT_KEYS, "id", "metadata", "score")


class Retrieved(NamedTuple):
    documents: list[Document]
    is_complete: bool
    """Every retrieval recorded what it found, with the text of each document."""


def retrieved_documents(tree: SpanTree) -> Retrieved:
    spans = [span for span in tree.spans if span.kind in _RETRIEVING_KINDS]
    if not spans:
        return Retrieved([], is_complete=True)
    lists = {span.id: items for span in spans if (items := _listed_by(span)) is not None}
    inside_a_list = tree.nearest(lambda span: span.id in lists)
    around_a_list = {
        above.id for span in spans if span.id in lists for above in tree.ancestors(span)
    }
    documents = []
    is_complete = True
    for span in spans:
        if span.id in inside_a_list:
            continue
        if span.id in lists:
            documents += [_document(item, span) for item in lists[span.id]]
        elif span.kind == "retrieval" and span.status == "ok" and span.id not in around_a_list:
            is_complete = False
    has_all_texts = all(document.content is not None for document in documents)
    return Retrieved(documents, is_complete and has_all_texts)


def _listed_by(span: Span) -> list[Any] | None:
    found = parse_json(span.attributes.get("documents"))
    if found is None:
        return None
    return list(found) if isinstance(found, list | tuple) else [found]


def _document(item: Any, span: Span) -> Document:
    """Keys that are not a document's own are kept in its metadata."""
    if not isinstance(item, dict):
        return Document(as_text(item), span_id=span.id)
    content = next((item[key] for key in _TEXT_KEYS if item.get(key) is not None), None)
    metadata = parse_json(item.get("metadata"))
    score = item.get("score")
    others = {key: value for key, value in item.items() if key not in _KNOWN_KEYS}
    return Document(
        content=None if content is None else as_text(content),
        id=None if item.get("id") is None else str(item["id"]),
        metadata=others | (metadata if isinstance(metadata, dict) else {}),
        score=float(score) if isinstance(score, int | float) else None,
        span_id=span.id,
    )
