"""What retrieval found, or did not."""

import re
from collections.abc import Hashable, Iterator

from heeler._json import as_text, parse_json
from heeler._language.text import normalise
from heeler._results.result import Evidence
from heeler._schema.trace import Document
from heeler._text import listing, quote
from heeler_toolkit._diagnosis.findings import Finding, Statement, at, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node
from heeler_toolkit._diagnosis.values import mentions
from heeler_toolkit._prose.provenance.forms import forms_of
from heeler_toolkit._prose.provenance.index import TextIndex

_SEARCHES = re.compile(r"(?i)search|retriev|look_?up|query")
_NAME_KEYS = ("document_id", "doc_id", "source", "url", "path", "file_name", "title")
_VERSION_KEYS = ("version", "revision", "effective_date", "updated_at", "last_modified", "date")
_VERSION_IN_NAME = re.compile(
    r"(?i)[-_@ .(](v\d{1,4}(?:\.\d{1,4}){0,3}|(?:19|20)\d\d(?:-\d\d){0,2})"
    r"\)?(?=(?:\.[a-z]{2,4})?\Z)"
)


@rule("RETRIEVAL_FAILURE", "results")
def empty_retrieval(graph: ExecutionGraph) -> Iterator[Finding]:
    """A retrieval failed or found nothing, or a tool named like a search gave an empty list."""
    searches = [(node, found) for node in graph.nodes() if (found := _results(node)) is not None]
    fruitful = [node for node, found in searches if found]
    latest = {node.name if node.call else None: node for node in fruitful}
    for node in (node for node, found in searches if not found):
        other = latest.get(node.name if node.call else None)
        if other and node.call and other.position < node.position:
            other = None
        sequel = "The model had nothing from it to answer with."
        yield Finding(
            node,
            [_searched(node)],
            observed=f"{node.name} found nothing.",
            anomalous="A search is made in the hope of a result.",
            inferred=Statement("Another search did find something.", (at(other, "has results"),))
            if other
            else sequel,
            advice="Check the query and the index, and what the agent says with no context.",
            strength=0.6 if node.call else 0.9,
            recovered=other is not None,
            harmful=not (node.call or fruitful),
        )


def _searched(node: Node) -> Evidence:
    if node.call or node.span is None:
        return at(node)
    query, error = node.span.attributes.get("query"), node.span.error
    text = f"no documents for {quote(query)}" if query else "no documents"
    return at(node, f"{text}, as it failed: {quote(error, 100)}" if error else text)


def _results(node: Node) -> list[object] | None:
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


@rule("RETRIEVAL_FAILURE", "results")
def stale_retrieval_documents(graph: ExecutionGraph) -> Iterator[Finding]:
    """An older version of a document was retrieved beside a newer one."""
    versions: dict[str, list[tuple[list[int], Node, Document]]] = {}
    for node in graph.nodes("document"):
        if node.document and (edition := _edition(node.document)):
            versions.setdefault(edition[0], []).append((edition[1], node, node.document))
    said = _said_by_documents(graph) if any(found[1:] for found in versions.values()) else {}
    for name, editions in versions.items():
        newest, latest, _ = max(editions, key=lambda edition: edition[0])
        current = [document.content for version, _, document in editions if version == newest]
        in_current = {
            value
            for version, node, _ in editions
            if version == newest
            for value in said.get(node.id, ())
        }
        for version, node, document in editions:
            if version < newest and document.content not in current:
                outdated = [value for value in said.get(node.id, ()) if value not in in_current]
                yield _stale(graph, name, node, latest, outdated)


def _said_by_documents(graph: ExecutionGraph) -> dict[str, list[str]]:
    """Map the id of each document's node to the values of the answer that its text has."""
    nodes = graph.nodes("document")
    texts = ((node.document and node.document.content) or "" for node in nodes)
    index = TextIndex(texts, lambda _: False)
    said: dict[str, list[str]] = {}
    for value in mentions(graph.trace.output or ""):
        for place in index.holding(forms_of(value)):
            said.setdefault(nodes[place].id, []).append(value)
    return said


def _stale(graph: ExecutionGraph, name: str, old: Node, new: Node, used: list[str]) -> Finding:
    inferred: str | Statement = "The model may have answered from the older one."
    if used:
        answer = at(graph.answer, quote(graph.trace.output))
        inferred = Statement(
            f"The answer has {listing(used)}, which only the older one says.", (at(old), answer)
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


def _edition(document: Document) -> tuple[str, list[int]] | None:
    """Return which document this is a version of, and the version. A date alone names none."""
    metadata = document.metadata
    name = next((str(metadata[key]) for key in _NAME_KEYS if metadata.get(key)), document.id)
    version = next((as_text(metadata[key]) for key in _VERSION_KEYS if metadata.get(key)), None)
    if name and (in_name := _VERSION_IN_NAME.search(name)):
        is_daily = in_name[1].count("-") == 2  # notes of two days are two documents
        name = name if is_daily else name.replace(in_name[0], "")
        version = version or in_name[1]
    numbers = [int(number) for number in re.findall(r"\d{1,18}", version or "")]
    if len(numbers) == 3 and numbers[2] > 1900 > numbers[0]:
        numbers = numbers[2:]  # whether the day or the month comes first cannot be told
    return (name, numbers) if name and numbers else None


@rule("RETRIEVAL_FAILURE", "results")
def duplicate_retrieved_documents(graph: ExecutionGraph) -> Iterator[Finding]:
    """One retrieval returned the same text more than once."""
    copies: dict[Hashable, list[Node]] = {}
    for node in graph.nodes("document"):
        if (document := node.document) and (
            same := normalise(document.content or "") or document.id
        ):
            copies.setdefault((node.span_id, same), []).append(node)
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
