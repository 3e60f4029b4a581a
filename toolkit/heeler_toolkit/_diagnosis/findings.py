"""What a rule reports, and the decorator that makes a built-in rule.

A finding keeps four things apart: what was observed, why that is odd, what it may mean, and what to
do about it. Each must rest on evidence from the trace, so that a reader can check it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heeler._errors import BadArgumentError
from heeler._results.evidence import call_text
from heeler._results.result import Evidence
from heeler._schema.spans import Gap
from heeler._text import quote
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node

STRONG = 0.6
"""The least strength of a likely cause, and of a finding that explains another."""

Doubt = Callable[[ExecutionGraph], str | None]
"""Says why a rule may have missed a fault in this run, or returns None."""


class Statement(NamedTuple):
    """One sentence of a finding, and the evidence that it rests on."""

    text: str
    evidence: tuple[Evidence, ...]


@dataclass(eq=False, init=False)
class Finding:
    """Something odd at one node, with fact, judgement, guess and advice kept apart.

    Each of the four is a Statement, or plain text that rests on ``evidence``. A node among the
    ``evidence`` is quoted as the call or the document that it holds.

    ``strength``, from 0 to 1, is how surely the evidence shows a fault. A finding is ``recovered``
    if the run got past it, and ``harmful`` if it is bad in itself, however the run ended.
    ``related`` has any other nodes that it is about.
    """

    node: Node
    observed: Statement
    anomalous: Statement
    inferred: Statement
    advice: Statement
    strength: float
    recovered: bool
    harmful: bool
    related: Sequence[Node] = field(repr=False)
    rule_id: str
    _nodes_by_evidence: dict[Evidence, Node] = field(repr=False)

    def __init__(
        self,
        node: Node,
        evidence: Iterable[Evidence | Node],
        *,
        observed: str | Statement,
        anomalous: str | Statement,
        inferred: str | Statement,
        advice: str | Statement,
        strength: float,
        recovered: bool = False,
        harmful: bool = False,
        related: Sequence[Node] = (),
    ) -> None:
        self._nodes_by_evidence = {}
        shared = tuple(map(self._as_evidence, evidence))
        given = (observed, anomalous, inferred, advice)
        statements = [s if isinstance(s, Statement) else Statement(s, shared) for s in given]
        if not all(statement.evidence for statement in statements):
            raise BadArgumentError("Finding: every statement needs evidence")
        if not isinstance(node, Node) or not 0 <= strength <= 1:
            raise BadArgumentError("Finding: it needs a node, and a strength from 0 to 1")
        self.observed, self.anomalous, self.inferred, self.advice = statements
        self.node = node
        self.strength = strength
        self.recovered = recovered
        self.harmful = harmful
        self.related = related
        self.rule_id = ""  # it is set when the rule is applied

    def _as_evidence(self, item: Evidence | Node) -> Evidence:
        if not isinstance(item, Node):
            return item
        evidence = at_node(item)
        self._nodes_by_evidence[evidence] = item
        return evidence

    @property
    def span_id(self) -> str | None:
        return self.node.span_id

    @property
    def statements(self) -> dict[str, Statement]:
        names = "observed", "anomalous", "inferred", "advice"
        return {name: getattr(self, name) for name in names}

    @property
    def evidence(self) -> list[Evidence]:
        statements = self.statements.values()
        return list(dict.fromkeys(item for statement in statements for item in statement.evidence))


@dataclass(frozen=True)
class BuiltInRule:
    """A rule that comes with Heeler.

    If the trace has one of the gaps in ``needs``, finding nothing proves nothing. ``doubt`` gives
    any other reason for that.
    """

    check: Callable[[ExecutionGraph], Iterable[Finding]]
    category: str
    needs: tuple[Gap, ...]
    doubt: Doubt | None


def rule(
    category: str, *needs: Gap, doubt: Doubt | None = None
) -> Callable[[Callable[[ExecutionGraph], Iterable[Finding]]], BuiltInRule]:
    """Make a rule of a function that yields findings. Its docstring describes the rule to users."""

    def make(check: Callable[[ExecutionGraph], Iterable[Finding]]) -> BuiltInRule:
        made = BuiltInRule(check, category, needs, doubt)
        object.__setattr__(made, "__doc__", check.__doc__)
        return made

    return make


def node_cited(graph: ExecutionGraph, finding: Finding, evidence: Evidence) -> Node | None:
    """Return the node that a finding's evidence points at, or None if only its span is known.

    A span's id is not always enough: documents, and calls with no span of their own, share the id
    of the span that they are in.
    """
    if found := finding._nodes_by_evidence.get(evidence) or graph.node_at(evidence.location):
        return found
    is_own = evidence.location is None and evidence.span_id == finding.span_id
    return finding.node if is_own and (finding.span_id or finding.node.document) else None


def at_node(node: Node, text: str | None = None) -> Evidence:
    """Return evidence that points at a node. By default, it quotes the call or the document."""
    if text is None and node.call:
        text = call_text(node.call)
    elif text is None and node.document:
        text = quote(node.document.content)
    where = node.label
    if node.call and node.call.iteration is not None:
        where += f" (model call {node.call.iteration + 1})"
    return Evidence(where, text or "", node.span_id, node.location)
