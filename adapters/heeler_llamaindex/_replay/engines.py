"""Standing in for retrievers, and for whatever else a query engine reaches out to.

An engine that only retrieves and asks a model is let run, so that a replay tests its prompts. SQL
is stood in for where it is sent. An engine that runs other code of a model's, or that is a hosted
service, is stood in for as a whole, and so is a reranker from outside LlamaIndex's core.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any

from llama_index.core import SQLDatabase, SummaryIndex, VectorStoreIndex
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.response.schema import Response
from llama_index.core.indices.base import BaseIndex
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import (
    BaseNode,
    NodeRelationship,
    NodeWithScore,
    RelatedNodeInfo,
    TextNode,
)

from heeler.plugin import Method, ToolUse, as_text, instances_of, patch
from heeler_llamaindex._replay.wrapping import Described, patch_subclasses, replaceable
from heeler_llamaindex._span_data import plain

_ONLY_RETRIEVE_AND_ASK = (
    "CitationQueryEngine",
    "MultiStepQueryEngine",
    "RetrieverQueryEngine",
    "RouterQueryEngine",
    "SubQuestionQueryEngine",
    "TransformQueryEngine",
)
_REACH_OUT = ("CogniswitchQueryEngine", "KnowledgeGraphQueryEngine")
"""The core's engines that ask a service or a database without a retriever or an `SQLDatabase`."""
_MULTIMODAL = ("text_retrieve", "text_to_image_retrieve", "image_to_image_retrieve")
"""A multimodal retriever's other searches, which do not go through ``retrieve``."""
_SETTINGS = ("similarity_top_k", "image_similarity_top_k", "filters")
"""What decides a retriever's result, besides the query."""


def install() -> None:
    patch_subclasses(BaseRetriever, ("_retrieve", "_aretrieve"), _describe_retrieval)
    patch_subclasses(
        BaseRetriever,
        ("retrieve", "aretrieve"),
        _describe_retrieval,
        only=lambda method: method.__module__ != BaseRetriever.__module__,
        inside_span=True,
    )
    for search in _MULTIMODAL:
        describe = partial(_describe_retrieval, search=search)
        patch_subclasses(BaseRetriever, (search, f"a{search}"), describe, inside_span=True)
    patch_subclasses(BaseQueryEngine, ("_query", "_aquery"), _describe_query, only=_reaches_out)
    patch_subclasses(
        BaseNodePostprocessor,
        ("_postprocess_nodes", "_apostprocess_nodes"),
        _describe_reranking,
        only=_is_from_an_integration,
        inside_span=True,
    )
    patch(SQLDatabase, "run_sql", _wrap_run_sql)


def defined_retrievers() -> list[str]:
    """Name the retrievers that exist, each as a mock may name it."""
    names = [type(found).__name__ for found in instances_of(BaseRetriever)]  # type: ignore[type-abstract]
    return [*names, "retriever"] if names else []


# What may run


def is_from_core(defined: Any) -> bool:
    return str(defined.__module__).startswith("llama_index.core.")


def only_retrieves_and_asks(engine: Any) -> bool:
    """Say whether a value is a query engine that acts only through retrievers and models."""
    kind = type(engine)
    if not (is_from_core(kind) and kind.__name__ in _ONLY_RETRIEVE_AND_ASK):
        return False
    inner = _engines_in(engine)
    return can_postprocess_replayed_nodes(engine) and all(map(only_retrieves_and_asks, inner))


def can_postprocess_replayed_nodes(holder: Any) -> bool:
    """A replayed node has its recorded id, which an index that was built anew does not know."""
    postprocessors = getattr(holder, "_node_postprocessors", ())
    return not any(hasattr(postprocessor, "docstore") for postprocessor in postprocessors)


def makes_an_engine(value: Any) -> bool:
    """Recognise the method ``as_query_engine`` of the usual kinds of index."""
    is_the_method = type(value) is MethodType and value.__func__ is BaseIndex.as_query_engine
    return is_the_method and type(value.__self__) in (VectorStoreIndex, SummaryIndex)


def prompts_of(engine: BaseQueryEngine) -> dict[str, str] | None:
    """Return the prompts of an engine that will not run, so that a change to one is a miss."""
    with suppress(AttributeError, NotImplementedError):  # a user's engine need not list them
        prompts = engine.get_prompts()
        return {name: prompt.get_template() for name, prompt in prompts.items()} or None
    return None


def _engines_in(engine: BaseQueryEngine) -> Iterator[BaseQueryEngine]:
    for value in vars(engine).values():
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items if isinstance(items, list | tuple) else [items]:
            if isinstance(item, BaseQueryEngine):
                yield item


def _is_from_an_integration(method: Method) -> bool:
    return method.__module__.startswith("llama_index.") and not is_from_core(method)


def _reaches_out(method: Method) -> bool:
    owner = method.__qualname__.partition(".")[0]
    return _is_from_an_integration(method) or (is_from_core(method) and owner in _REACH_OUT)


# The calls


def _describe_retrieval(
    method: Method, args: tuple[Any, ...], kwargs: dict[str, Any], search: str | None = None
) -> Described:
    retriever, query, *others = [*args, *kwargs.values()]
    own = vars(retriever)
    settings = {name: own.get(name, own.get(f"_{name}")) for name in _SETTINGS}
    settings["embedded"] = getattr(query, "custom_embedding_strs", None)
    settings["other_arguments"] = others
    settings["search"] = search
    use = ToolUse(
        type(retriever).__name__,
        {"query": plain(query)},
        kind="retrieval",
        context={name: plain(value) for name, value in settings.items() if value} or None,
        from_plain=_as_nodes,
    )
    return Described(use)


def _describe_query(method: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Described:
    engine, query = [*args, *kwargs.values()][:2]
    use = ToolUse(
        type(engine).__name__,
        {"query": plain(query)},
        context=prompts_of(engine),
        from_plain=lambda text: text if isinstance(text, Response) else Response(as_text(text)),
    )
    return Described(use)


def _describe_reranking(method: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Described:
    reranker, *given = args
    named = dict(zip(("nodes", "query_bundle"), given, strict=False)) | kwargs
    use = ToolUse(
        type(reranker).__name__,
        {
            "query": plain(named.get("query_bundle")),
            "documents": [found.get_content() for found in named["nodes"]],
        },
        context={name: plain(getattr(reranker, name, None)) for name in ("model", "top_n")},
        from_plain=_as_nodes,
    )
    return Described(use)


def _wrap_run_sql(original: Method) -> Method:
    def describe(method: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Described:
        command = [*args, *kwargs.values()][1]
        use = ToolUse("SQLDatabase", {"query": command}, from_plain=lambda rows: (str(rows), {}))
        return Described(use)

    return replaceable(original, describe)


def _as_nodes(documents: Any) -> list[NodeWithScore]:
    return list(map(_as_node, documents if isinstance(documents, list | tuple) else [documents]))


def _as_node(document: Any) -> NodeWithScore:
    """Make a node of a text or a mapping. It scores 1 by default, or a cutoff would drop it."""
    if isinstance(document, NodeWithScore):
        return document
    if isinstance(document, BaseNode):
        return NodeWithScore(node=document, score=1)
    is_described = isinstance(document, Mapping) and "content" in document
    fields = document if is_described else {"content": document}
    node = TextNode(text=as_text(fields["content"]), metadata=dict(fields.get("metadata") or {}))
    if fields.get("id") is not None:
        node.id_ = str(fields["id"])
    if source := node.metadata.pop("ref_doc_id", None):  # a trace has it among the metadata
        node.relationships[NodeRelationship.SOURCE] = RelatedNodeInfo(node_id=str(source))
    return NodeWithScore(node=node, score=fields.get("score", 1))
