"""JMESPath that tells a field which is null from one which is not there.

Plain JMESPath gives null for both, so a misspelt ``tool_calls`` would read as "no calls". Here the
missing field is noted, and if the record has one that looks like it, that is an error. A string
that holds JSON is opened wherever an expression goes into it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from heeler import HeelerError
from heeler.plugin import parse_json, quote
from heeler_mapping._values import from_cell

# Only names within these lengths are compared for typos.
_SHORTEST_TYPO = 4
_LONGEST_TYPO = 64

_Node = dict[str, Any]

# What the first child of each kind of node must give.
_CONTAINERS = {
    "projection": list,
    "filter_projection": list,
    "flatten": list,
    "index_expression": list,
    "value_projection": dict,
}


@dataclass
class Names:
    """The fields and texts that a mapping spells out, and the fields that it lets be absent."""

    optional: frozenset[str] = frozenset()
    fields: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


class Found(NamedTuple):
    value: Any
    missing: str | None = None
    """Says which field was not there."""


class Expression:
    """One expression. In a ``condition``, the text "false", as in a CSV cell, is false."""

    def __init__(self, text: str | bool, where: str, names: Names, *, condition: bool) -> None:
        self.text = text
        self.where = where
        self._names = names
        self._condition = condition
        self._tree: Any = {"type": "literal", "value": text, "children": []}
        if isinstance(text, str):
            try:
                self._tree = _with_containers(jmespath.compile(text).parsed)
            except (JMESPathError, RecursionError) as error:
                problem = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
                if re.fullmatch(r"[\w -]+", text):  # a column's title
                    problem += f"; write a field of that name as '\"{text}\"'"
                raise HeelerError(f"{where}: {text!r} is not valid JMESPath: {problem}") from None
        for node in _nodes(self._tree):
            if node["type"] == "field":
                names.fields.add(node["value"])
            elif node["type"] == "literal" and isinstance(node["value"], str):
                names.texts.add(node["value"])
            elif node["type"] == "function_expression":
                _check_call(node, where)

    @property
    def drops_items(self) -> bool:
        """Whether it may leave out some items of a list."""
        kinds = ("filter_projection", "slice")
        return any(node["type"] in kinds for node in _nodes(self._tree))

    def search(self, subject: Any) -> Found:
        search = _Search(self._names, condition=self._condition)
        try:
            value = search.visit(self._tree, subject)
        except HeelerError as error:
            raise HeelerError(f"{self.where}: {error}") from None
        except (ValueError, TypeError) as error:
            if not search.missing:  # or else the missing field is the cause
                cause = f"{type(error).__name__}: {error}"
                raise HeelerError(f"{self.where}: {self.text!r} fails: {cause}") from None
            value = None
        return Found(value, f"{self.where}: {search.missing[0]}" if search.missing else None)


class _Search(TreeInterpreter):
    """One evaluation, which lists in ``missing`` each field that it does not find."""

    def __init__(self, names: Names, *, condition: bool) -> None:
        super().__init__()
        self._names = names
        self._condition = condition
        self.missing: list[str] = []

    def visit_field(self, node: Any, value: Any) -> Any:
        name = node["value"]
        holder = _decoded(value)
        if isinstance(holder, dict) and name in holder:
            return from_cell(holder[name], like=True) if self._condition else holder[name]
        if isinstance(holder, dict):
            used = (key for key, item in holder.items() if item and key not in self._names.fields)
            _refuse_typo("field", name, used)
            if name not in self._names.optional:
                self.missing.append(f"there is no field {name!r}")
        elif holder is not None:
            self.missing.append(f"there is no field {name!r} in {quote(holder, 40)}")
        return None

    def visit_container(self, node: Any, value: Any) -> Any:
        found = _decoded(self.visit(node["children"][0], value))
        if found is not None and not isinstance(found, node["value"]):
            kind = "a list" if node["value"] is list else "an object"
            self.missing.append(f"{quote(found, 40)} is not {kind}")
        return found

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        """Evaluate ``a || b``. A missing ``a`` is not noted if ``b`` finds a recorded value."""
        first, second = node["children"]
        before = len(self.missing)
        if not is_empty(found := self.visit(first, value)):
            return found
        between = len(self.missing)
        found = self.visit(second, value)
        if not is_empty(found) and second["type"] != "literal":
            del self.missing[before:between]
        return found

    def visit_comparator(self, node: Any, value: Any) -> Any:
        """Compare with a literal as its type, so that a cell's "5" equals 5."""
        left, right = node["children"]
        subject, literal = (left, right) if right["type"] == "literal" else (right, left)
        if literal["type"] != "literal":
            return super().visit_comparator(node, value)
        wanted = literal["value"]
        actual = from_cell(self.visit(subject, value), like=wanted)
        if isinstance(wanted, str) and isinstance(actual, int | float):
            wanted = from_cell(wanted, like=actual)
        elif isinstance(actual, str) and isinstance(wanted, str):
            _refuse_typo("value", wanted, {actual} - self._names.texts)
        pair = (actual, wanted) if subject is left else (wanted, actual)
        children = [{"type": "literal", "value": side} for side in pair]
        return super().visit_comparator(node | {"children": children}, value)


def is_empty(value: Any) -> bool:
    """Say whether a value is false in JMESPath, where zero is true."""
    return value is None or value is False or value in ("", [], {})


def _decoded(value: Any) -> Any:
    return None if value in ("", "null") else parse_json(parse_json(value))


def _with_containers(node: Any) -> Any:
    """Copy a tree, with a node that opens and checks whatever is indexed or looped over."""
    if not isinstance(node, dict):
        return node  # a slice's bound
    children = [_with_containers(child) for child in node["children"]]
    if kind := _CONTAINERS.get(node["type"]):
        children[0] = {"type": "container", "value": kind, "children": [children[0]]}
    return node | {"children": children}


def _nodes(node: Any) -> Iterator[_Node]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _check_call(node: _Node, where: str) -> None:
    """Refuse an unknown function or a wrong number of arguments, before any record is read."""
    name = node["value"]
    given = len(node["children"])
    functions: dict[str, Any] = Functions.FUNCTION_TABLE
    if name not in functions:
        [nearest] = get_close_matches(name.lower(), functions, n=1, cutoff=0)
        raise HeelerError(f"{where}: unknown function {name!r}; did you mean {nearest!r}?")
    wanted = functions[name]["signature"]
    if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
        raise HeelerError(f"{where}: {name}() is given {given} arguments, and takes {len(wanted)}")


def _refuse_typo(what: str, written: str, recorded: Iterable[str]) -> None:
    """Raise HeelerError if a name in the mapping looks like a misspelling of a recorded one."""
    for meant in recorded:
        if meant != written and len(meant) <= _LONGEST_TYPO and _looks_like(written, meant):
            raise HeelerError(f"there is no {what} {written!r}; did you mean {meant!r}?")


@lru_cache(maxsize=4096)
def _looks_like(first: str, second: str) -> bool:
    """Say whether words differ only in case and punctuation, or by one letter or one swap."""
    first = "".join(filter(str.isalnum, first.lower()))
    second = "".join(filter(str.isalnum, second.lower()))
    if first == second:
        return bool(first)
    if max(len(first), len(second)) < _SHORTEST_TYPO:
        return False
    start = _common_start(first, second)
    end = _common_start(first[start:][::-1], second[start:][::-1])
    one = first[start : len(first) - end]
    other = second[start : len(second) - end]
    if not (one + other).isalpha():
        return False  # step1 is not a misspelt step2
    return max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])


def _common_start(first: str, second: str) -> int:
    """Count the letters with which both begin."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
