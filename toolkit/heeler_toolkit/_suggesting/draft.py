"""A suite that is still to be written: its checks, its cases, and their YAML.

The YAML is written by hand, since PyYAML writes no comments, and quotes by the rules of YAML 1.1.
Any text but a plain word is written as a JSON string, so that a trace's text stays text.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from heeler._text import counted

Spec = dict[str, Any]
"""A check as a suite file has it: its ``kind`` and its parameters."""

_WIDTH = 100
# A nested value gets less than the full width, to leave room for its key and its indentation.
_INNER_CHECK_WIDTH = _WIDTH - 16
_ONE_LINE_LIST_WIDTH = _WIDTH - 20
_ONE_LINE_MAPPING_WIDTH = _WIDTH - 30
_WRAPPED_LIST_WIDTH = _WIDTH - 12
_PLAIN_WORD = re.compile(r"[A-Za-z_$][A-Za-z0-9_./-]*")
_KEYWORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})


def spec(kind: str, **parameters: Any) -> Spec:
    return {"kind": kind, **parameters}


def if_called(tool: str, inner: Spec) -> Spec:
    """Make a check apply only to runs that call a tool."""
    return spec("any_of", scorers=[spec("tool_not_called", name=tool), inner])


@dataclass(eq=False)
class Check:
    spec: Spec
    comment: str
    """Written beside it, to say how many runs support it. It never holds a trace's text."""
    fallback: "Check | None" = None
    """A weaker check, for when this one does not hold."""
    is_for_safety: bool = False
    """It guards against harm, so every case gets it if it holds on all the runs."""

    @property
    def kind(self) -> str:
        return str(self.spec["kind"])

    @property
    def title(self) -> str:
        """Its name in a warning, which leaves out an ``if_called`` or a ``not`` around it."""
        if "scorers" in self.spec:
            inner = self.spec["scorers"][-1]
        else:
            inner = self.spec.get("scorer", self.spec)
        name = str(inner.get("rule_id", inner["kind"]))
        return " for ".join([name, *inner.get("risky_tools", ())])


@dataclass
class Case:
    id: str
    selection: dict[str, Any]
    """The keys that say which runs it takes: ``input``, ``select`` or both."""
    checks: list[Check] = field(default_factory=list)


def suite_yaml(cases: Sequence[Case], shared: Sequence[Check], runs: int) -> str:
    """Write a suite's file. The ``shared`` checks apply to all of several cases."""
    lines = [
        f"# Suggested by Heeler from {counted(runs, 'good run')}. Each check shows its support.",
        "# Delete what held only by chance, and add what a right answer must say.",
    ]
    if len(cases) == 1:
        lines += _case_yaml(cases[0])
    else:
        lines += [*asserts_yaml(shared), "cases:"]
        for case in cases:
            lines += [*_list_item(list(_case_yaml(case, indent=4))), ""]
    return "\n".join(lines).rstrip() + "\n"


def _case_yaml(case: Case, indent: int = 0) -> Iterator[str]:
    yield f"id: {one_line(case.id)}"
    if "input" not in case.selection:
        yield "# input: to run an agent with --agent, put a message for it here"
    for key, value in case.selection.items():
        comment = "  # takes every run, whatever its input" if value == {} else ""
        yield f"{key}: {one_line(value)}{comment}"
    yield from asserts_yaml(case.checks, indent)


def asserts_yaml(checks: Sequence[Check], indent: int = 0) -> Iterator[str]:
    """Yield the lines of ``asserts``, narrow enough for the caller to ``indent`` them."""
    if checks:
        yield "asserts:"
    for check in checks:
        comment = f"  # {check.comment}"
        first, *rest = _check_yaml(check.spec, _WIDTH - indent - len("  - ") - len(comment))
        yield from _list_item([first + comment, *rest])


def _check_yaml(spec: Spec, room: int) -> Iterator[str]:
    """Write a check on one line if there is room, and else with a line for each parameter."""
    line = one_line(spec)
    if len(line) <= room and "scorers" not in spec:
        yield line
        return
    for key, value in spec.items():
        if key == "scorers":
            yield "scorers:"
            for inner in value:
                yield from _list_item(list(_check_yaml(inner, _INNER_CHECK_WIDTH)))
        elif isinstance(value, list) and len(one_line(value)) > _ONE_LINE_LIST_WIDTH:
            yield f"{key}:"
            yield from _wrapped_list(value)
        elif isinstance(value, dict) and len(one_line(value)) > _ONE_LINE_MAPPING_WIDTH:
            yield f"{key}:"
            for name, item in value.items():
                yield f"  {one_line(name)}: {one_line(item)}"
        else:
            yield f"{key}: {one_line(value)}"


def _wrapped_list(items: list[Any]) -> Iterator[str]:
    line = f"  [{one_line(items[0])}"
    for text in map(one_line, items[1:]):
        if len(line) + len(text) > _WRAPPED_LIST_WIDTH:
            yield f"{line},"
            line = f"   {text}"
        else:
            line += f", {text}"
    yield f"{line}]"


def _list_item(lines: list[str]) -> list[str]:
    return [f"  - {lines[0]}", *(f"    {line}" for line in lines[1:])]


def one_line(value: Any) -> str:
    """Write a value in YAML's flow style."""
    if isinstance(value, dict):
        pairs = (f"{one_line(key)}: {one_line(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(one_line, value)) + "]"
    if isinstance(value, str) and _PLAIN_WORD.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return "".join(map(_escaped, json.dumps(value, ensure_ascii=False)))


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
