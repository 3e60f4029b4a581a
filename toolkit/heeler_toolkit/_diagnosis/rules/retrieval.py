"""The rules for retrieval that found nothing, an outdated document, or the same one twice.

A document's age alone shows nothing, so it is stale only beside a newer version of itself. Its name
and version come from its metadata, or from a name such as "returns-v2.md".
"""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.text import normalise
from heeler._results.result import Evidence
from heeler._schema.trace import Document
from heeler._text import listing, quote
from heeler_toolkit._diagnosis.findings import Finding, Statement, at_node, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node
from heeler_toolkit._diagnosis.values import values_mentioned
from heeler_toolkit._prose.provenance.forms import forms_of
from heeler_toolkit._prose.provenance.index import TextIndex

_SEARCHES = re.compile(r"(?i)search|retriev|look_?up|query")
_NAME_KEYS = ("document_id", "doc_id", "source", "url", "path", "file_name", "title")
_VERSION_KEYS = ("version", "revision", "effective_date", "updated_at", "last_modified", "date")
# A version or a date at the end of a name, as in "returns-v2.md" or "Handbook (2024)".
_VERSION_IN_NAME = re.compile(
    r"(?i)[-_@ .(](v\d{1,4}(?:\.\d{1,4}){0,3}|(?:19|20)\d\d(?:-\d\d){0,2})"
    r"\)?(?=(?:\.[a-z]{2,4})?\Z)"
)


@rule("RETRIEVAL_FAILURE", "results")
def empty_retrieval(graph: ExecutionGraph) -> Iterator[Finding]:
    """A retrieval failed or found nothing, or a tool named like a search gave an empty list."""
    results = {node: _search_results(node) for node in graph.nodes()}
    latest_with_results = {_searcher(node): node for node, found in results.items() if found}
    for node, found in results.items():
        if found != []:
            continue
        other = latest_with_results.get(_searcher(node))
        if other and node.call and other.position < node.position:
            other = None  # a tool makes up for an empty search only by a later one
        inferred: str | Statement = "The model had nothing from it to answer with."
        if other:
            inferred = Statement(
                "Another search did find something.", (at_node(other, "has results"),)
            )
        yield Finding(
            node,
            [_search_evidence(node)],
            observed=f"{node.name} found nothing.",
            anomalous="A search is made in the hope of a result.",
            inferred=inferred,
            advice="Check the query and the index, and what the agent says with no context.",
            strength=0.6 if node.call else 0.9,
            recovered=other is not None,
            harmful=not (node.call or latest_with_results),
        )


def _searcher(node: Node) -> str | None:
    """Return the name of the tool that searched. All retrievers count as one, which is None."""
    return node.name if node.call else None


def _search_evidence(node: Node) -> Evidence:
    if node.call or node.span is None:
        return at_node(node)
    query = node.span.attributes.get("query")
    error = node.span.error
    text = f"no documents for {quote(query)}" if query else "no documents"
    return at_node(node, f"{text}, as it failed: {quote(error, 100)}" if error else text)


def _search_results(node: Node) -> list[object] | None:
    """Return what a search found, or None if the node is no search or that is not known."""
    if node.call:
        found = parse_json(node.call.output) if _SEARCHES.search(node.name) else None
        if isinstance(found, dict) and len(found) == 1:
            [found] = found.values()
    elif node.span and node.kind in ("retrieval", "vector_db"):
        failed = node.kind == "retrieval" and node.span.status == "error"
        found = [] if failed else parse_json(node.span.attributes.get("documents"))
    else:
        return None
    return list(found) if isinstance(found, list | tuple) else None


class _Edition(NamedTuple):
    """A retrieved document, as one version of the document called ``name``."""

    name: str
    version: list[int]
    node: Node
    content: str | None


@rule("RETRIEVAL_FAILURE", "results")
def stale_retrieval_documents(graph: ExecutionGraph) -> Iterator[Finding]:
    """An older version of a document was retrieved beside a newer one."""
    by_name: dict[str, list[_Edition]] = {}
    for node in graph.nodes("document"):
        if node.document and (edition := _edition(node, node.document)):
            by_name.setdefault(edition.name, []).append(edition)
    if all(len(editions) == 1 for editions in by_name.values()):
        return
    used = _answer_values_by_document(graph)
    for name, editions in by_name.items():
        newest = max(editions, key=lambda edition: edition.version)
        current = [edition for edition in editions if edition.version == newest.version]
        current_texts = {edition.content for edition in current}
        current_values = {value for edition in current for value in used[edition.node]}
        for old in editions:
            if old.version < newest.version and old.content not in current_texts:
                outdated = [value for value in used[old.node] if value not in current_values]
                yield _stale(graph, name, old.node, newest.node, outdated)


def _answer_values_by_document(graph: ExecutionGraph) -> dict[Node, list[str]]:
    """Map the node of each document to the values of the answer that its text has."""
    nodes = graph.nodes("document")
    index = TextIndex((node.document.content or "") if node.document else "" for node in nodes)
    found: dict[Node, list[str]] = {node: [] for node in nodes}
    for value in values_mentioned(graph.trace.output or ""):
        for place in index.holding(forms_of(value)):
            found[nodes[place]].append(value)
    return found


def _stale(graph: ExecutionGraph, name: str, old: Node, new: Node, used: list[str]) -> Finding:
    """Report an outdated document. ``used`` has the answer's values that only it gives."""
    inferred: str | Statement = "The model may have answered from the older one."
    if used:
        answer = at_node(graph.answer, quote(graph.trace.output))
        inferred = Statement(
            f"The answer has {listing(used)}, which only the older one says.",
            (at_node(old), answer),
        )
    return Finding(
        old,
        [old, new],
        observed=f"Two versions of {quote(name, 80)} were retrieved.",
        anomalous="The older one has been replaced, and says something else.",
        inferred=inferred,
        advice="Remove replaced versions from the index, or filter them out.",
        strength=0.95 if used else 0.55,
        harmful=bool(used),
        related=[graph.answer] if used else [],
    )


def _edition(node: Node, document: Document) -> _Edition | None:
    """Return a document's name and version, or None if either is unknown."""
    metadata = document.metadata
    name = next((str(metadata[key]) for key in _NAME_KEYS if metadata.get(key)), document.id)
    version = next((as_text(metadata[key]) for key in _VERSION_KEYS if metadata.get(key)), None)
    if name and (in_name := _VERSION_IN_NAME.search(name)):
        # A full date stays in the name, since the notes of two days are two documents.
        is_daily = in_name[1].count("-") == 2
        name = name if is_daily else name.replace(in_name[0], "")
        version = version or in_name[1]
    numbers = [int(number) for number in re.findall(r"\d{1,18}", version or "")]
    if len(numbers) == 3 and numbers[2] > 1900 > numbers[0]:
        numbers = numbers[2:]  # of 03/04/2026 only the year is sure
    return _Edition(name, numbers, node, document.content) if name and numbers else None


@rule("RETRIEVAL_FAILURE", "results")
def duplicate_retrieved_documents(graph: ExecutionGraph) -> Iterator[Finding]:
    """One retrieval returned the same text more than once."""
    copies: dict[Hashable, list[Node]] = {}
    for node in graph.nodes("document"):
        document = node.document
        if document and (identity := normalise(document.content or "") or document.id):
            copies.setdefault((node.span_id, identity), []).append(node)
    for nodes in copies.values():
        if len(nodes) > 1:
            yield Finding(
                nodes[1],
                nodes[:3],
                observed=f"One retrieval returned the same document {len(nodes):,} times.",
                anomalous="A copy adds nothing.",
                inferred="The copies may have pushed a useful document out of the context.",
                advice="Remove duplicates from the index, or from the results.",
                strength=0.5,
                related=nodes,
            )
