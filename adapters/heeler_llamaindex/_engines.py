"""Filling in the spans of query and chat engines, and their retrieval, reranking and embedding."""

from typing import Any

from llama_index.core.schema import NodeWithScore

from heeler.plugin import Recorder, Span
from heeler_llamaindex._dispatcher import Entered
from heeler_llamaindex._message_parts import get, text_at
from heeler_llamaindex._span_data import is_stream, plain


def begin_engine(recorder: Recorder, span: Span, call: Entered) -> None:
    span.kind = "agent"
    span.name = type(call.instance).__name__
    span.input = plain(call.first_argument)
    span.session_id = text_at(call.instance, "_memory", "session_id")


def finish_engine(recorder: Recorder, span: Span, response: Any) -> None:
    if not is_stream(response):  # a streamed answer is the last model call's
        span.output = plain(response)
    recorder.end(span)


def begin_retrieval(recorder: Recorder, span: Span, call: Entered) -> None:
    span.kind = "retrieval"
    span.name = type(call.instance).__name__
    span.input = span.attributes["query"] = plain(call.first_argument)


def begin_reranking(recorder: Recorder, span: Span, call: Entered) -> None:
    span.kind = "reranking"
    span.name = type(call.instance).__name__
    span.attributes["query"] = plain(call.arguments.get("query_bundle"))
    span.input = [_document(found) for found in call.first_argument or ()]


def name_reranker(recorder: Recorder, span: Span, event: Any) -> None:
    span.model = text_at(event, "model_name")


def finish_with_documents(recorder: Recorder, span: Span, nodes: Any) -> None:
    span.attributes["documents"] = [_document(found) for found in nodes or ()]
    recorder.end(span)


def begin_embedding(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind == "custom":
        span.kind = "embedding"
        span.model = text_at(event.model_dict, "model_name")


def count_embedded(recorder: Recorder, span: Span, event: Any) -> None:
    """Count the embedded texts. Keeping them would copy the whole corpus as an index is built."""
    span.attributes["texts"] = span.attributes.get("texts", 0) + len(event.chunks)


def _document(found: Any) -> Any:
    scored = isinstance(found, NodeWithScore)
    node = found.node if scored else found
    score = found.score if scored else None
    source = {"ref_doc_id": source_id} if (source_id := get(node, "ref_doc_id")) else {}
    return plain(
        {
            "id": node.node_id,
            "content": node.get_content(),
            "metadata": source | node.metadata,
            "score": None if score is None else float(score),
        }
    )
